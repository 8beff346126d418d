"""Small layers that backbones, necks and heads share."""

from collections.abc import Callable
from functools import partial

from torch import Tensor, nn
from torch.nn import functional as F

Activation = Callable[[], nn.Module]
RELU: Activation = partial(nn.ReLU, inplace=True)
LEAKY: Activation = partial(nn.LeakyReLU, 0.1, inplace=True)


class BatchNorm(nn.BatchNorm2d):
    """Uses its running statistics for one image's 1×1 map, which has no spread of its own."""

    def forward(self, x: Tensor) -> Tensor:
        if self.training and x.numel() == self.num_features:
            return F.batch_norm(x, self.running_mean, self.running_var, self.weight, self.bias, eps=self.eps)
        return super().forward(x)


def conv(
    inputs: int, outputs: int, kernel: int = 1, stride: int = 1, *, groups: int = 1, act: Activation = RELU
) -> nn.Sequential:
    """Convolution, batch normalisation and activation. The map shrinks by `stride`, rounded up."""
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, groups=groups, bias=False)
    return nn.Sequential(convolution, BatchNorm(outputs), act())


def depthwise(channels: int, stride: int = 1) -> nn.Sequential:
    return conv(channels, channels, 3, stride, groups=channels)


def separable(inputs: int, outputs: int, stride: int = 1) -> nn.Sequential:
    """A depthwise 3×3 and a 1×1 (Howard et al., MobileNets, section 3.1)."""
    return nn.Sequential(depthwise(inputs, stride), conv(inputs, outputs))


def tower(kind: str, inputs: int, outputs: int, act: Activation = RELU) -> nn.Sequential:
    """One 3×3 layer of the kind that `model.blocks` names."""
    if kind == "separable":
        return separable(inputs, outputs)
    return nn.Sequential(conv(inputs, outputs, 3, act=act), *[nn.MaxPool2d(3, 1, 1)] * (kind == "pooled"))


def upsample(x: Tensor) -> Tensor:
    return F.interpolate(x, scale_factor=2.0, mode="nearest")


def scaled(channels: int, width: float, multiple: int = 8) -> int:
    return max(multiple, round(channels * width / multiple) * multiple)
