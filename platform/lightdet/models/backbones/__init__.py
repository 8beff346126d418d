"""Backbones: modules that turn an image into maps of rising stride. A new one is a line in `_OWN`."""

import pickle
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn

from lightdet.models.backbones.darknet import darknet
from lightdet.models.backbones.g_ghost import g_ghost_regnet
from lightdet.models.pretrained import is_own
from lightdet.spec.model import ModelSpec
from lightdet_edge.errors import InputError

_OWN: dict[str, Callable[[float], nn.Module]] = {
    "darknet53": partial(darknet, depths=(1, 2, 8, 8, 4), excite=False),
    "se-darknet53": partial(darknet, depths=(1, 2, 8, 8, 8), excite=True),
    "g-ghost-regnet": g_ghost_regnet,
}
_IMAGENET = {"mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)}
_PROBE_SIDE = 64


class Backbone(nn.Module):
    """Takes (images, 3, height, width) RGB from 0 to 255, and gives the maps at `strides`, with `channels`."""

    scale: Tensor
    shift: Tensor

    def __init__(self, model: ModelSpec, strides: Sequence[int]) -> None:
        super().__init__()
        if model.backbone_width != 1 and model.backbone not in _OWN:
            raise InputError(f"model.backbone_width: only {', '.join(_OWN)} can be scaled. Set it to 1.")
        if is_own(model):
            self.body = _OWN[model.backbone](model.backbone_width)
        else:
            from lightdet.models.backbones.timm_features import timm_features  # timm is slow to import.

            self.body = timm_features(model)
        statistics = getattr(self.body, "pretrained_cfg", _IMAGENET)
        mean, std = (torch.tensor(statistics[key]).view(1, 3, 1, 1) for key in ("mean", "std"))
        self.register_buffer("scale", 1 / (255 * std), persistent=False)
        self.register_buffer("shift", -mean / std, persistent=False)
        self._fixed_layers: list[nn.Module] = []

        with torch.no_grad():
            maps = self._probe()
        self._positions = {round(_PROBE_SIDE / found.shape[2]): position for position, found in enumerate(maps)}
        if not set(strides) <= self._positions.keys():
            raise InputError(f"model.backbone: {model.backbone} gives no maps at strides {list(strides)}.")
        self._taps = [self._positions[stride] for stride in strides]
        self.channels = [maps[position].shape[1] for position in self._taps]

    def _probe(self) -> list[Tensor]:
        maps = self.body.eval()(torch.zeros(1, 3, _PROBE_SIDE, _PROBE_SIDE))
        self.train(self.training)
        return maps

    def forward(self, images: Tensor) -> list[Tensor]:
        maps = self.body(images * self.scale + self.shift)
        return [maps[position] for position in self._taps]

    def freeze(self, stride: int) -> None:
        """Fix every layer that the map at `stride` depends on, and any that no tapped map does."""
        parameters = list(self.body.parameters())
        maps = self._probe()

        def feeding(positions: Sequence[int]) -> list[bool]:
            outputs = [maps[position].sum() for position in positions]
            gradients = torch.autograd.grad(outputs, parameters, allow_unused=True, retain_graph=True)
            return [gradient is not None for gradient in gradients]

        early = [position for own, position in self._positions.items() if 1 < own <= stride]
        fixed = feeding(early) if early else [False] * len(parameters)
        for parameter, is_fixed, is_used in zip(parameters, fixed, feeding(self._taps), strict=True):
            parameter.requires_grad_(is_used and not is_fixed)
        self._fixed_layers = [
            layer for layer in self.body.modules() if any(not p.requires_grad for p in layer.parameters(recurse=False))
        ]
        self.train(self.training)

    def train(self, mode: bool = True) -> "Backbone":
        super().train(mode)
        for layer in self._fixed_layers:
            layer.eval()  # Fixed normalisation layers keep their statistics too.
        return self

    def load_pretrained(self, path: Path) -> None:
        """Load a classifier's weights. Every tensor of the backbone must be among them."""
        try:
            is_safetensors = path.suffix == ".safetensors"
            stored: Any = load_file(path) if is_safetensors else torch.load(path, "cpu", weights_only=True)
            # timm's feature wrappers flatten `stages.0` to `stages_0`.
            by_name = {name.replace(".", "_"): tensor for name, tensor in stored.get("state_dict", stored).items()}
        except (SafetensorError, pickle.UnpicklingError, RuntimeError, EOFError, AttributeError, LookupError):
            raise InputError(f"model.pretrained: {path} is no safetensors file or plain state dict.") from None
        with torch.no_grad():
            for name, tensor in self.body.state_dict().items():
                if not tensor.is_floating_point():
                    continue
                if getattr(found := by_name.get(name.replace(".", "_")), "shape", None) != tensor.shape:
                    raise InputError(
                        f"model.pretrained: {path} has no {name} of {list(tensor.shape)}. Is it this backbone's?"
                    )
                tensor.copy_(found)
