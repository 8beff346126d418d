"""Convolutions that torch computes badly on a CPU, computed another way. Outputs do not change."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F


class _Pointwise(nn.Conv2d):
    def forward(self, x: Tensor) -> Tensor:
        if not x.is_cpu or torch.jit.is_tracing():
            return super().forward(x)
        if self.stride != (1, 1):  # With few channels and AVX-512, oneDNN's weight gradient writes past its buffer.
            x = x[..., :: self.stride[0], :: self.stride[1]]
        # Dilation does nothing to one tap. Without it, torch on one thread passes oneDNN over for a slower product.
        return F.conv2d(x, self.weight, self.bias, dilation=2, groups=self.groups)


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
        geometry = None, stride, padding, (1, 1), False, (0, 0), channels
        # With a stride, oneDNN has a fast input gradient only in FP32.
        precision = gradient.dtype if stride == (1, 1) else torch.float32
        tensors = (tensor.to(precision) for tensor in (gradient, x, weight))
        of_input = torch.ops.aten.convolution_backward(*tensors, *geometry, (True, False, False))[0]
        x, weight = x.to(gradient.dtype), weight.to(gradient.dtype)
        if max(weight.shape[2:]) <= 3:  # And a fast weight gradient only up to 3×3.
            of_weight = torch.ops.aten.convolution_backward(gradient, x, weight, *geometry, (False, True, False))[1]
            return of_input, of_weight, None, None
        # The weight's gradient is itself a depthwise convolution: of each input map by its output's gradient.
        maps, kernels = x.flatten(0, 1)[None], gradient.flatten(0, 1)[:, None]
        each = F.conv2d(maps, kernels, None, 1, padding, stride, images * channels)
        of_weight = each[..., : weight.shape[2], : weight.shape[3]].reshape(images, *weight.shape).sum(0)
        return of_input, of_weight, None, None


class _Depthwise(nn.Conv2d):
    def forward(self, x: Tensor) -> Tensor:
        if not (x.is_cpu and torch.is_grad_enabled() and self.weight.requires_grad):
            return super().forward(x)
        return _DepthwiseFunction.apply(x, self.weight, self.stride, self.padding)


def replace_convolutions(network: nn.Module) -> None:
    for layer in network.modules():
        if type(layer) is not nn.Conv2d or layer.dilation != (1, 1) or layer.padding_mode != "zeros":
            continue
        is_depthwise = layer.groups == layer.in_channels == layer.out_channels and layer.bias is None
        is_awkward = max(layer.kernel_size) > 3 or layer.stride != (1, 1)
        if layer.kernel_size == (1, 1) and layer.padding == (0, 0):
            layer.__class__ = _Pointwise
        elif is_depthwise and is_awkward and not isinstance(layer.padding, str):
            layer.__class__ = _Depthwise
