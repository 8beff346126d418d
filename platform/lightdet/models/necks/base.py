"""What a neck declares."""

from torch import nn

from lightdet.spec.model import ModelSpec


class Neck(nn.Module):
    """Maps go in and come out finest first. A subclass sets `channels` for its outputs."""

    channels: list[int]

    def __init__(self, inputs: list[int], model: ModelSpec) -> None:
        super().__init__()

    @staticmethod
    def taps(model: ModelSpec) -> list[int]:
        """The strides of the backbone's maps that it needs."""
        return model.strides


def doubling_widths(model: ModelSpec) -> list[int]:
    """`model.width` at stride 8, and twice as much at each coarser level."""
    return [model.width * stride // 8 for stride in model.strides]
