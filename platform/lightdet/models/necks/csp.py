"""Path aggregation with cross-stage partial blocks (Wang et al., CSPNet)."""

import torch
from torch import Tensor, nn

from lightdet.models.blocks import conv, upsample
from lightdet.models.necks.base import Neck, doubling_widths
from lightdet.spec.model import ModelSpec


class _CspJoin(nn.Module):
    """Joins two maps. Half of the channels pass through a bottleneck, and half go round it."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        half = outputs // 2
        self.through = nn.Sequential(conv(inputs, half), conv(half, half), conv(half, half, 3))
        self.round, self.output = conv(inputs, half), conv(2 * half, outputs)

    def forward(self, first: Tensor, second: Tensor) -> Tensor:
        x = torch.cat([first, second], 1)
        return self.output(torch.cat([self.through(x), self.round(x)], 1))


class CspPathAggregation(Neck):
    def __init__(self, inputs: list[int], model: ModelSpec) -> None:
        super().__init__(inputs, model)
        self.channels = widths = doubling_widths(model)
        finer = widths[:-1]
        self.narrowing = nn.ModuleList(map(conv, [*widths[1:-1], inputs[-1]], finer))
        self.falling = nn.ModuleList(_CspJoin(own + width, width) for own, width in zip(inputs, finer, strict=False))
        self.downs = nn.ModuleList(conv(width, width, 3, 2) for width in finer)
        self.rising = nn.ModuleList(_CspJoin(2 * width, 2 * width) for width in finer)

    def forward(self, maps: list[Tensor]) -> list[Tensor]:
        x, narrowed = maps[-1], {}
        for level in reversed(range(len(maps) - 1)):
            narrowed[level] = self.narrowing[level](x)
            x = self.falling[level](upsample(narrowed[level]), maps[level])
        outputs = [x]
        for level, (down, join) in enumerate(zip(self.downs, self.rising, strict=True)):
            outputs.append(join(down(outputs[-1]), narrowed[level]))
        return outputs
