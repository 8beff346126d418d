"""Light pyramids of one width, which add their levels."""

from torch import Tensor, nn

from lightdet.models.blocks import conv, depthwise, separable, upsample
from lightdet.models.necks.base import Neck
from lightdet.spec.model import ModelSpec


class Pyramid(Neck):
    """Top-down (Lin et al., Feature Pyramid Networks), with one separable block at each level."""

    def __init__(self, inputs: list[int], model: ModelSpec) -> None:
        super().__init__(inputs, model)
        self.channels = [model.width] * len(inputs)
        self.laterals = nn.ModuleList(conv(channels, model.width) for channels in inputs)
        self.blocks = nn.ModuleList(separable(model.width, model.width) for _ in inputs)

    def forward(self, maps: list[Tensor]) -> list[Tensor]:
        outputs: list[Tensor] = []
        for x, lateral, block in reversed(list(zip(maps, self.laterals, self.blocks, strict=True))):
            outputs.insert(0, block(lateral(x) + upsample(outputs[0]) if outputs else lateral(x)))
        return outputs


class PathAggregation(Pyramid):
    """The pyramid, then a bottom-up path (Liu et al., PANet)."""

    def __init__(self, inputs: list[int], model: ModelSpec) -> None:
        super().__init__(inputs, model)
        self.downs = nn.ModuleList(depthwise(model.width, 2) for _ in inputs[1:])
        self.rising = nn.ModuleList(separable(model.width, model.width) for _ in inputs[1:])

    def forward(self, maps: list[Tensor]) -> list[Tensor]:
        outputs = super().forward(maps)
        for level, (down, block) in enumerate(zip(self.downs, self.rising, strict=True), 1):
            outputs[level] = block(outputs[level] + down(outputs[level - 1]))
        return outputs
