"""What a loss takes and gives. Shapes are fixed by padding, so no step waits on the device for a count."""

from typing import NamedTuple

import torch
from torch import Tensor


class Targets(NamedTuple):
    boxes: Tensor
    """(images, objects, 4) x1, y1, x2, y2 in input pixels."""
    class_ids: Tensor
    valid: Tensor
    """(images, objects) false for padding."""
    outlines: Tensor
    """(images, objects, points, 2)."""
    outlined: Tensor
    regions: Tensor
    """(images, regions, 4) boxes to ignore; padding has no area."""
    region_class_ids: Tensor
    """-1 ignores every class."""


class Matches(NamedTuple):
    """Pairs of an anchor and an object, each (images, pairs). No anchor has two pairs of positive weight."""

    anchor_ids: Tensor
    object_ids: Tensor
    weights: Tensor
    """Zero for a pair that is no match."""

    def spread(self, values: Tensor, length: int) -> Tensor:
        """Put each match's non-negative value at its anchor, in a (images, length) tensor of zeros."""
        values = values * (self.weights > 0)
        return values.new_zeros(len(values), length).scatter_reduce_(1, self.anchor_ids, values, "amax")


class Losses(NamedTuple):
    terms: dict[str, Tensor]
    """Sums over the batch. The loop divides them by the normaliser summed over all workers."""
    normaliser: Tensor
    matches: Matches


def rows(table: Tensor, index: Tensor) -> Tensor:
    """For each image, the rows of `table` (images, n, ...) at `index` (images, ...)."""
    # Whole rows of one flat table: several times faster than `gather`, in ONNX Runtime too.
    length, row_shape = int(table.shape[1]), [int(side) for side in table.shape[2:]]
    starts = torch.arange(table.shape[0], device=index.device) * length
    flat = (index + starts.view(-1, *[1] * (index.ndim - 1))).flatten()
    chosen = table.reshape(-1, *row_shape).index_select(0, flat)
    return chosen.view(-1, *map(int, index.shape[1:]), *row_shape)
