"""The one way that a file becomes pixels: upright, RGB and 8-bit."""

import io
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps

from lightdet_edge.card import Size
from lightdet_edge.errors import InputError

Pixels = NDArray[np.uint8]
"""(height, width, 3) RGB."""

MAX_PIXELS = 170_000_000
IMAGE_SUFFIXES = frozenset({".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".tif", ".tiff", ".webp"})
_DECODERS = ("JPEG", "PNG", "BMP", "TIFF", "WEBP")

warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)  # MAX_PIXELS decides.


class UnreadableImage(InputError):
    def __init__(self, source: object, cause: str) -> None:
        super().__init__(source, cause)
        self.cause = cause

    def __str__(self) -> str:
        return f"{self.args[0]}: {self.cause}"


@contextmanager
def open_image(source: str | os.PathLike[str] | bytes) -> Iterator[Image.Image]:
    """Open a file or its content without decoding it. Decoding errors inside the block are explained too."""
    name = "image" if isinstance(source, bytes) else source
    too_large = UnreadableImage(name, f"the image is over the limit of {MAX_PIXELS:,} pixels. Scale it down.")
    try:
        with Image.open(io.BytesIO(source) if isinstance(source, bytes) else source, formats=_DECODERS) as image:
            if image.width * image.height > MAX_PIXELS:
                raise too_large
            if image.mode == "F":
                raise UnreadableImage(name, "floating-point pixels have no fixed range. Save as 8 or 16 bits.")
            yield image
    except Image.DecompressionBombError:
        raise too_large from None
    except Image.UnidentifiedImageError:
        raise UnreadableImage(name, "not a JPEG, PNG, BMP, TIFF or WebP image.") from None
    except (OSError, SyntaxError, ValueError) as error:
        cause = getattr(error, "strerror", None) or f"the image is truncated or damaged ({error}). Replace it"
        raise UnreadableImage(name, f"{cause}.") from None


def is_sideways(image: Image.Image) -> bool:
    """Whether EXIF orientation swaps the width and the height."""
    return image.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8)


def upright_rgb(image: Image.Image) -> Pixels:
    ImageOps.exif_transpose(image, in_place=True)
    if image.mode.startswith("I"):
        # Pillow's own conversion clips 16-bit values instead of scaling them.
        image = Image.fromarray((np.asarray(image).clip(0, 65535) >> 8).astype(np.uint8))
    image.info.pop("transparency", None)
    return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))


def read_image(source: str | os.PathLike[str] | bytes) -> Pixels:
    with open_image(source) as image:
        return upright_rgb(image)


def size_of(pixels: Pixels) -> Size:
    return pixels.shape[1], pixels.shape[0]


def is_clutter(name: str) -> bool:
    """Whether a file or folder is hidden, or an operating system's leftover."""
    return name.startswith(".") or name in ("__MACOSX", "@eaDir")


def find_images(source: Path) -> list[Path]:
    """List a file as itself, or a folder's images at any depth, in name order."""
    if source.is_file():
        return [source]
    if not source.is_dir():
        raise InputError(f"{source}: no such file or folder.")
    found = sorted(
        path
        for path in source.rglob("*")
        if path.suffix.lower() in IMAGE_SUFFIXES and not any(map(is_clutter, path.relative_to(source).parts))
    )
    if not found:
        raise InputError(f"{source} holds no images ({', '.join(sorted(IMAGE_SUFFIXES))}).")
    return found
