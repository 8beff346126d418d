"""Learners and batches on a GPU, and a worker there that can be spawned."""

import os

import torch

from lightdet.models.network import Network
from lightdet.spec.job import TrainSpec
from lightdet.training.group import Group
from lightdet.training.learner import Learner
from lightdet.training.replay import PLAIN_CALLS
from support.gradients import BUSY, gradient_of
from support.networks import TINY, blueprint_of, noise, targets_of

GPU = torch.device("cuda")
CROWD = [[(x % 2, 4 * x, 3 * x, 4 * x + 14, 3 * x + 20) for x in range(12)], []]


def network_of(settings):
    torch.manual_seed(0)
    return Network(blueprint_of(settings))


def learner_of(network, **train):
    return Learner(network, TrainSpec(**train), Group(GPU), backbone_lr=1)


def batch_of(objects, seed, own=slice(None)):
    targets = targets_of(*objects[own])
    return noise(len(objects), seed=seed)[own].to(GPU), targets._make(column.to(GPU) for column in targets)


def shared_gradients(own):
    """Of steps of two passes, first with the backbone held."""
    learner, found = learner_of(network_of(TINY), amp=False), []
    learner.network.eval()  # Normalisation would otherwise see each worker's own images.
    for is_held in (True, False):
        learner.hold_backbone(is_held)
        for step in range(PLAIN_CALLS + 1):
            learner.network.zero_grad()
            learner.backward([batch_of(BUSY + CROWD, step, own), batch_of(BUSY + BUSY, step, own)])
            found.append(gradient_of(learner).cpu())
    return found


def worker(rank, folder):
    # NCCL wants a GPU for each worker.
    torch.distributed.init_process_group("gloo", (folder / "meet").as_uri(), rank=rank, world_size=2)
    torch.save(shared_gradients(slice(2 * rank, 2 * rank + 2)), folder / f"{rank}.pt")
    os._exit(0)
