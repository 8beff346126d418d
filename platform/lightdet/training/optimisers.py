"""Which optimiser moves which weights, and Muon."""

from collections import defaultdict
from typing import Any

import torch
from torch import Tensor, nn

from lightdet.models.heads.base import Predictor
from lightdet.models.network import Network
from lightdet.spec.job import TrainSpec

_MOMENTUM = 0.9
_MUON_STEP = 0.25
"""The root mean square of a step, over the learning rate. AdamW's is about the same."""
_NEWTON_SCHULZ, _ITERATIONS = (3.4445, -4.775, 2.0315), 4


def orthogonalised(matrices: Tensor) -> Tensor:
    """(n, rows, columns) matrices with every singular value brought near 1, by Newton-Schulz iteration."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalised(matrices.mT).mT
    x, (a, b, c) = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-7), _NEWTON_SCHULZ
    for _ in range(_ITERATIONS):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x


class Muon(torch.optim.Optimizer):
    """Momentum, orthogonalised (Jordan et al., 2024). The weights of a group share one shape, and move in one batch.

    torch's own takes no convolutions, and computes in bfloat16, which most CPUs only emulate.
    """

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            weights, lr = group["params"], group["lr"]
            gradients = torch.stack([weight.grad for weight in weights]).flatten(2)
            state = self.state[weights[0]]
            if not state:
                state["momentum"] = torch.zeros_like(gradients)
            steps = orthogonalised(gradients.lerp_(state["momentum"].lerp_(gradients, 1 - _MOMENTUM), _MOMENTUM))
            torch._foreach_mul_(weights, 1 - lr * group["weight_decay"])
            by_weight = steps.reshape(-1, *weights[0].shape).unbind()
            torch._foreach_add_(weights, by_weight, alpha=-lr * _MUON_STEP * max(steps.shape[1:]) ** 0.5)


class Together:
    """Optimisers that step as one, so that an overflow in FP16 skips the step of every one."""

    def __init__(self, **optimisers: torch.optim.Optimizer) -> None:
        self._optimisers = optimisers

    @property
    def param_groups(self) -> list[dict[str, Any]]:
        return [group for optimiser in self._optimisers.values() for group in optimiser.param_groups]

    def step(self) -> None:
        for optimiser in self._optimisers.values():
            optimiser.step()

    def state_dict(self) -> dict[str, Any]:
        return {name: optimiser.state_dict() for name, optimiser in self._optimisers.items()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name, optimiser in self._optimisers.items():
            optimiser.load_state_dict(state[name])


def optimiser_for(network: Network, spec: TrainSpec, backbone_lr: float) -> Any:
    """Each group has an `lr_share`. Muon takes the convolutions between the backbone and the outputs."""
    outer = [network.backbone, *(part for part in network.modules() if isinstance(part, Predictor))]
    not_hidden = {parameter for part in outer for parameter in part.parameters()}
    plain: dict[Any, list[nn.Parameter]] = defaultdict(list)
    by_shape: dict[Any, list[nn.Parameter]] = defaultdict(list)
    for name, parameter in network.named_parameters():
        if not parameter.requires_grad:
            continue
        if spec.optimizer == "muon" and parameter.ndim == 4 and parameter.shape[1] > 1 and parameter not in not_hidden:
            by_shape[parameter.shape].append(parameter)
        else:
            # The backbone has groups of its own even at the same rate: a fused SGD group must start all at once.
            decay = spec.weight_decay * name.endswith("weight") * (parameter.ndim > 1)
            plain[name.startswith("backbone."), decay].append(parameter)
    groups = [
        {"params": own, "lr_share": backbone_lr if in_backbone else 1.0, "weight_decay": decay}
        for (in_backbone, decay), own in plain.items()
    ]
    if spec.optimizer == "sgd":
        return torch.optim.SGD(groups, spec.lr, momentum=_MOMENTUM, nesterov=True, fused=True)
    adamw = torch.optim.AdamW(groups, spec.lr, betas=(_MOMENTUM, 0.99), fused=True)
    if not by_shape:
        return adamw
    defaults = {"lr": spec.lr, "lr_share": 1.0, "weight_decay": spec.weight_decay}
    return Together(adamw=adamw, muon=Muon([{"params": own} for own in by_shape.values()], defaults))
