"""SSD's extra stages, each half the size of the last."""

from torch import Tensor, nn

from lightdet.models.backbones.stages import Stages
from lightdet.models.blocks import conv, scaled, separable
from lightdet.models.necks.base import Neck
from lightdet.spec.model import ModelSpec

_REDUCTIONS = (256, 128, 128, 64)


class ExtraStages(Neck):
    def __init__(self, inputs: list[int], model: ModelSpec) -> None:
        super().__init__(inputs, model)
        self.channels, self.stages = list(inputs), Stages()
        for reduction in _REDUCTIONS[: len(model.strides) - len(inputs)]:
            middle = scaled(reduction, model.width / _REDUCTIONS[0])
            self.stages.append(nn.Sequential(conv(self.channels[-1], middle), separable(middle, 2 * middle, 2)))
            self.channels.append(2 * middle)

    @staticmethod
    def taps(model: ModelSpec) -> list[int]:
        return [16, 32]

    def forward(self, maps: list[Tensor]) -> list[Tensor]:
        return [*maps, *self.stages(maps[-1])]
