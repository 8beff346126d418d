"""A detector: backbone × neck × head, and a vertex head if it predicts polygons."""

import torch
from torch import Tensor, nn

from lightdet.models.backbones import Backbone
from lightdet.models.blocks import conv
from lightdet.models.convolutions import replace_convolutions
from lightdet.models.grid import Grid
from lightdet.models.heads import HEADS
from lightdet.models.heads.base import PerLevel, Predictions, by_anchor
from lightdet.models.necks import NECKS
from lightdet.models.targets import Losses, Targets, rows
from lightdet.models.vertices import VertexHead, decode_polygons, encode_polygons, polygon_loss
from lightdet.spec.model import Blueprint

OUTLINED_ANCHORS = 800
"""With polygons, only this many of the best anchors leave the graph."""


class Network(nn.Module):
    """Images are (images, height, width, 3) uint8 RGB throughout."""

    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__()
        self.blueprint, model = blueprint, blueprint.model
        self.backbone = Backbone(model, NECKS[model.neck].taps(model))
        self.neck = NECKS[model.neck](self.backbone.channels, model)
        self.head = HEADS[model.head](self.neck.channels, blueprint)
        self.vertex_head, self._frame = None, model.vertex_frame
        if model.polygons:
            width = min(self.head.channels)
            self.vertex_inputs = PerLevel(
                nn.Identity() if own == width else conv(own, width) for own in self.head.channels
            )
            self.vertex_head = VertexHead(width, max(self.head.slots), model.vertex_layers)
        replace_convolutions(self)
        self._grids: dict[object, Grid] = {}

    def predict(self, images: Tensor) -> tuple[Predictions, Grid]:
        # This is already the channels-last layout, so nothing is copied. TensorRT cannot transpose bytes.
        maps = self.neck(self.backbone(images.float().permute(0, 3, 1, 2)))
        size = int(images.shape[2]), int(images.shape[1])
        if (key := (size, images.device)) not in self._grids:
            self._grids[key] = Grid(self.blueprint, size, [(x.shape[3], x.shape[2]) for x in maps], images.device)
        return self.head(maps), self._grids[key]

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        """The graph contract: boxes (images, N, 4), scores (images, N, classes), polygons (images, N, 24, 3)."""
        predictions, grid = self.predict(images)
        boxes, scores = self.head.boxes(predictions, grid), self.head.scores(predictions)
        if grid.active_ids is not None:
            boxes, scores = boxes.index_select(1, grid.active_ids), scores.index_select(1, grid.active_ids)
        if self.vertex_head is None:
            return boxes, scores
        best = scores.amax(2).topk(min(OUTLINED_ANCHORS, int(scores.shape[1])), sorted=False).indices
        boxes, scores = rows(boxes, best), rows(scores, best)
        anchor_ids = best if grid.active_ids is None else grid.active_ids[best]
        return boxes, scores, decode_polygons(self._vertices(predictions, grid, anchor_ids), boxes, self._frame)

    def loss(self, images: Tensor, targets: Targets) -> Losses:
        predictions, grid = self.predict(images)
        with torch.autocast(images.device.type, enabled=False):
            losses = self.head.loss(predictions, grid, targets)
        if self.vertex_head is not None:
            anchor_ids, object_ids, weights = losses.matches
            with torch.autocast(images.device.type, enabled=False):
                wanted = rows(encode_polygons(targets.outlines, targets.boxes, self._frame), object_ids)
            errors = polygon_loss(self._vertices(predictions, grid, anchor_ids), wanted)
            losses.terms["polygon"] = (errors * weights * rows(targets.outlined, object_ids)).sum()
        return losses

    def _vertices(self, predictions: Predictions, grid: Grid, anchor_ids: Tensor) -> Tensor:
        assert self.vertex_head is not None
        cells = by_anchor(self.vertex_inputs(predictions.features), min(self.head.channels))
        return self.vertex_head(rows(cells, grid.cell_ids[anchor_ids]), grid.slots[anchor_ids])
