"""How a step's batches travel from a loader's process to the GPU."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Self

import torch
from torch import Tensor

from lightdet.models.targets import Targets

Batch = tuple[Tensor, Targets]

_ALIGNMENT = 256


class Parcel:
    """All of a step's tensors in one buffer, since each one that crosses between processes costs half a millisecond."""

    def __init__(self, passes: Sequence[Batch]) -> None:
        self._places: list[list[tuple[slice, torch.dtype, torch.Size]]] = []
        end = 0
        for images, targets in passes:
            self._places.append([])
            for part in (images, *targets):
                self._places[-1].append((slice(end, end + part.nbytes), part.dtype, part.shape))
                end += part.nbytes + -part.nbytes % _ALIGNMENT
        self.buffer = torch.empty(end, dtype=torch.uint8)
        for (images, targets), (room, rooms) in zip(passes, self.opened(self.buffer), strict=True):
            torch._foreach_copy_([room, *rooms], [images, *targets])

    def pin_memory(self) -> Self:
        """torch's loader calls it."""
        self.buffer = self.buffer.pin_memory()
        return self

    def opened(self, buffer: Tensor) -> list[Batch]:
        """The batches, as views of the buffer or of a copy of it."""
        views = ([buffer[span].view(dtype).view(shape) for span, dtype, shape in places] for places in self._places)
        return [(images, Targets._make(columns)) for images, *columns in views]


def copied_ahead(parcels: Iterable[Parcel], device: torch.device) -> Iterator[list[Batch]]:
    """On a stream of their own, while the GPU is still at the step before."""
    copying, computing = torch.cuda.Stream(device), torch.cuda.current_stream(device)
    for parcel in parcels:
        with torch.cuda.stream(copying):
            buffer = parcel.buffer.to(device, non_blocking=True)
        computing.wait_stream(copying)
        buffer.record_stream(computing)
        yield parcel.opened(buffer)
