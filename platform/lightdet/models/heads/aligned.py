"""lightdet's head: a class score that means box quality too, learnt by task-aligned assignment."""

from torch import Tensor
from torch.nn import functional as F

from lightdet.models.assignment import ignored_classes, match_aligned
from lightdet.models.blocks import tower
from lightdet.models.boxes import generalized_iou, sizes_of
from lightdet.models.coding import decode_sides
from lightdet.models.grid import Grid
from lightdet.models.heads.base import ClassPredictor, Head, PerLevel, Predictions, Predictor
from lightdet.models.mining import example_weights
from lightdet.models.targets import Losses, Targets, rows
from lightdet.spec.model import Blueprint

BOX_WEIGHT = 3.0
COARSE_WEIGHT = 0.5
COLLAPSED_SHARE = 0.1
_ONE_IN_A_HUNDRED = -4.6


def _collapse(boxes_xyxy: Tensor, truth_xyxy: Tensor) -> Tensor:
    """Pulls open a box that has all but closed, or turned inside out. There GIoU has no gradient, and it would stay."""
    shares = (boxes_xyxy[..., 2:] - boxes_xyxy[..., :2]) / sizes_of(truth_xyxy).clamp(min=1)
    return (COLLAPSED_SHARE - shares).clamp(min=0).sum(-1)


def _side_errors(boxes_xyxy: Tensor, truth_xyxy: Tensor) -> Tensor:
    """The sides' mean distance from their places, over the object's size. It teaches as much near as far."""
    sizes = sizes_of(truth_xyxy).clamp(min=4).tile(2)
    return ((boxes_xyxy - truth_xyxy).abs() / sizes).clamp(max=2).mean(-1)


class AlignedHead(Head):
    def __init__(self, channels: list[int], blueprint: Blueprint) -> None:
        super().__init__(channels, blueprint)
        self.towers, self.offsets, self.logits = PerLevel(), PerLevel(), PerLevel()
        for bias in [_ONE_IN_A_HUNDRED, 0.0][: 1 + blueprint.model.refine]:
            self.towers.append(PerLevel(tower(blueprint.model.blocks, width, width) for width in channels))
            self.offsets.append(Predictor(channels, self.slots, [0] * 4))
            self.logits.append(ClassPredictor(channels, self.slots, [bias] * self.classes))

    def forward(self, maps: list[Tensor]) -> Predictions:
        maps = self.towers[0](maps)
        first = Predictions(self.offsets[0](maps), self.logits[0](maps), maps)
        if len(self.towers) == 1:
            return first
        maps = self.towers[1](maps)
        offsets, logits = first.offsets.detach() + self.offsets[1](maps), first.logits.detach() + self.logits[1](maps)
        return Predictions(offsets, logits, maps, coarse=first)

    def boxes(self, predictions: Predictions, grid: Grid) -> Tensor:
        return decode_sides(predictions.offsets, grid.anchors)

    def scores(self, predictions: Predictions) -> Tensor:
        return predictions.logits.sigmoid()

    def loss(self, predictions: Predictions, grid: Grid, targets: Targets) -> Losses:
        matches = match_aligned(self.boxes(predictions, grid).detach(), predictions.logits, grid, targets)
        places = matches.anchor_ids * self.classes + rows(targets.class_ids, matches.object_ids)
        wanted = matches._replace(anchor_ids=places).spread(matches.weights, len(grid) * self.classes)
        wanted = wanted.view_as(predictions.logits)
        counted = ~ignored_classes(grid, targets, self.classes) | (wanted > 0)
        positive, ignored = wanted.amax(2) > 0, ~counted.any(2)
        truth, anchors = rows(targets.boxes, matches.object_ids), grid.anchors.take(matches.anchor_ids)

        def stage_losses(stage: Predictions) -> tuple[Tensor, Tensor]:
            errors = (F.binary_cross_entropy_with_logits(stage.logits, wanted, reduction="none") * counted).sum(2)
            boxes = decode_sides(rows(stage.offsets, matches.anchor_ids), anchors)
            misfit = 1 - generalized_iou(boxes, truth) + _side_errors(boxes, truth) + _collapse(boxes, truth)
            weights = example_weights(errors, positive, ignored, self.ohem)
            return (errors * weights).sum(), BOX_WEIGHT * (misfit * matches.weights).sum()

        terms = dict(zip(("class", "box"), stage_losses(predictions), strict=True))
        if predictions.coarse:
            class_loss, box_loss = stage_losses(predictions.coarse)
            terms["coarse"] = COARSE_WEIGHT * (class_loss + box_loss)
        return Losses(terms, matches.weights.sum(), matches)
