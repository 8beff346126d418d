"""Quantisation-aware training: each convolution learns with its input and weights rounded as INT8 will round them."""

import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize


class _RoundedWeight(nn.Module):
    """Each output channel has its own step, so folding the normalisation in later changes no integer."""

    def __init__(self, levels: int) -> None:
        super().__init__()
        self.levels = levels

    def forward(self, weight: Tensor) -> Tensor:
        step = weight.detach().abs().amax((1, 2, 3), keepdim=True).clamp(min=1e-8) / self.levels
        return weight + ((weight / step).round() * step - weight).detach()


class _RoundedInput:
    """Gathers peaks until it is given a step. Validation stays in float, as the registered graph will be."""

    def __init__(self) -> None:
        self.peaks: list[float] = []
        self.step = 0.0

    def __call__(self, layer: nn.Module, inputs: tuple[Tensor]) -> Tensor | None:
        if not self.step:
            self.peaks.append(float(inputs[0].abs().max()))
        elif torch.is_grad_enabled() or torch.jit.is_tracing():
            return torch.fake_quantize_per_tensor_affine(inputs[0], self.step, 0, -128, 127)
        return None


@torch.no_grad()
def simulate_int8(network: nn.Module, images: Tensor, weight_levels: int) -> None:
    """Fix each convolution's input step from `images`, on a symmetric grid that every target can use."""
    layers = {layer: _RoundedInput() for layer in network.modules() if isinstance(layer, nn.Conv2d)}
    for layer, rounding in layers.items():
        layer.register_forward_pre_hook(rounding)
    network.eval()
    for image in images:
        network(image[None])
    for layer, rounding in layers.items():
        rounding.step = max(float(torch.tensor(rounding.peaks or [1.0]).quantile(0.75)), 1e-6) / 127
        parametrize.register_parametrization(layer, "weight", _RoundedWeight(weight_levels))


def settle_weights(network: nn.Module) -> None:
    """Make the rounded weights the weights. It does nothing to a network that has none."""
    for layer in list(network.modules()):
        if parametrize.is_parametrized(layer):
            parametrize.remove_parametrizations(layer, "weight")
