"""What all heads share."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from lightdet.models.grid import Grid
from lightdet.models.targets import Losses, Targets
from lightdet.spec.model import Blueprint


class Predictions(NamedTuple):
    """Raw outputs in FP32, each (images, anchors, values)."""

    offsets: Tensor
    logits: Tensor
    features: list[Tensor]
    """The maps that the outputs were read from."""
    objectness: Tensor | None = None
    coarse: "Predictions | None" = None
    """A first stage's outputs, where a second corrects them."""


class Predictor(nn.Module):
    """A convolution on each level, giving `values` numbers for each anchor."""

    def __init__(
        self, channels: Sequence[int], slots: Sequence[int], biases: Sequence[float], *, kernel: int = 1
    ) -> None:
        super().__init__()
        self.values = len(biases)
        self.levels = nn.ModuleList()
        for inputs, count in zip(channels, slots, strict=True):
            layer = nn.Conv2d(inputs, count * self.values, kernel, padding=kernel // 2)
            nn.init.normal_(layer.weight, std=0.01 / kernel)
            layer.bias = nn.Parameter(torch.tensor(biases, dtype=torch.float32).repeat(count))
            self.levels.append(layer)

    def forward(self, maps: Sequence[Tensor]) -> Tensor:
        return by_anchor([layer(x) for layer, x in zip(self.levels, maps, strict=True)], self.values).float()


class ClassPredictor(Predictor):
    """Its last values are the classes, in order. Fine-tuning finds these layers by their type."""


def by_anchor(maps: Sequence[Tensor], values: int) -> Tensor:
    """(images, slots × values, rows, columns) maps → (images, anchors, values), in the grid's order."""
    # Plain ints, so that an exported graph has no dynamic size but the batch.
    counts = [int(x.shape[1]) * int(x.shape[2]) * int(x.shape[3]) // values for x in maps]
    return torch.cat([x.permute(0, 2, 3, 1).reshape(-1, n, values) for x, n in zip(maps, counts, strict=True)], 1)


class PerLevel(nn.ModuleList):
    def forward(self, maps: Sequence[Tensor]) -> list[Tensor]:
        return [layer(x) for layer, x in zip(self, maps, strict=True)]


class Head(nn.Module, ABC):
    """A subclass's `forward` turns maps into `Predictions`, whose features have `channels`."""

    def __init__(self, channels: list[int], blueprint: Blueprint) -> None:
        super().__init__()
        self.channels = channels
        self.slots = [len(level) for level in blueprint.anchors]
        self.classes = len(blueprint.card.classes)
        self.ohem = blueprint.model.ohem

    @abstractmethod
    def boxes(self, predictions: Predictions, grid: Grid) -> Tensor:
        """(images, anchors, 4) x1, y1, x2, y2 in input pixels."""

    @abstractmethod
    def scores(self, predictions: Predictions) -> Tensor:
        """(images, anchors, classes), final."""

    @abstractmethod
    def loss(self, predictions: Predictions, grid: Grid, targets: Targets) -> Losses: ...
