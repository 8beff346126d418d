"""Every anchor of one input size, in the order level, row, column, slot."""

import itertools
from collections.abc import Sequence

import torch
from torch import Tensor

from lightdet.models.coding import Anchors
from lightdet.spec.model import Blueprint
from lightdet_edge.card import Size


class Grid:
    """
    Attributes:
        anchors: each (anchors, 2).
        cell_ids, slots: (anchors,) each anchor's cell, counted over all levels, and its place in that cell.
        active: (anchors,) false where the grid is pruned.
        active_ids: the active anchors, or None when all are.
    """

    def __init__(self, blueprint: Blueprint, size: Size, maps: Sequence[Size], device: torch.device) -> None:
        self.size, self._device = size, device
        self._levels = []
        self._windows: dict[int, Tensor] = {}
        columns_of_levels, first_anchor, first_cell = [], 0, 0
        for level, ((columns, rows), sizes) in enumerate(zip(maps, blueprint.anchors, strict=True)):
            cell = torch.tensor([size[0] / columns, size[1] / rows])
            y, x, slot = torch.cartesian_prod(*map(torch.arange, (rows, columns, len(sizes)))).T
            cell_ids, centres = y * columns + x, (torch.stack([x, y], 1) + 0.5) * cell
            active = torch.isin(cell_ids, torch.tensor(blueprint.cells[level])) if blueprint.cells else slot >= 0
            own = centres, torch.tensor(sizes)[slot], cell.expand_as(centres), first_cell + cell_ids, slot, active
            columns_of_levels.append(own)
            self._levels.append((first_anchor, columns, rows, len(sizes)))
            first_anchor, first_cell = first_anchor + len(slot), first_cell + columns * rows
        joined = [torch.cat(column).to(device) for column in zip(*columns_of_levels, strict=True)]
        self.anchors = Anchors._make(joined[:3])
        self.cell_ids, self.slots, self.active = joined[3:]
        self.active_ids = self.active.nonzero()[:, 0] if blueprint.cells else None

    def __len__(self) -> int:
        return len(self.slots)

    def around(self, points: Tensor, radius: int) -> tuple[Tensor, Tensor, Tensor]:
        """The anchors within `radius` cells of each point's own cell, on every level.

        Assigners look only at these, so their work grows with the objects and not with the grid.

        Args:
            points: (images, objects, 2) in input pixels.

        Returns:
            (images, objects, candidates) anchor numbers; whether each really exists; and (candidates, 2) how many
            cells each lies from the point's own.
        """
        if radius not in self._windows:
            steps = range(-radius, radius + 1)
            rows = [(*level, *at) for level in self._levels for at in itertools.product(steps, steps, range(level[3]))]
            self._windows[radius] = torch.tensor(rows, device=self._device)
        window = self._windows[radius]
        first, columns, rows_, per_cell, dx, dy, slot = window.T
        x = (points[..., :1] * (columns / self.size[0])).long().minimum(columns - 1) + dx
        y = (points[..., 1:] * (rows_ / self.size[1])).long().minimum(rows_ - 1) + dy
        on_map = (x >= 0) & (x < columns) & (y >= 0) & (y < rows_)
        anchor_ids = (first + (y * columns + x) * per_cell + slot) * on_map
        return anchor_ids, on_map & self.active[anchor_ids], window[:, 4:6]
