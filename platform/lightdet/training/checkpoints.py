"""Checkpoints in the store: an immutable file, then one pointer."""

import io
import uuid
from functools import partial
from typing import Any

from lightdet.evaluation.metrics import Metrics
from lightdet.store import Store
from lightdet.training.outbox import Outbox
from lightdet_edge.stored import Stored


class LoopState(Stored):
    """Where a run stands. It is also the pointer to the file with its tensors."""

    step: int = 0
    epoch: int = 0
    """Epochs ended."""
    fraction: float = 0.0
    seconds: float = 0.0
    step_seconds: float = 0.0
    validation_seconds: float = 0.0
    best: Metrics | None = None
    best_epoch: int = 0
    improved_epoch: int = 0
    stalled: int = 0
    """Validations since AP last improved or the learning rate was cut."""
    plateaus: int = 0
    file: str = ""


class Checkpoints:
    def __init__(self, store: Store, folder: str, outbox: Outbox) -> None:
        self._store, self._folder, self._outbox = store, folder, outbox

    def state(self) -> LoopState | None:
        return self._store.read(f"{self._folder}/checkpoint.json", LoopState)

    def tensors(self, state: LoopState) -> dict[str, Any]:
        import torch

        return torch.load(io.BytesIO(self._store.get(f"{self._folder}/{state.file}")), "cpu", weights_only=True)

    def save(self, state: LoopState, tensors: dict[str, Any]) -> None:
        """Return once the tensors are copied; the store is written while training goes on."""
        import torch

        torch.save(tensors, stream := io.BytesIO())
        pointer = state.model_copy(update={"file": f"checkpoints/{state.step}-{uuid.uuid4().hex[:8]}.pt"})
        self._outbox.post("checkpoint", partial(self._write, pointer, stream.getvalue()))

    def _write(self, pointer: LoopState, content: bytes) -> None:
        self._store.put(f"{self._folder}/{pointer.file}", content)
        self._store.put(f"{self._folder}/checkpoint.json", pointer.to_bytes())
        for name in self._store.children(f"{self._folder}/checkpoints"):
            if f"checkpoints/{name}" != pointer.file:
                self._store.delete(f"{self._folder}/checkpoints/{name}")

    def wait(self) -> None:
        self._outbox.flush()
