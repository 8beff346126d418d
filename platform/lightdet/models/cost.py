"""A network's size and work."""

import torch
from torch.utils.flop_counter import FlopCounterMode

from lightdet.models.network import Network
from lightdet.spec.model import Blueprint


def count_parameters(network: Network) -> int:
    return sum(parameter.numel() for parameter in network.parameters())


def cost_of(blueprint: Blueprint) -> tuple[int, int]:
    """Parameters, and the multiply-adds of one input in convolutions and matrix products. Nothing is computed."""
    width, height = blueprint.card.layout.size
    with torch.device("meta"), torch.no_grad():
        network = Network(blueprint).eval()
        with FlopCounterMode(display=False) as counter:
            network(torch.zeros(1, height, width, 3, dtype=torch.uint8))
    return count_parameters(network), counter.get_total_flops() // 2
