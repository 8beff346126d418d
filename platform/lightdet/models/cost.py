"""A network's size and work."""

import torch
from torch.utils.flop_counter import FlopCounterMode

from lightdet.models.network import Network


def count_parameters(network: Network) -> int:
    return sum(parameter.numel() for parameter in network.parameters())


def count_multiply_adds(network: Network) -> int:
    """For one input, in convolutions and matrix products."""
    width, height = network.blueprint.card.layout.size
    with torch.no_grad(), FlopCounterMode(display=False) as counter:
        network.eval()(torch.zeros(1, height, width, 3, dtype=torch.uint8))
    return counter.get_total_flops() // 2
