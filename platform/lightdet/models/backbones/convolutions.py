"""Convolutions whose gradients oneDNN computes badly on a CPU, computed another way. Outputs do not change."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F


def _trains_on_cpu(layer: nn.Conv2d, x: Tensor) -> bool:
    return x.is_cpu and torch.is_grad_enabled() and layer.weight.requires_grad


class _StridedPointwise(nn.Conv2d):
    """With few channels, channels-last and AVX-512, oneDNN's weight gradient writes past its buffer."""

    def forward(self, x: Tensor) -> Tensor:
        if not _trains_on_cpu(self, x):
            return super().forward(x)
        return F.conv2d(x[..., :: self.stride[0], :: self.stride[1]], self.weight, self.bias, groups=self.groups)


class _DepthwiseFunction(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor, weight: Tensor, stride: tuple[int, int], padding: tuple[int, int]) -> Tensor:
        context.save_for_backward(x, weight)
        context.geometry = stride, padding
        return F.conv2d(x, weight, None, stride, padding, groups=len(weight))

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None, None]:
        (x, weight), (stride, padding) = context.saved_tensors, context.geometry
        images, channels = x.shape[:2]
        of_input = torch.ops.aten.convolution_backward(
            gradient, x, weight, None, stride, padding, (1, 1), False, (0, 0), channels, (True, False, False)
        )[0]
        # The weight's gradient is itself a depthwise convolution: of each input map by its output's gradient.
        maps, kernels = x.flatten(0, 1)[None], gradient.flatten(0, 1)[:, None]
        each = F.conv2d(maps, kernels, None, 1, padding, stride, images * channels)
        of_weight = each[..., : weight.shape[2], : weight.shape[3]].reshape(images, *weight.shape).sum(0)
        return of_input, of_weight, None, None


class _WideDepthwise(nn.Conv2d):
    """oneDNN has a fast weight gradient only for kernels up to 3×3."""

    def forward(self, x: Tensor) -> Tensor:
        if not _trains_on_cpu(self, x):
            return super().forward(x)
        return _DepthwiseFunction.apply(x, self.weight, self.stride, self.padding)


def replace_convolutions(network: nn.Module) -> None:
    for layer in network.modules():
        if type(layer) is not nn.Conv2d or layer.dilation != (1, 1) or layer.padding_mode != "zeros":
            continue
        is_depthwise = layer.groups == layer.in_channels == layer.out_channels and layer.bias is None
        if layer.kernel_size == (1, 1) and layer.stride != (1, 1) and layer.padding == (0, 0):
            layer.__class__ = _StridedPointwise
        elif is_depthwise and min(layer.kernel_size) > 3 and not isinstance(layer.padding, str):
            layer.__class__ = _WideDepthwise
