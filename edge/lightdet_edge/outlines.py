"""Predicted vertices become simple polygons."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

MIN_CONFIDENCE = 0.5
MERGE_DISTANCE = 3.0


def tidy_outlines(
    points: NDArray[np.float32],
    confidence: NDArray[np.float32],
    centres: NDArray[np.float32],
    boxes_xyxy: NDArray[np.float32],
) -> list[NDArray[np.float32]]:
    """Keep the confident vertices, inside their box, with close neighbours merged.

    Args:
        points: (n, vertices, 2), in order of rising angle round `centres` (n, 2).
        confidence: (n, vertices).
        boxes_xyxy: (n, 4), already clipped to the image.

    Returns:
        n polygons whose edges never cross. One with under three vertices left becomes its box.
    """
    rays = points - centres[:, None]
    low, high = boxes_xyxy[:, :2], boxes_xyxy[:, 2:]
    centres = centres.clip(low, high)
    # Shortening a ray keeps its angle, where clipping x and y could swap neighbours.
    room = np.where(rays > 0, (high - centres)[:, None], (centres - low)[:, None])
    shrink = room / np.maximum(np.abs(rays), np.maximum(room, 1e-6))
    rays *= np.where(rays == 0, 1, shrink).min(-1, keepdims=True)

    outlines = []
    as_complex = np.ascontiguousarray(rays, np.float32).view(np.complex64)[..., 0]
    for ring, sure, centre, box in zip(as_complex, confidence >= MIN_CONFIDENCE, centres, boxes_xyxy, strict=True):
        kept = _simple_ring(ring[sure].tolist())
        if len(kept) < 3:
            outlines.append(box[[0, 1, 2, 1, 2, 3, 0, 3]].reshape(4, 2))
        else:
            outlines.append(np.array(kept, np.complex64).view(np.float32).reshape(-1, 2) + centre)
    return outlines


def _simple_ring(rays: Iterable[complex]) -> list[complex]:
    kept: list[complex] = []
    for ray in rays:
        if abs(ray) >= MERGE_DISTANCE and (not kept or abs(ray - kept[-1]) >= MERGE_DISTANCE):
            kept.append(ray)
    while len(kept) > 1 and abs(kept[-1] - kept[0]) < MERGE_DISTANCE:
        kept.pop()
    for index, ray in enumerate(kept):
        # An edge across a gap of half a turn or more could cut the others, so it goes by the centre.
        if (kept[index - 1].conjugate() * ray).imag <= 0:
            return [*kept[:index], 0j, *kept[index:]]
    return kept
