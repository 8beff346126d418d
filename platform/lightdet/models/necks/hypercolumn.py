"""Poly-YOLO's stairstep hypercolumn (Hurtik et al., 2020): all levels summed into one fine map."""

from torch import Tensor, nn

from lightdet.models.blocks import LEAKY, conv, upsample
from lightdet.models.necks.base import Neck
from lightdet.models.necks.concat import bottlenecks
from lightdet.spec.model import ModelSpec


class Hypercolumn(Neck):
    def __init__(self, inputs: list[int], model: ModelSpec) -> None:
        super().__init__(inputs, model)
        self.channels = [model.width]
        self.projections = nn.ModuleList(conv(channels, model.width, act=LEAKY) for channels in inputs)
        self.blocks = bottlenecks(model.width, model.width, 1)

    @staticmethod
    def taps(model: ModelSpec) -> list[int]:
        return [stride for stride in (4, 8, 16, 32) if stride >= model.strides[0]]

    def forward(self, maps: list[Tensor]) -> list[Tensor]:
        *finer, total = (project(x) for project, x in zip(self.projections, maps, strict=True))
        for x in reversed(finer):
            total = upsample(total) + x
        return [self.blocks(total)]
