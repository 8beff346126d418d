"""The one pre-processing: an image becomes one or more views of the graph's input size."""

import math
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from lightdet_edge.card import Layout, Size
from lightdet_edge.images import Pixels, size_of

PADDING = 114


class View(NamedTuple):
    """Where one input lies in the image: image pixel = input pixel × scale + origin."""

    scale: tuple[float, float]
    origin: tuple[float, float] = (0.0, 0.0)
    cut_sides: tuple[bool, bool, bool, bool] = (False, False, False, False)
    """Left, top, right, bottom: true where the image goes on beyond a tile."""


def fitted_size(image: Size, area: Size, resize: str) -> Size:
    """The size at which an image fills `area`."""
    if resize == "stretch":
        return area
    scale = min(area[0] / image[0], area[1] / image[1])
    return max(1, round(image[0] * scale)), max(1, round(image[1] * scale))


def resized(pixels: Pixels, size: Size) -> Pixels:
    if size_of(pixels) == size:
        return pixels
    if pixels.shape[1] > 2 * size[0] and pixels.shape[0] > 2 * size[1]:
        # Through twice the size: most of area averaging's anti-aliasing, for far less time.
        pixels = cv2.resize(pixels, (2 * size[0], 2 * size[1])).view(np.uint8)
    return cv2.resize(pixels, size).view(np.uint8)


def fit(pixels: Pixels, layout: Layout) -> Pixels:
    """Resize an image to the layout's canvas. This is what the training cache keeps."""
    return resized(pixels, fitted_size(size_of(pixels), layout.canvas, layout.resize))


def cut_views(fitted: Pixels, original: Size, layout: Layout) -> tuple[NDArray[np.uint8], list[View]]:
    """Turn a fitted image into inputs: the whole frame first, then any tiles.

    Returns:
        (views, height, width, 3) inputs, padded right and below, and where each lies in the original.
    """
    width, height = layout.size
    whole = resized(fitted, fitted_size(original, layout.size, layout.resize))
    crops = [whole]
    views = [View((original[0] / whole.shape[1], original[1] / whole.shape[0]))]
    if whole is not fitted:
        full_width, full_height = size_of(fitted)
        scale = (original[0] / full_width, original[1] / full_height)
        for y in _tile_starts(full_height, height, layout.tile_overlap):
            for x in _tile_starts(full_width, width, layout.tile_overlap):
                crops.append(fitted[y : y + height, x : x + width])
                cut = (x > 0, y > 0, x + width < full_width, y + height < full_height)
                views.append(View(scale, (x * scale[0], y * scale[1]), cut))
    inputs = np.full((len(crops), height, width, 3), PADDING, np.uint8)
    for target, crop in zip(inputs, crops, strict=True):
        target[: crop.shape[0], : crop.shape[1]] = crop
    return inputs, views


def _tile_starts(length: int, tile: int, overlap: float) -> list[int]:
    if length <= tile:
        return [0]
    # The spare pixel keeps the canvas's rounding from adding a tile.
    gaps = max(1, math.ceil((length - tile - 1) / (tile * (1 - overlap))))
    return [round(index * (length - tile) / gaps) for index in range(gaps + 1)]
