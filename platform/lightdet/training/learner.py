"""One optimiser step: DDP, mixed precision, accumulation, clipping and the weight average."""

import copy
from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from lightdet.models.assignment import count_unmatched
from lightdet.models.network import Network
from lightdet.models.targets import Targets
from lightdet.spec.job import TrainSpec
from lightdet.training.group import Group
from lightdet.training.optimisers import optimiser_for
from lightdet.training.parcels import Batch
from lightdet.training.replay import Measured, Replayed


def half_precision(device: torch.device) -> torch.dtype | None:
    """The 16-bit type that the device has instructions for. An emulated one is slower than FP32."""
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
    return torch.bfloat16 if torch.cpu.get_capabilities().get("avx512_bf16") else None


class _Loss(nn.Module):
    """This worker's sums for one pass."""

    def __init__(self, network: Network, spec: TrainSpec) -> None:
        super().__init__()
        self.network = network
        self._usual_loss = torch.compile(network.loss, dynamic=False) if spec.compile else network.loss
        self._usual_shape: torch.Size | None = None

    def forward(self, images: Tensor, targets: Targets) -> Measured:
        # The first pass builds the grid, which is no part of the graph. Other shapes are not worth compiling for.
        loss = self._usual_loss if images.shape == self._usual_shape else self.network.loss
        losses, self._usual_shape = loss(images, targets), self._usual_shape or images.shape
        counts = {"objects": targets.valid.sum(), "unmatched": count_unmatched(losses.matches, targets)}
        return losses.terms, counts | {"normaliser": losses.normaliser}


class _Objective(nn.Module):
    """Gives each loss term, scaled so that DDP's mean over workers is the loss of the whole batch."""

    def __init__(self, network: Network, spec: TrainSpec, group: Group) -> None:
        super().__init__()
        self.loss, self._group = _Loss(network, spec), group
        self._replayed = Replayed(self.loss) if spec.cuda_graphs and group.device.type == "cuda" else None

    def forward(self, images: Tensor, targets: Targets) -> Measured:
        terms, counts = (self._replayed or self.loss)(images, targets)
        scale = self._group.size / self._group.sum(counts.pop("normaliser")).clamp(min=1)
        return {name: term * scale for name, term in terms.items()}, counts


class Learner:
    """Owns the live `network`, its moving `average` and the optimiser."""

    def __init__(self, network: Network, spec: TrainSpec, group: Group, *, backbone_lr: float) -> None:
        self.network = network.to(group.device, memory_format=torch.channels_last).train()  # type: ignore[call-overload]
        self._spec, self._group = spec, group
        self._objective = _Objective(network, spec, group)
        self._shared = self._share()
        self._backbone = [parameter for parameter in network.backbone.parameters() if parameter.requires_grad]
        self.average = copy.deepcopy(network).eval().requires_grad_(False)
        self._live, self._averaged = (_changing_tensors(each, network) for each in (network, self.average))
        self._trained = [parameter for parameter in network.parameters() if parameter.requires_grad]
        self._optimiser = optimiser_for(network, spec, backbone_lr)

        # Half precision would blur the integers that quantisation-aware training is there to learn.
        self._half = half_precision(group.device) if spec.amp and not spec.qat else None
        self._scaler = torch.amp.GradScaler(group.device.type, enabled=self._half == torch.float16)

    def _share(self) -> nn.Module:
        if self._group.size == 1:
            return self._objective
        return DistributedDataParallel(self._objective, broadcast_buffers=False, gradient_as_bucket_view=True)

    def hold_backbone(self, is_held: bool) -> None:
        """Stop or start the backbone's weights learning. All workers must call it at the same step."""
        if self._backbone and self._backbone[0].requires_grad == is_held:
            for parameter in self._backbone:
                parameter.requires_grad_(not is_held)
            self._shared = self._share()  # DDP waits for the gradients that there were when it was made.

    def backward(self, passes: Sequence[Batch]) -> dict[str, Tensor]:
        """Accumulate the gradients of one step. Returns this worker's losses and counts, still on the device."""
        sums: dict[str, Tensor] = {}
        for number, (images, targets) in enumerate(passes, 1):
            waits = number < len(passes) and isinstance(self._shared, DistributedDataParallel)
            with self._shared.no_sync() if waits else nullcontext():  # type: ignore[operator]
                with torch.autocast(
                    images.device.type, self._half, enabled=self._half is not None, cache_enabled=False
                ):
                    terms, counts = self._shared(images, targets)
                terms = {name: term / len(passes) for name, term in terms.items()}
                self._scaler.scale(torch.stack(list(terms.values())).sum()).backward()
            sums = {name: value.detach() + sums.get(name, 0) for name, value in (terms | counts).items()}
        return sums

    @torch.no_grad()
    def update(self, lr: float, step: int) -> None:
        for options in self._optimiser.param_groups:
            options["lr"] = lr * options["lr_share"]
        if self._spec.clip_norm:
            self._scaler.unscale_(self._optimiser)
            nn.utils.clip_grad_norm_(self._trained, self._spec.clip_norm, foreach=True)
        self._scaler.step(self._optimiser)
        self._scaler.update()
        for parameter in self._trained:
            parameter.grad = None
        # The average reaches back over about the last ninth of the steps, so it suits a run of any length.
        torch._foreach_lerp_(self._averaged, self._live, 1 - min(self._spec.ema, (1 + step) / (10 + step)))

    @torch.no_grad()
    def pool_statistics(self) -> None:
        """Average the normalisation statistics, which each worker gathers from its own images."""
        self._group.average(
            [tensor for tensor in (*self._live, *self._averaged) if not isinstance(tensor, nn.Parameter)]
        )

    def is_finite(self) -> bool:
        return bool(nn.utils.get_total_norm(self._live, 1, foreach=True).isfinite())

    def _parts(self) -> dict[str, Any]:
        return {"network": self.network, "average": self.average, "optimiser": self._optimiser, "scaler": self._scaler}

    def state_dict(self) -> dict[str, Any]:
        return {name: part.state_dict() for name, part in self._parts().items()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name, part in self._parts().items():
            part.load_state_dict(state[name])


def _changing_tensors(network: Network, live: Network) -> list[Tensor]:
    parameters = [own for own, twin in zip(network.parameters(), live.parameters(), strict=True) if twin.requires_grad]
    layers = [own for own, twin in zip(network.modules(), live.modules(), strict=True) if twin.training]
    statistics = [b for layer in layers for name, b in layer.named_buffers(recurse=False) if name.startswith("running")]
    return [*parameters, *statistics]
