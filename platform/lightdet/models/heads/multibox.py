"""SSD's head and MultiBox loss (Liu et al., 2016). Class 0 of its softmax is the background."""

import math

from torch import Tensor, nn
from torch.nn import functional as F

from lightdet.models.assignment import ignored_classes, match_by_iou
from lightdet.models.blocks import depthwise
from lightdet.models.coding import decode_ssd, encode_ssd
from lightdet.models.grid import Grid
from lightdet.models.heads.base import ClassPredictor, Head, PerLevel, Predictions, Predictor
from lightdet.models.mining import example_weights
from lightdet.models.targets import Losses, Targets, rows
from lightdet.spec.model import Blueprint


class MultiBoxHead(Head):
    def __init__(self, channels: list[int], blueprint: Blueprint) -> None:
        super().__init__(channels, blueprint)
        lite = blueprint.model.blocks == "separable"
        self.before_offsets, self.before_logits = (
            PerLevel(depthwise(width) if lite else nn.Identity() for width in channels) for _ in range(2)
        )
        mostly_background = [math.log(20 * self.classes)] + [0.0] * self.classes
        self.offsets = Predictor(channels, self.slots, [0] * 4, kernel=1 if lite else 3)
        self.logits = ClassPredictor(channels, self.slots, mostly_background, kernel=1 if lite else 3)

    def forward(self, maps: list[Tensor]) -> Predictions:
        return Predictions(self.offsets(self.before_offsets(maps)), self.logits(self.before_logits(maps)), maps)

    def boxes(self, predictions: Predictions, grid: Grid) -> Tensor:
        return decode_ssd(predictions.offsets, grid.anchors)

    def scores(self, predictions: Predictions) -> Tensor:
        return predictions.logits.softmax(-1)[..., 1:]

    def loss(self, predictions: Predictions, grid: Grid, targets: Targets) -> Losses:
        matches = match_by_iou(grid, targets)
        positive = matches.weights > 0
        wanted = (rows(targets.class_ids, matches.object_ids) + 1) * positive
        errors = F.cross_entropy(predictions.logits.flatten(0, 1), wanted.flatten(), reduction="none").view_as(wanted)
        weights = example_weights(errors, positive, ignored_classes(grid, targets, self.classes).any(2), self.ohem)
        offsets = encode_ssd(rows(targets.boxes, matches.object_ids), grid.anchors)
        misfit = F.smooth_l1_loss(predictions.offsets, offsets, reduction="none").sum(2)
        terms = {"class": (errors * weights).sum(), "box": (misfit * matches.weights).sum()}
        return Losses(terms, matches.weights.sum(), matches)
