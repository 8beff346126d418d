"""The workers of one job, and the few things that they do together."""

import ctypes
import platform
from collections.abc import Sequence
from typing import Any

import cv2
import torch
import torch.distributed as dist
from torch import Tensor


class Group:
    """Wraps torch's default process group, or a lone process if there is none."""

    def __init__(self, device: torch.device) -> None:
        self.device = device
        self.rank, self.size = (dist.get_rank(), dist.get_world_size()) if dist.is_initialized() else (0, 1)
        # Decisions travel between hosts, so that they never make a GPU wait.
        self._hosts: Any = dist.new_group(backend="gloo") if self.size > 1 and device.type != "cpu" else None

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def sum(self, tensor: Tensor) -> Tensor:
        total = tensor.detach().clone()
        if self.size > 1:
            dist.all_reduce(total)
        return total

    def average(self, tensors: Sequence[Tensor]) -> None:
        """Replace each tensor by its mean over the workers."""
        if self.size > 1 and tensors:
            means = self.sum(torch.cat([tensor.flatten() for tensor in tensors])) / self.size
            for tensor, mean in zip(tensors, means.split([tensor.numel() for tensor in tensors]), strict=True):
                tensor.copy_(mean.view_as(tensor))

    def agree(self, *values: float) -> list[float]:
        """The leader's values, on every worker."""
        message = torch.tensor(values, dtype=torch.float64)
        if self.size > 1:
            dist.broadcast(message, 0, self._hosts)
        return message.tolist()

    def gather(self, value: Any) -> list[Any]:
        """Every worker's value, in order of rank. Only the leader gets them."""
        values = [value] * self.size
        if self.size > 1:
            dist.gather_object(value, values if self.leads else None, 0, self._hosts)
        return values


def tune_process(threads: int) -> None:
    torch.set_num_threads(threads)
    cv2.setNumThreads(0)
    if platform.libc_ver()[0] == "glibc":
        # By default glibc returns large tensors to the kernel, and each step faults their pages in again.
        mmap_threshold, trim_threshold, top_pad = -3, -1, -2
        for option, value in ((mmap_threshold, 1 << 30), (trim_threshold, 2**31 - 1), (top_pad, 64 << 20)):
            ctypes.CDLL(None).mallopt(option, value)
