"""Random affine placements of an image in a pane of a training sample."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from lightdet.spec.job import AugmentSpec
from lightdet_edge.card import Size

Vector = NDArray[np.float64]
_CROP_TRIES = 30


def random_placement(
    image: Size,
    pane: Size,
    zoom: Sequence[float],
    focus_xyxy: Sequence[float] | None,
    spec: AugmentSpec,
    shift: float,
    rng: np.random.Generator,
) -> list[tuple[float, float, float]]:
    """The two rows of a matrix from image to pane, with the zoom, turn, mirror and shift drawn at random.

    An image larger than the pane is cropped anywhere, and a smaller one lies anywhere within it. A box in focus
    falls anywhere in the pane that holds it whole, or in its middle if there is no such place.
    """
    # Plain floats: NumPy's overhead on arrays this small would cost more than warping the pixels.
    scale, turn, mirror, flip, *places = rng.random(6).tolist()
    across, down = (own * spec.scale ** (2 * scale - 1) for own in zoom)
    across, down = -across if mirror < spec.mirror else across, -down if flip < spec.flip else down
    angle = math.radians(spec.rotate) * (2 * turn - 1)
    cos, sin = math.cos(angle), math.sin(angle)
    rows = []
    for (a, b), length, frame, place in zip(
        [(cos * across, -sin * down), (sin * across, cos * down)],
        (image[0] * across, image[1] * down),
        pane,
        places,
        strict=True,
    ):
        middle, room = (a * image[0] + b * image[1]) / 2, abs(abs(length) - frame) / 2 + shift * frame
        offset = (2 * place - 1) * room
        if focus_xyxy:
            x1, y1, x2, y2 = focus_xyxy
            slack = max(0, frame - abs(a) * (x2 - x1) - abs(b) * (y2 - y1)) / 2
            offset = (2 * place - 1) * slack + middle - (a * (x1 + x2) + b * (y1 + y2)) / 2
        rows.append((a, b, frame / 2 + min(max(offset, -room), room) - middle))
    return rows


def ssd_crop(image: Size, boxes_xyxy: NDArray[np.floating], spec: AugmentSpec, rng: np.random.Generator) -> Vector:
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
