"""The gradients of one batch, on a worker that can be spawned."""

import os

import torch

from lightdet.models.heads import HEADS
from lightdet.models.network import Network
from lightdet.spec.job import TrainSpec
from lightdet.training.group import Group
from lightdet.training.learner import Learner
from support.networks import CPU, TINY, blueprint_of, noise, targets_of

BUSY = [[(0, 8, 8, 40, 30), (1, 30, 28, 60, 60)], [(1, 4, 20, 24, 50)]]
BATCHES = {"both have objects": [*BUSY, [(0, 20, 20, 44, 56)], []], "one has none": [*BUSY, [], []]}
MODELS = {head: {"model.head": head, "model.ohem.ratio": 3} for head in HEADS} | {"polygons": {"model.polygons": True}}


def learner_of(settings, spec=None):
    torch.manual_seed(0)
    learner = Learner(Network(blueprint_of(TINY | settings)), spec or TrainSpec(amp=False), Group(CPU), backbone_lr=1)
    learner.network.eval()  # Normalisation would otherwise see each worker's own images.
    return learner


def gradient_of(learner):
    return torch.cat(
        [parameter.grad.flatten() for parameter in learner.network.parameters() if parameter.requires_grad]
    )


def gradients(own):
    found = {}
    for model, settings in MODELS.items():
        for batch, images in BATCHES.items():
            (learner := learner_of(settings)).backward([(noise(4)[own], targets_of(*images[own]))])
            found[f"{model}, {batch}"] = gradient_of(learner)
    for is_held in (True, False):  # DDP must follow the backbone out of training, and back in.
        learner.network.zero_grad()
        learner.hold_backbone(is_held)
        learner.backward([(noise(4)[own], targets_of(*BATCHES["both have objects"][own]))])
        found[f"held: {is_held}"] = gradient_of(learner)
    return found


def worker(rank, folder):
    torch.set_num_threads(1)
    torch.distributed.init_process_group("gloo", (folder / "meet").as_uri(), rank=rank, world_size=2)
    torch.save(gradients(slice(2 * rank, 2 * rank + 2)), folder / f"{rank}.pt")
    os._exit(0)
