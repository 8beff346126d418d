"""A loss and its gradients replayed as CUDA graphs: a small model's kernels take longer to launch than to run.

torch's `make_graphed_callables` records in a mode that the loader's pinning thread breaks.
"""

from collections import Counter
from collections.abc import Mapping
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from lightdet.models.targets import Targets

Measured = tuple[dict[str, Tensor], dict[str, Tensor]]
"""Loss terms, and counts that have no gradient. All are scalars."""

PLAIN_CALLS = 3
"""For each shape of images. They build the grid, load kernels and compile, which cannot be recorded."""


class _Recording:
    """One graph forwards and one backwards, for inputs of one shape."""

    def __init__(
        self, loss: nn.Module, weights: Mapping[str, Tensor], inputs: list[Tensor], sibling: "_Recording | None"
    ) -> None:
        # New leaves on the same memory. DDP ties the real ones to a stream that a recording may not wait for.
        leaves: dict[str, Tensor] = {name: nn.Parameter(weight.detach()) for name, weight in weights.items()}
        images, *columns = self.inputs = [tensor.clone() for tensor in inputs]
        self.forwards, self.backwards = torch.cuda.CUDAGraph(), torch.cuda.CUDAGraph()
        # Recordings run one at a time, so they share their memory.
        self._pool: Any = sibling._pool if sibling else torch.cuda.graph_pool_handle()
        self.gradients: list[Tensor] = sibling.gradients if sibling else list(map(torch.empty_like, leaves.values()))
        recording = partial(torch.cuda.graph, pool=self._pool, capture_error_mode="thread_local")
        with recording(self.forwards):
            terms, self.counts = torch.func.functional_call(loss, leaves, (images, Targets._make(columns)))
            stacked = torch.stack(list(terms.values()))
        self.names, self.terms, self.upstream = list(terms), stacked.detach(), torch.empty_like(stacked)
        with recording(self.backwards), torch.autocast("cuda", enabled=False):
            torch._foreach_copy_(self.gradients, torch.autograd.grad(stacked, list(leaves.values()), self.upstream))


class _Replay(torch.autograd.Function):
    """To autograd, and so to DDP, a recording is one operation on all the weights."""

    @staticmethod
    def forward(context: Any, recording: _Recording, *weights: Tensor) -> Tensor:
        context.recording = recording
        recording.forwards.replay()
        return recording.terms.clone()

    @staticmethod
    def backward(context: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        context.recording.upstream.copy_(upstream)
        context.recording.backwards.replay()
        # Copies, since autograd keeps what it is given and the next pass would write over it.
        return None, *torch._foreach_mul(context.recording.gradients, 1)


class Replayed:
    """Stands in for a module that turns images and targets into `Measured`. Follow each call with its backward pass."""

    def __init__(self, loss: nn.Module) -> None:
        self._loss, self._weights = loss, dict(loss.named_parameters())
        self._calls: Counter[tuple[torch.Size, int]] = Counter()
        self._recordings: dict[tuple[torch.Size, ...], _Recording] = {}
        self._learning = 0

    def __call__(self, images: Tensor, targets: Targets) -> Measured:
        weights = {name: weight for name, weight in self._weights.items() if weight.requires_grad}
        self._calls[images.shape, len(weights)] += 1
        is_plain = self._calls[images.shape, len(weights)] <= PLAIN_CALLS
        if is_plain or len(weights) != self._learning:  # A plain call cannot use the memory that recordings hold.
            self._recordings, self._learning = {}, len(weights)
        if is_plain:
            return self._loss(images, targets)

        inputs = [images, *targets]
        if (shapes := tuple(tensor.shape for tensor in inputs)) not in self._recordings:
            sibling = next(iter(self._recordings.values()), None)
            self._recordings[shapes] = _Recording(self._loss, weights, inputs, sibling)
        recording = self._recordings[shapes]
        torch._foreach_copy_(recording.inputs, inputs)
        terms = dict(zip(recording.names, _Replay.apply(recording, *weights.values()), strict=True))
        return terms, {name: count.clone() for name, count in recording.counts.items()}
