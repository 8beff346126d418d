"""A backbone that is a chain of stages."""

from torch import Tensor, nn


class Stages(nn.ModuleList):
    def forward(self, x: Tensor) -> list[Tensor]:
        return [x := stage(x) for stage in self]
