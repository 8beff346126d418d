"""Validation, through the very pre- and post-processing that devices run."""

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from lightdet.data.cache import FittedImages
from lightdet.evaluation.metrics import Metrics, score_detections
from lightdet.models.network import Network
from lightdet.training.group import Group
from lightdet_edge.detections import Detections
from lightdet_edge.detector import detect
from lightdet_edge.postprocess import SCORE_FLOOR

_VIEWS_PER_PASS = {"cpu": 4, "cuda": 32}


class Validated(NamedTuple):
    metrics: Metrics
    detections: list[Detections]


@torch.no_grad()
def validate(network: Network, images: FittedImages, group: Group) -> Validated | None:
    """Each worker takes every nth image, with no padding, so each counts once. Only the leader gets the result."""
    card, split = network.blueprint.card, images.split

    def graph(inputs: NDArray[np.uint8]) -> list[NDArray[np.float32]]:
        return [output.cpu().numpy() for output in network(torch.from_numpy(inputs).to(group.device))]

    own, found = range(group.rank, len(split), group.size), []
    lot = max(1, _VIEWS_PER_PASS[group.device.type] // card.layout.most_views)
    for start in range(0, len(own), lot):
        chosen = own[start : start + lot]
        found += detect(graph, card, [images[i] for i in chosen], [split.size_of(i) for i in chosen], SCORE_FLOOR)
    by_rank = group.gather(found)
    if not group.leads:
        return None
    found = [by_rank[place % group.size][place // group.size] for place in range(len(split))]
    return Validated(score_detections(split, card.classes, found), found)
