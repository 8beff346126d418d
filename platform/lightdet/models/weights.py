"""A network's weights as safetensors, and fine-tuning from another model's."""

from pathlib import Path

import torch
from safetensors.torch import load_file, save

from lightdet.models.heads.base import ClassPredictor
from lightdet.models.network import Network
from lightdet.spec.model import Blueprint
from lightdet_edge.errors import InputError


def weights_bytes(network: Network) -> bytes:
    tensors = {name: tensor.detach().cpu().contiguous() for name, tensor in network.state_dict().items()}
    return save(tensors, {"blueprint": network.blueprint.model_dump_json()})


@torch.no_grad()
def inherit_weights(network: Network, path: Path, parent: Blueprint) -> None:
    """Take a parent's weights. Classes keep their outputs by name; new classes and new parts start afresh."""
    stored, own = load_file(path), network.state_dict()
    old, new = parent.card.classes, network.blueprint.card.classes
    for prefix, module in network.named_modules():
        if isinstance(module, ClassPredictor):
            extra = module.values - len(new)  # A softmax's background.
            pairs = [(i, i) for i in range(extra)] + [
                (extra + new.index(n), extra + old.index(n)) for n in new if n in old
            ]
            for name in (f"{prefix}.{key}" for key in module.state_dict() if f"{prefix}.{key}" in stored):
                ours = own[name].clone().unflatten(0, (-1, module.values))
                if len(stored[name]) % (extra + len(old)) == 0:
                    theirs = stored[name].unflatten(0, (-1, extra + len(old)))
                    if theirs[:, 0].shape == ours[:, 0].shape:
                        for to, source in pairs:
                            ours[:, to] = theirs[:, source]
                        stored[name] = ours.flatten(0, 1)
    for name in own.keys() & stored.keys():
        if own[name].shape != stored[name].shape:
            raise InputError(f"init: {name} has another shape there. Keep that model's architecture, or drop --init.")
    network.load_state_dict(stored, strict=False)
