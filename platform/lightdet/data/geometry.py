"""What a dataset's shapes say about the input size, the anchors and the grid."""

import math

import numpy as np
from numpy.typing import NDArray

from lightdet.data.dataset import Split
from lightdet.spec.job import JobSpec
from lightdet.spec.model import ModelSpec
from lightdet_edge.card import Layout, Size

Sizes = NDArray[np.float64]
"""(n, 2) widths and heights in input pixels."""

ANCHOR_REACH = 4.0
"""An anchor can learn an object whose sides are within this factor of its own."""
_MOST_BOXES_FITTED = 20_000
_SMALL_OBJECT, _MOST_GROWTH = 20, 1.4
"""The input grows, by up to this factor, until three quarters of the objects are so many pixels across."""
_ROOM_ROUND_OBJECTS = 1.25
_HELD_SHARE = 0.98
"""Of all objects, by a window. One that is never seen whole is not learnt."""
_LEAST_WINDOW = 192
"""Six cells of the coarsest level."""
_SSD_ASPECTS = (1, 1, 2, 1 / 2, 3, 1 / 3, 4, 1 / 4)


def input_size(side: int, split: Split, spec: JobSpec) -> Size:
    """A square of `side`, or more for small objects, less the padding that 95% of the images would leave in it."""
    if spec.model.resize == "stretch" or spec.model.tiles != (1, 1):
        return side, side
    side = _side_for_small_objects(side, split, spec)
    shares = np.quantile(split.sizes / split.sizes.max(1, keepdims=True), 0.95, axis=0)
    width, height = (np.ceil((shares * side).round() / 32).astype(int) * 32).clip(32, side).tolist()
    return width, height


def _side_for_small_objects(side: int, split: Split, spec: JobSpec) -> int:
    """The input grows no larger than the images, and only where training's windows stay within `side`."""
    if not len(sizes := object_sizes(split, Layout(size=(side, side)))):
        return side
    growth = min(_MOST_GROWTH, _SMALL_OBJECT / max(1, np.quantile(np.sqrt(sizes.prod(1)), 0.25)))
    grown = min(round(side * growth / 32), int(np.median(split.sizes.max(1)) // 32)) * 32
    return grown if grown > side >= max(window_size(split, Layout(size=(grown, grown)), spec)) else side


def window_size(split: Split, layout: Layout, spec: JobSpec) -> Size:
    """The size of training samples: a share of the input's longer side, or more where large objects need it."""
    if spec.model.prune_grid:
        return layout.size
    sides, class_ids = object_sizes(split, layout).max(1), split.class_ids[~split.ignored]
    order = np.lexsort((sides, class_ids))
    _, starts, counts = np.unique(class_ids[order], return_index=True, return_counts=True)
    large = sides[order[starts + counts * 3 // 4]].max(initial=0)
    largest = np.quantile(sides, _HELD_SHARE) if len(sides) else 0
    wanted = max(spec.augment.crop * max(layout.size), _ROOM_ROUND_OBJECTS * large, largest, _LEAST_WINDOW)
    side = math.ceil(round(wanted) / 32) * 32
    return min(side, layout.size[0]), min(side, layout.size[1])


def input_boxes(split: Split, layout: Layout) -> NDArray[np.float64]:
    """(n, 4) x1, y1, x2, y2 of the objects that count, at the scale that the network sees them."""
    scales = np.array(layout.canvas) / split.sizes
    if layout.resize == "letterbox":
        scales = scales.min(1, keepdims=True).repeat(2, 1)
    return (split.boxes * np.tile(scales, 2)[split.image_ids])[~split.ignored]


def object_sizes(split: Split, layout: Layout) -> Sizes:
    boxes = input_boxes(split, layout)
    return boxes[:, 2:] - boxes[:, :2]


def fit_anchors(sizes: Sizes, model: ModelSpec, size: Size) -> list[list[tuple[float, float]]]:
    """Each level's anchors, finest level first, as `model.anchors` asks."""
    spec, counts = model.anchors, model.anchor_counts
    if spec.sizes:
        anchors = np.array(spec.sizes)
    elif spec.fit == "half":
        anchors = np.tile(np.array(size) / 2, (sum(counts), 1))
    elif spec.fit == "scales":
        anchors = _ladder(sizes, counts, min(size))
    else:
        anchors = kmeans(sizes, sum(counts))
    anchors = anchors * spec.scale * np.sqrt([spec.aspect, 1 / spec.aspect])
    levels = np.split(anchors.round(2).clip(0.5), np.cumsum(counts)[:-1])
    return [[(width, height) for width, height in level.tolist()] for level in levels]


def kmeans(sizes: Sizes, clusters: int) -> Sizes:
    """Cluster sizes by IoU, from starts spread over their areas. Returns the centres, smallest first."""
    sizes = sizes[np.argsort(sizes.prod(1), kind="stable")].clip(2)[:: -(-len(sizes) // _MOST_BOXES_FITTED)]
    centres = sizes[((np.arange(clusters) + 0.5) / clusters * len(sizes)).astype(int)].astype(float)
    for _ in range(100):
        nearest = size_iou(sizes, centres).argmax(1)
        moved = centres.copy()
        for cluster in np.unique(nearest):
            moved[cluster] = np.exp(np.log(sizes[nearest == cluster]).mean(0))
        if np.allclose(moved, centres):
            break
        centres = moved
    return centres[np.argsort(centres.prod(1), kind="stable")]


def _ladder(sizes: Sizes, counts: list[int], side: int) -> Sizes:
    """SSD's priors (Liu et al., section 2.2), with the lowest rung brought down to the data's small objects."""
    smallest = np.clip(np.quantile(np.sqrt(sizes.prod(1)), 0.05), 0.06 * side, 0.2 * side)
    scales = np.append(np.geomspace(smallest, 0.9 * side, len(counts)), 1.05 * side)
    anchors = []
    for scale, above, count in zip(scales, scales[1:], counts, strict=False):
        for index, aspect in enumerate(np.resize(_SSD_ASPECTS, count)):
            anchors.append((np.sqrt(scale * above) if index == 1 else scale) * np.sqrt([aspect, 1 / aspect]))
    return np.array(anchors)


def size_iou(sizes: Sizes, anchors: Sizes) -> NDArray[np.float64]:
    """(sizes, anchors) IoU of boxes that share their centre."""
    shared = np.minimum(sizes[:, None], anchors).prod(2)
    return shared / (sizes.prod(1)[:, None] + anchors.prod(1) - shared)


def best_possible_recall(sizes: Sizes, anchors: Sizes) -> float:
    """The share of objects that some anchor can reach."""
    ratios = sizes[:, None] / anchors
    return float((np.maximum(ratios, 1 / ratios).max(2).min(1) < ANCHOR_REACH).mean())


def centre_cells(split: Split, layout: Layout, stride: int) -> NDArray[np.intp]:
    """The row-major cell that holds each object's centre."""
    boxes = input_boxes(split, layout)
    columns, rows = (-(-side // stride) for side in layout.size)
    cells = (boxes[:, :2] + boxes[:, 2:]) / 2 / layout.size * (columns, rows)
    x, y = cells.astype(np.intp).clip(0, (columns - 1, rows - 1)).T
    return y * columns + x
