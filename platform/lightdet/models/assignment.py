"""Which anchors learn which objects. All are batched, with no loop over images."""

import torch
from torch import Tensor

from lightdet.models.boxes import centres_of, contains, iou, sizes_of, to_xyxy
from lightdet.models.grid import Grid
from lightdet.models.targets import Matches, Targets, rows

ALIGNED_ANCHORS = 10
MATCH_IOU = 0.5
MAX_SIDE_RATIO = 4.0


def _settle(anchor_ids: Tensor, claims: Tensor, anchors: int) -> Tensor:
    """Give each anchor to its strongest positive claim. All are (images, objects, candidates)."""
    flat_ids, flat = anchor_ids.flatten(1), claims.flatten(1)

    def is_highest(values: Tensor) -> Tensor:
        highest = values.new_zeros(len(values), anchors).scatter_reduce_(1, flat_ids, values, "amax")
        return (values == highest.gather(1, flat_ids)) & (values > 0)

    tie_break = torch.arange(flat.shape[1], 0, -1, device=flat.device)
    return is_highest(is_highest(flat) * tie_break).view_as(claims)


def _matches(anchor_ids: Tensor, weights: Tensor) -> Matches:
    object_ids = torch.arange(anchor_ids.shape[1], device=weights.device)[:, None].expand_as(anchor_ids)
    return Matches(anchor_ids.flatten(1), object_ids.flatten(1), weights.flatten(1).float())


def _side_ratio(targets: Targets, anchor_sizes: Tensor) -> Tensor:
    ratios = sizes_of(targets.boxes)[:, :, None].clamp(min=1e-2) / anchor_sizes
    return torch.maximum(ratios, 1 / ratios).amax(-1)


@torch.no_grad()
def match_aligned(boxes_xyxy: Tensor, logits: Tensor, grid: Grid, targets: Targets) -> Matches:
    """Task-aligned assignment (Feng et al., TOOD): an object takes the anchors that already predict it best.

    Args:
        boxes_xyxy: (images, anchors, 4) decoded predictions.
        logits: (images, anchors, classes).

    Returns:
        Matches whose weights are the scores to learn: an object's best one is its best IoU.
    """
    anchor_ids, exists, steps = grid.around(centres_of(targets.boxes), radius=2)
    truth = targets.boxes[:, :, None]
    # The cell that holds the centre always counts, so that an object smaller than a cell has an anchor.
    inside = contains(truth, grid.anchors.centres[anchor_ids]) | (steps == 0).all(-1)
    overlap = iou(rows(boxes_xyxy, anchor_ids), truth).clamp(min=0.01)
    score = rows(logits.flatten(1), anchor_ids * logits.shape[2] + targets.class_ids[..., None]).sigmoid()
    alignment = (score + 1e-9).sqrt() * overlap**6 * (inside & exists & targets.valid[..., None])

    alignment, best = alignment.topk(ALIGNED_ANCHORS)
    anchor_ids, overlap = anchor_ids.gather(2, best), overlap.gather(2, best)
    won = _settle(anchor_ids, overlap * (alignment > 0), len(grid))
    alignment, overlap = alignment * won, overlap * won
    # The root lets more than an object's best one or two anchors learn from it.
    share = (alignment / alignment.amax(2, keepdim=True).clamp(min=1e-30)).sqrt()
    return _matches(anchor_ids, share * overlap.amax(2, keepdim=True))


@torch.no_grad()
def match_by_iou(grid: Grid, targets: Targets) -> Matches:
    """SSD's: an anchor matches at IoU 0.5, and each object takes its best anchor whatever the IoU."""
    overlap = iou(targets.boxes[:, :, None], to_xyxy(grid.anchors.centres, grid.anchors.sizes)) * grid.active
    overlap = overlap.scatter_add(2, overlap.argmax(2, keepdim=True), torch.ones_like(overlap[..., :1]))
    best, object_ids = (overlap * targets.valid[..., None]).max(1)
    anchor_ids = torch.arange(len(grid), device=best.device).expand_as(object_ids)
    return Matches(anchor_ids, object_ids, ((best >= MATCH_IOU) & grid.active).float())


@torch.no_grad()
def match_best_shape(grid: Grid, targets: Targets) -> Matches:
    """YOLOv3's: the one anchor of the most similar shape, in the cell that holds the object's centre."""
    centres = centres_of(targets.boxes)
    anchor_ids, exists, _ = grid.around(centres, radius=0)
    likeness = iou(to_xyxy(centres[:, :, None], grid.anchors.sizes[anchor_ids]), targets.boxes[:, :, None])
    claims, best = (likeness * (exists & targets.valid[..., None])).max(2, keepdim=True)
    anchor_ids = anchor_ids.gather(2, best)
    return _matches(anchor_ids, _settle(anchor_ids, claims, len(grid)))


@torch.no_grad()
def match_by_ratio(grid: Grid, targets: Targets) -> Matches:
    """YOLOv5's: anchors with sides within four times the object's, in its cell and the two nearest neighbours."""
    centres = centres_of(targets.boxes)
    anchor_ids, exists, steps = grid.around(centres, radius=1)
    anchors = grid.anchors.take(anchor_ids)
    distance = ((centres[:, :, None] - anchors.centres) / anchors.cells).abs().amax(-1)
    ratio = _side_ratio(targets, anchors.sizes)
    fits = (steps.abs().sum(-1) <= 1) & (distance < 1) & (ratio < MAX_SIDE_RATIO) & exists & targets.valid[..., None]
    return _matches(anchor_ids, _settle(anchor_ids, fits / (ratio + distance), len(grid)))


@torch.no_grad()
def near_misses(boxes_xyxy: Tensor, grid: Grid, targets: Targets) -> Tensor:
    """(images, anchors) true where a prediction near an object overlaps it too well to be called background."""
    anchor_ids, exists, _ = grid.around(centres_of(targets.boxes), radius=2)
    close = iou(rows(boxes_xyxy, anchor_ids), targets.boxes[:, :, None]) > MATCH_IOU
    pairs = _matches(anchor_ids, close & exists & targets.valid[..., None])
    return pairs.spread(pairs.weights, len(grid)) > 0


@torch.no_grad()
def ignored_classes(grid: Grid, targets: Targets, classes: int) -> Tensor:
    """(images, anchors, classes) true where an anchor lies in a region that ignores the class, or is pruned."""
    inside = contains(targets.regions[:, None], grid.anchors.centres[:, None])
    class_ids = targets.region_class_ids[..., None]
    covers = (class_ids == torch.arange(classes, device=inside.device)) | (class_ids < 0)
    return (inside.float() @ covers.float() > 0) | ~grid.active[:, None]


@torch.no_grad()
def count_unmatched(matches: Matches, targets: Targets) -> Tensor:
    """How many objects have no anchor: most lost theirs to another object in the same cell."""
    matched = torch.zeros_like(targets.boxes[..., 0]).scatter_add_(1, matches.object_ids, matches.weights) > 0
    return (targets.valid & ~matched).sum()
