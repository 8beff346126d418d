"""What one pass over an image file learns."""

import hashlib
from dataclasses import dataclass

import cv2
import numpy as np

from lightdet_edge.card import Size
from lightdet_edge.images import UnreadableImage, is_sideways, open_image, upright_rgb

_THUMBNAIL = 64
_FREQUENCIES = 16


@dataclass(frozen=True, slots=True)
class ImageFacts:
    digest: str = ""
    size: Size = (0, 0)
    """Upright."""
    sideways: bool = False
    look: str = ""
    """A 256-bit perceptual hash, in hex: images that look alike differ in few bits."""
    problem: str | None = None


def inspect_image(path: str) -> ImageFacts:
    try:
        with open_image(path) as image, open(path, "rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
            sideways = is_sideways(image)
            size = (image.height, image.width) if sideways else image.size
            image.draft("RGB", (_THUMBNAIL, _THUMBNAIL))  # A JPEG is still read to its end, but decoded small.
            grey = cv2.cvtColor(upright_rgb(image), cv2.COLOR_RGB2GRAY)
    except UnreadableImage as error:
        return ImageFacts(problem=error.cause)
    thumbnail = cv2.resize(grey, (_THUMBNAIL, _THUMBNAIL), interpolation=cv2.INTER_AREA)
    spectrum = np.asarray(cv2.dct(thumbnail.astype(np.float32)))[:_FREQUENCIES, :_FREQUENCIES]
    return ImageFacts(digest, size, sideways, np.packbits(spectrum > 0).tobytes().hex())
