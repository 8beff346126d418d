"""YOLOv3's top-down pyramid, which concatenates its levels."""

import torch
from torch import Tensor, nn

from lightdet.models.blocks import LEAKY, conv, upsample
from lightdet.models.necks.base import Neck, doubling_widths
from lightdet.spec.model import ModelSpec


def bottlenecks(inputs: int, width: int, repeats: int) -> nn.Sequential:
    """A 1×1 to `width`, then pairs of a widening 3×3 and a narrowing 1×1."""
    layers = conv(inputs, width, act=LEAKY)
    for _ in range(repeats):
        layers += conv(width, 2 * width, 3, act=LEAKY) + conv(2 * width, width, act=LEAKY)
    return layers


class ConcatPyramid(Neck):
    def __init__(self, inputs: list[int], model: ModelSpec) -> None:
        super().__init__(inputs, model)
        self.channels = widths = doubling_widths(model)
        self.narrowing = nn.ModuleList(conv(2 * width, width, act=LEAKY) for width in widths[:-1])
        joined = [own + from_above for own, from_above in zip(inputs, [*widths[:-1], 0], strict=True)]
        self.blocks = nn.ModuleList(bottlenecks(own, width, 2) for own, width in zip(joined, widths, strict=True))

    def forward(self, maps: list[Tensor]) -> list[Tensor]:
        outputs = [self.blocks[-1](maps[-1])]
        for level in reversed(range(len(maps) - 1)):
            above = upsample(self.narrowing[level](outputs[0]))
            outputs.insert(0, self.blocks[level](torch.cat([above, maps[level]], 1)))
        return outputs
