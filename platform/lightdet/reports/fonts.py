"""A font that has a text's letters, among those that are installed."""

import shutil
import subprocess
from functools import lru_cache

from PIL import ImageFont


@lru_cache(256)
def _font_file(letters: frozenset[str]) -> tuple[str, int]:
    """Fontconfig knows what each font covers. Without it, matplotlib's own has Greek, Cyrillic, Hebrew and Arabic."""
    if program := shutil.which("fc-match"):
        pattern = "sans-serif:charset=" + " ".join(f"{ord(letter):x}" for letter in sorted(letters))
        match = subprocess.run([program, "--format=%{index} %{file}", pattern], capture_output=True, text=True).stdout
        if match:
            return match.partition(" ")[2], int(match.partition(" ")[0])
    from matplotlib import get_data_path

    return f"{get_data_path()}/fonts/ttf/DejaVuSans.ttf", 0


@lru_cache(256)
def _font(letters: frozenset[str], size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    if not letters:
        return ImageFont.load_default(size)
    file, index = _font_file(letters | {"A", "0"})
    return ImageFont.truetype(file, size, index)


def font_for(text: str, size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return _font(frozenset(letter for letter in text if not letter.isascii()), size)
