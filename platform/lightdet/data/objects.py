"""The objects of one training image, and how a warp moves them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lightdet.data.dataset import Points

OUTLINE_POINTS = 96
MIN_VISIBLE = 0.3
"""An object cut down to less of its area is ignored: neither learnt nor taken for background."""
MIN_SIDE = 1.0


class Objects(NamedTuple):
    boxes: NDArray[np.float32]
    """(n, 4) x1, y1, x2, y2."""
    class_ids: NDArray[np.int32]
    ignored: NDArray[np.bool_]
    outlined: NDArray[np.bool_]
    outlines: NDArray[np.float32]
    """(n, points, 2) on each object's outline, in no order: its box's corners if it has no polygon."""

    def take(self, index: NDArray[Any]) -> "Objects":
        return Objects._make(column[index] for column in self)


def corners(boxes_xyxy: NDArray[np.float32]) -> NDArray[np.float32]:
    return boxes_xyxy[:, [0, 1, 2, 1, 2, 3, 0, 3]].reshape(-1, 4, 2)


def outline_points(parts: Sequence[Points]) -> Points:
    """A fixed number of points on a polygon: its vertices, then points spread along its edges.

    With the edges filled in, clamping the points to a window gives the outline of what is left in it.
    """
    starts = np.concatenate(parts)
    edges = np.concatenate([np.roll(part, -1, 0) for part in parts]) - starts
    lengths = np.hypot(*edges.T) + 1e-6
    vertices = starts[:: -(-len(starts) // (OUTLINE_POINTS // 2))]
    ends, spread = lengths.cumsum(), OUTLINE_POINTS - len(vertices)
    along = (np.arange(spread) + 0.5) / spread * ends[-1]
    edge = np.searchsorted(ends, along)
    between = starts[edge] + edges[edge] * (1 - (ends[edge] - along) / lengths[edge])[:, None]
    return np.concatenate([vertices, between], dtype=np.float32)


def warp_objects(objects: Objects, matrices: NDArray[np.float32], panes_xyxy: NDArray[np.float32]) -> Objects:
    """Move each object by its (2, 3) affine matrix, and cut it to its pane."""
    linear, shift = matrices[:, :, :2], matrices[:, :, 2:]
    # Points lie along the last axis here, where NumPy reduces them fastest.
    outlines = linear @ objects.outlines.transpose(0, 2, 1) + shift
    # A turned box's corners overstate a round object; its outline does not.
    by_outline = outlines.shape[2] == 4 or linear[:, 0, 1].any()
    extent = outlines if by_outline else linear @ corners(objects.boxes).transpose(0, 2, 1) + shift
    low, high, first, last = extent.min(2), extent.max(2), panes_xyxy[:, :2], panes_xyxy[:, 2:]
    cut_low, cut_high = np.maximum(low, first), np.minimum(high, last)
    (width, height), (full_width, full_height) = (cut_high - cut_low).T, (high - low).T
    least = np.minimum(width, height)
    unclear = (width * height < MIN_VISIBLE * full_width * full_height) | (least < MIN_SIDE)
    outlines = np.minimum(np.maximum(outlines, first[..., None]), last[..., None]).transpose(0, 2, 1)
    boxes = np.concatenate([cut_low, cut_high], 1)
    return objects._replace(boxes=boxes, ignored=objects.ignored | unclear, outlines=outlines).take(least > 0)
