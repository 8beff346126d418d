"""Heads that predict objectness apart from the class: YOLOv3's, and the one in YOLOv5's style."""

import torch
from torch import Tensor
from torch.nn import functional as F

from lightdet.models.assignment import ignored_classes, match_best_shape, match_by_ratio, near_misses
from lightdet.models.blocks import LEAKY, tower
from lightdet.models.boxes import complete_iou, sizes_of
from lightdet.models.coding import decode_yolov3, decode_yolov5, encode_yolov3
from lightdet.models.grid import Grid
from lightdet.models.heads.base import ClassPredictor, Head, PerLevel, Predictions, Predictor
from lightdet.models.mining import example_weights
from lightdet.models.targets import Losses, Matches, Targets, rows
from lightdet.spec.model import Blueprint

CIOU_WEIGHT = 2.0
_ONE_IN_A_THOUSAND = -6.9


def _cross_entropy(logits: Tensor, wanted: Tensor) -> Tensor:
    return F.binary_cross_entropy_with_logits(logits, wanted, reduction="none")


class _ObjectnessHead(Head):
    def __init__(self, channels: list[int], blueprint: Blueprint) -> None:
        super().__init__(channels, blueprint)
        self.offsets = Predictor(channels, self.slots, [0] * 4 + [_ONE_IN_A_THOUSAND])
        self.logits = ClassPredictor(channels, self.slots, [0] * self.classes)

    def forward(self, maps: list[Tensor]) -> Predictions:
        offsets, objectness = self.offsets(maps).split([4, 1], 2)
        return Predictions(offsets, self.logits(maps), maps, objectness)

    def scores(self, predictions: Predictions) -> Tensor:
        assert predictions.objectness is not None
        return predictions.logits.sigmoid() * predictions.objectness.sigmoid()

    def _losses(
        self,
        predictions: Predictions,
        targets: Targets,
        matches: Matches,
        misfit: Tensor,
        quality: Tensor,
        ignored: Tensor,
    ) -> Losses:
        """`misfit` and `quality` are each pair's box loss and objectness target; `ignored` is by anchor."""
        assert predictions.objectness is not None
        anchors = ignored.shape[1]
        errors = _cross_entropy(predictions.objectness[..., 0], matches.spread(quality, anchors))
        weights = example_weights(errors, matches.spread(matches.weights, anchors) > 0, ignored, self.ohem)
        # One box labelled twice is one object with both classes.
        same = (targets.boxes[:, :, None] == targets.boxes[:, None]).all(-1) & targets.valid[:, None]
        own = targets.class_ids[..., None] == torch.arange(self.classes, device=same.device)
        wanted = rows((same.float() @ own.float()).clamp(max=1), matches.object_ids)
        class_errors = _cross_entropy(rows(predictions.logits, matches.anchor_ids), wanted).sum(2)
        terms = {
            "object": (errors * weights).sum(),
            "class": (class_errors * matches.weights).sum(),
            "box": (misfit * matches.weights).sum(),
        }
        return Losses(terms, matches.weights.sum(), matches)


class YoloV3Head(_ObjectnessHead):
    def __init__(self, channels: list[int], blueprint: Blueprint) -> None:
        super().__init__([2 * width for width in channels], blueprint)
        self.towers = PerLevel(tower(blueprint.model.blocks, width, 2 * width, LEAKY) for width in channels)

    def forward(self, maps: list[Tensor]) -> Predictions:
        return super().forward(self.towers(maps))

    def boxes(self, predictions: Predictions, grid: Grid) -> Tensor:
        return decode_yolov3(predictions.offsets, grid.anchors)

    def loss(self, predictions: Predictions, grid: Grid, targets: Targets) -> Losses:
        matches = match_best_shape(grid, targets)
        truth, raw = rows(targets.boxes, matches.object_ids), rows(predictions.offsets, matches.anchor_ids)
        wanted = encode_yolov3(truth, grid.anchors.take(matches.anchor_ids))
        misfit = _cross_entropy(raw[..., :2], wanted[..., :2]) + (raw[..., 2:] - wanted[..., 2:]).square()
        small_counts_more = 2 - sizes_of(truth).prod(-1) / (grid.size[0] * grid.size[1])
        ignored = ignored_classes(grid, targets, self.classes).any(2)
        ignored |= near_misses(
            self.boxes(predictions._replace(offsets=predictions.offsets.detach()), grid), grid, targets
        )
        return self._losses(predictions, targets, matches, misfit.sum(2) * small_counts_more, matches.weights, ignored)


class YoloV5Head(_ObjectnessHead):
    def boxes(self, predictions: Predictions, grid: Grid) -> Tensor:
        return decode_yolov5(predictions.offsets, grid.anchors)

    def loss(self, predictions: Predictions, grid: Grid, targets: Targets) -> Losses:
        matches = match_by_ratio(grid, targets)
        boxes = decode_yolov5(rows(predictions.offsets, matches.anchor_ids), grid.anchors.take(matches.anchor_ids))
        fit = complete_iou(boxes, rows(targets.boxes, matches.object_ids))
        ignored = ignored_classes(grid, targets, self.classes).any(2)
        return self._losses(predictions, targets, matches, CIOU_WEIGHT * (1 - fit), fit.detach().clamp(min=0), ignored)
