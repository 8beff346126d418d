"""Networks, targets and training runs, without Ray."""

import time

import numpy as np
import torch

from lightdet.data.geometry import fit_anchors
from lightdet.data.objects import Objects, corners
from lightdet.jobs.launching import create_job
from lightdet.jobs.planning import plan_job
from lightdet.jobs.worker import work
from lightdet.models.grid import Grid
from lightdet.spec.loading import gather_settings, job_spec
from lightdet.spec.model import Blueprint
from lightdet.training.batches import pad_targets
from lightdet.training.group import Group
from lightdet.training.plan import resolve
from lightdet.training.reporting import Monitor
from lightdet_edge.card import Layout, ModelCard

CPU = torch.device("cpu")
TINY = {"model.backbone": "g-ghost-regnet", "model.backbone_width": 0.25, "model.pretrained": False, "model.width": 16}


def spec_of(settings):
    return job_spec(gather_settings(None, {"name": "test", "data": "unused"} | settings))


def blueprint_of(settings=(), *, classes=("a", "b"), size=(64, 64), anchors=None):
    spec = spec_of(dict(settings))
    sizes = np.random.default_rng(0).uniform(6, min(size) * 0.7, (200, 2))
    card = ModelCard(classes=list(classes), layout=Layout(size=size))
    anchors = anchors or fit_anchors(sizes, spec.model, size)
    return Blueprint(preset=spec.preset, model=spec.model, card=card, anchors=anchors)


def grid_of(blueprint):
    size = blueprint.card.layout.size
    maps = [(-(-size[0] // stride), -(-size[1] // stride)) for stride in blueprint.model.strides]
    return Grid(blueprint, size, maps[: len(blueprint.anchors)], CPU)


def objects_of(rows):
    """Rows of class, x1, y1, x2, y2 and, to mark an ignored region, True."""
    boxes = np.array([row[1:5] for row in rows], np.float32).reshape(-1, 4)
    class_ids, ignored = np.array([row[0] for row in rows], np.int32), np.array([len(row) > 5 for row in rows], bool)
    return Objects(boxes, class_ids, ignored, ~ignored, corners(boxes))


def targets_of(*images):
    return pad_targets([objects_of(rows) for rows in images])


def noise(images, size=(64, 64), seed=0):
    generator = torch.Generator().manual_seed(seed)
    return torch.randint(0, 256, (images, size[1], size[0], 3), dtype=torch.uint8, generator=generator)


def new_job(data, settings):
    spec = spec_of({"data": str(data), "train.device": "cpu", "workers": 1} | settings)
    dataset, blueprint = plan_job(spec, None, Monitor())
    return create_job(resolve(spec, len(dataset.splits["train"]), 1, 0), dataset, blueprint, time.time())


def train(folder):
    """Do a worker's whole part in this process."""
    work(folder, Group(CPU), 0)
    return folder
