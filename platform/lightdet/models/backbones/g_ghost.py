"""G-Ghost RegNetX-200MF (Han et al., GhostNets on Heterogeneous Devices via Cheap Operations)."""

import torch
from torch import Tensor, nn

from lightdet.models.backbones.stages import Stages
from lightdet.models.blocks import conv, scaled

_GROUP_WIDTH = 8
_STAGES = ((24, 1), (56, 1), (152, 4), (368, 7))
"""Channels and blocks."""


class _Block(nn.Module):
    """RegNet's X block."""

    def __init__(self, inputs: int, outputs: int, stride: int = 1) -> None:
        super().__init__()
        self.body = nn.Sequential(
            conv(inputs, outputs),
            conv(outputs, outputs, 3, stride, groups=outputs // _GROUP_WIDTH),
            conv(outputs, outputs, act=nn.Identity),
        )
        same = (inputs, stride) == (outputs, 1)
        self.shortcut = nn.Identity() if same else conv(inputs, outputs, 1, stride, act=nn.Identity)

    def forward(self, x: Tensor) -> Tensor:
        return (self.body(x) + self.shortcut(x)).relu()


class _GhostStage(nn.Module):
    """Half of the channels go through the middle blocks. The rest take one cheap layer, plus a pooled mix."""

    def __init__(self, inputs: int, outputs: int, blocks: int) -> None:
        super().__init__()
        self.deep = scaled(outputs, 0.5, _GROUP_WIDTH)
        ghost = outputs - self.deep
        self.first, self.last = _Block(inputs, outputs, 2), _Block(outputs, outputs)
        self.middle = Stages(_Block(self.deep, self.deep) for _ in range(blocks - 2))
        self.cheap = conv(ghost, ghost, act=nn.Identity)
        self.mix = nn.Sequential(conv(outputs + self.deep * (blocks - 2), ghost), conv(ghost, ghost, act=nn.Identity))

    def forward(self, x: Tensor) -> Tensor:
        x = self.first(x)
        deep = self.middle(x[:, : self.deep])
        mix = self.mix(torch.cat([each.mean((2, 3), keepdim=True) for each in (x, *deep)], 1))
        return self.last(torch.cat([deep[-1], (self.cheap(x[:, self.deep :]) + mix).relu()], 1))


def g_ghost_regnet(width: float) -> Stages:
    inputs = scaled(32, width)
    stages = Stages([conv(3, inputs, 3, 2)])
    for channels, blocks in _STAGES:
        outputs = max(2 * _GROUP_WIDTH, scaled(channels, width, _GROUP_WIDTH))
        stages.append(_GhostStage(inputs, outputs, blocks) if blocks > 2 else _Block(inputs, outputs, 2))
        inputs = outputs
    return stages
