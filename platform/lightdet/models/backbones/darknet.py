"""Darknet-53 (Redmon and Farhadi, 2018) at any width, with Poly-YOLO's squeeze-and-excitation if asked."""

from collections.abc import Sequence

from torch import Tensor, nn

from lightdet.models.backbones.stages import Stages
from lightdet.models.blocks import LEAKY, conv, scaled


class _Residual(nn.Module):
    def __init__(self, channels: int, excite: bool) -> None:
        super().__init__()
        self.body = nn.Sequential(conv(channels, channels // 2, act=LEAKY), conv(channels // 2, channels, 3, act=LEAKY))
        squeezed = max(4, channels // 16)
        gate = nn.Conv2d(channels, squeezed, 1), LEAKY(), nn.Conv2d(squeezed, channels, 1), nn.Sigmoid()
        self.gate = nn.Sequential(nn.AdaptiveAvgPool2d(1), *gate) if excite else None

    def forward(self, x: Tensor) -> Tensor:
        residual = self.body(x)
        return x + (residual * self.gate(residual) if self.gate else residual)


def darknet(width: float, *, depths: Sequence[int], excite: bool) -> Stages:
    widths = [scaled(32 << level, width) for level in range(len(depths) + 1)]
    stages = Stages([conv(3, widths[0], 3, act=LEAKY)])
    for inputs, outputs, depth in zip(widths, widths[1:], depths, strict=False):
        blocks = [_Residual(outputs, excite) for _ in range(depth)]
        stages.append(nn.Sequential(conv(inputs, outputs, 3, 2, act=LEAKY), *blocks))
    return stages
