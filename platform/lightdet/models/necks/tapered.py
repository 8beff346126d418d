"""lightdet's neck: plain 3×3 layers, narrow where the maps are large."""

import math

from torch import Tensor, nn

from lightdet.models.blocks import conv, scaled, upsample
from lightdet.models.necks.base import Neck
from lightdet.spec.model import ModelSpec


class TaperedPyramid(Neck):
    """Top-down. `model.width` is that of stride 8, and each coarser level has half as many channels again as that.

    A plain layer learns to place boxes in far fewer steps than a separable one of the same cost.
    """

    def __init__(self, inputs: list[int], model: ModelSpec) -> None:
        super().__init__(inputs, model)
        self.channels = widths = [scaled(model.width, math.log2(stride / 2) / 2) for stride in model.strides]
        self.laterals = nn.ModuleList(map(conv, inputs, widths))
        self.narrowing = nn.ModuleList(map(conv, widths[1:], widths))
        self.blocks = nn.ModuleList(
            nn.Sequential(*(conv(width, width, 3) for _ in range(1 + (stride > 8))))
            for width, stride in zip(widths, model.strides, strict=True)
        )

    def forward(self, maps: list[Tensor]) -> list[Tensor]:
        outputs: list[Tensor] = []
        for level in reversed(range(len(maps))):
            x = self.laterals[level](maps[level])
            outputs.insert(0, self.blocks[level](x + upsample(self.narrowing[level](outputs[0])) if outputs else x))
        return outputs
