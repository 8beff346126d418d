"""Training batches. Each sample depends only on the seed and its place in the epoch, not on who makes it."""

import math
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache, partial
from itertools import chain
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from lightdet.data.augment import Augmenter
from lightdet.data.cache import FittedImages
from lightdet.data.objects import Objects
from lightdet.models.targets import Targets
from lightdet.spec.job import JobSpec
from lightdet.training.group import Group
from lightdet.training.parcels import Batch, Parcel, copied_ahead
from lightdet_edge.card import Size

Request = tuple[int, bool]
"""An optimiser step's number, and whether it is in the calm end of training."""

_PAD_MULTIPLE = 8
_MOST_LOADERS = 16
_LEAST_CALM_PASS = 8


@lru_cache(2)
def _order(seed: int, epoch: int, images: int) -> NDArray[np.int64]:
    return np.random.default_rng([seed, epoch]).permutation(images)


class Batches(Dataset[list[Batch]]):
    """This worker's share of each step's passes. An epoch's last step wraps round, so all batches are full."""

    def __init__(self, images: FittedImages, spec: JobSpec, group: Group) -> None:
        assert spec.train.batch_size
        self._augmenter = Augmenter(images, spec)
        self._spec, self._images, self._size = spec, len(images.split), self._augmenter.size
        self.per_step = spec.train.batch_size * spec.train.accumulate
        # A compiled step needs one shape, with room for the fullest sample that there can be.
        fullest = int(np.diff(images.split.object_starts).max()) * (4 if spec.augment.mosaic else 1)
        self._least_rows = fullest if spec.train.compile else 1
        self._has_few_shapes = group.device.type == "cuda"  # Each one is a CUDA graph.
        self.steps_per_epoch = -(-self._images // self.per_step)
        # Shares may be unequal, so that an elastic job keeps its batches with any number of workers.
        self._places = np.array_split(np.arange(self.per_step).reshape(spec.train.accumulate, -1), group.size, 1)[
            group.rank
        ]
        # Whole images go in smaller passes, or a job that fits in memory could run out of it at its very end.
        self._whole, share = images.layout.size, spec.train.batch_size // group.size
        growth = math.ceil(math.prod(self._whole) / math.prod(self._size))
        self._calm_parts = max(1, min(growth, share // _LEAST_CALM_PASS))

    def __getitem__(self, request: Request) -> list[Batch]:
        step, calm = request
        epoch, step_in_epoch = divmod(step, self.steps_per_epoch)
        seed, size = self._spec.seed, self._whole if calm else self._size_at(step)
        order, passes = _order(seed, epoch, self._images), []
        parts = np.array_split(self._places + step_in_epoch * self.per_step, self._calm_parts if calm else 1, 1)
        for places in chain.from_iterable(part.tolist() for part in parts):
            samples = [
                self._augmenter.sample(
                    order[place % len(order)], size, np.random.default_rng([seed, epoch, place, 1]), calm=calm
                )
                for place in places
            ]
            pixels, objects = zip(*samples, strict=True)
            targets = pad_targets(objects, self._least_rows, doubling=self._has_few_shapes)
            passes.append((torch.from_numpy(np.stack(pixels)), targets))
        return passes

    def _size_at(self, step: int) -> Size:
        if not (spread := self._spec.augment.multi_scale):
            return self._size
        factor = np.random.default_rng([self._spec.seed, step, 0, 2]).uniform(1 - spread, 1 + spread)
        width, height = (max(64, round(side * factor / 32) * 32) for side in self._size)
        return width, height

    def stream(self, requests: Iterable[Request], device: torch.device) -> Iterator[list[Batch]]:
        """Batches on the device. A GPU's are made ahead, by other processes; a CPU has no cores to spare for that."""
        if device.type == "cuda":
            return copied_ahead(self.parcels(requests), device)
        return iter(DataLoader(self, batch_size=None, sampler=requests))

    def parcels(self, requests: Iterable[Request]) -> Iterable[Any]:
        """A `Parcel` for each request, from the loaders' processes."""
        return DataLoader(
            self,
            batch_size=None,
            sampler=requests,
            num_workers=min(_MOST_LOADERS, max(1, (self._spec.train.threads or 1) - 1)),
            collate_fn=Parcel,
            pin_memory=torch.cuda.is_available(),
            # Python's default would pickle the mapped images, and import torch again, for each loader.
            multiprocessing_context="fork",
        )


def pad_targets(objects: Sequence[Objects], least_rows: int = 1, *, doubling: bool = False) -> Targets:
    """To a multiple of eight rows or, with `doubling`, to eight times a power of two."""
    padded = partial(_padded, least_rows=least_rows, doubling=doubling)
    real, regions = [each.take(~each.ignored) for each in objects], [each.take(each.ignored) for each in objects]
    return Targets(
        boxes=padded([each.boxes for each in real]),
        class_ids=padded([each.class_ids for each in real]).long(),
        valid=padded([~each.ignored for each in real]),
        outlines=padded([each.outlines for each in real]),
        outlined=padded([each.outlined for each in real]),
        regions=padded([each.boxes for each in regions]),
        region_class_ids=padded([each.class_ids for each in regions]).long(),
    )


def _padded(arrays: Sequence[np.ndarray], least_rows: int, doubling: bool) -> Tensor:
    lots = -(-max(least_rows, *map(len, arrays)) // _PAD_MULTIPLE)
    length = (1 << (lots - 1).bit_length() if doubling else lots) * _PAD_MULTIPLE
    table = np.zeros((len(arrays), length, *arrays[0].shape[1:]), arrays[0].dtype)
    for row, array in zip(table, arrays, strict=True):
        row[: len(array)] = array
    return torch.from_numpy(table)
