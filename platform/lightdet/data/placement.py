"""Random affine placements of an image in a window of the input."""

import math

import numpy as np
from numpy.typing import NDArray

from lightdet.spec.job import AugmentSpec
from lightdet_edge.card import Size

Vector = NDArray[np.float64]
_CROP_TRIES = 30


def random_placement(
    image: Size, window: Size, zoom: Vector, spec: AugmentSpec, shift: float, rng: np.random.Generator
) -> NDArray[np.float64]:
    """A (2, 3) matrix from image to window, with the zoom, turn, mirror and shift drawn at random.

    An image larger than the window is cropped anywhere, and a smaller one lies anywhere within it.
    """
    scale, turn, mirror, flip, *place = rng.random(6).tolist()
    zoom = zoom * spec.scale ** (2 * scale - 1)
    angle = math.radians(spec.rotate) * (2 * turn - 1)
    cos, sin = math.cos(angle), math.sin(angle)
    signs = [-1 if mirror < spec.mirror else 1, -1 if flip < spec.flip else 1]
    linear = np.array([[cos, -sin], [sin, cos]]) * zoom * signs
    sides, frame = np.array(image), np.array(window)
    centre = frame / 2 + (2 * np.array(place) - 1) * (np.abs(sides * zoom - frame) / 2 + shift * frame)
    return np.column_stack([linear, centre - linear @ sides / 2])


def ssd_crop(image: Size, boxes_xyxy: NDArray[np.float32], spec: AugmentSpec, rng: np.random.Generator) -> Vector:
    """SSD's zoom-out and IoU-constrained crop (Liu et al., sections 2.2 and 3.6), as x1, y1, x2, y2 of the view."""
    sides = np.array(image, float)
    canvas = sides * (rng.uniform(1, spec.zoom_out) if rng.random() < 0.5 else 1)
    origin = (sides - canvas) * rng.random(2)
    if len(boxes_xyxy) and rng.random() < spec.iou_crop:
        crops = canvas * rng.uniform(0.4, 1, (_CROP_TRIES, 2))
        low = (origin + (canvas - crops) * rng.random((_CROP_TRIES, 2)))[:, None]
        high = low + crops[:, None]
        first, last = boxes_xyxy[:, :2], boxes_xyxy[:, 2:]
        shared = (np.minimum(high, last) - np.maximum(low, first)).clip(0).prod(2)
        iou = shared / (crops.prod(1)[:, None] + (last - first).prod(1) - shared)
        holds_centre = ((low < (first + last) / 2) & ((first + last) / 2 < high)).all(2)
        aspect = crops[:, 0] / crops[:, 1] * canvas[1] / canvas[0]
        least = rng.choice([0, 0.1, 0.3, 0.5, 0.7, 0.9])
        good = np.flatnonzero((holds_centre & (iou >= least)).any(1) & (aspect > 0.5) & (aspect < 2))
        if len(good):
            return np.append(low[good[0]], high[good[0]])
    return np.append(origin, origin + canvas)
