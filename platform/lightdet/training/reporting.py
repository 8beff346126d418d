"""What the loop reports, and the listener that it reports to. No torch here, so a client can read them."""

from collections.abc import Sequence
from typing import Any, Literal

from pydantic import BaseModel

from lightdet.evaluation.metrics import Metrics
from lightdet_edge.stored import Stored


class Progress(Stored):
    activity: str = "Training"
    fraction: float = 0.0
    epoch: int = 0
    loss: float | None = None
    seconds_left: float | None = None


class EpochRecord(Stored):
    epoch: int
    losses: dict[str, float]
    lr: float
    images_per_second: float
    unmatched: float
    """The share of objects that had no anchor to learn them."""
    seconds: float
    """Since the command was launched."""
    metrics: Metrics | None = None


class Outcome(Stored):
    metrics: Metrics
    best_epoch: int
    epochs: int
    steps: int
    first_step_seconds: float
    """From launch."""
    busy_seconds: float = 0.0
    """In training steps and validation."""
    step_seconds: float = 0.0
    """In training steps alone, with their loading."""
    score: float | None = None
    """The model's default threshold."""
    test: Metrics | None = None
    """Of a search's winner."""


class Trial(BaseModel):
    number: int
    params: dict[str, Any]
    status: Literal["running", "completed", "stopped", "rejected", "failed"] = "running"
    """`stopped` early by ASHA; `rejected` for being over a limit."""
    ap: float | None = None
    """On val, at the last rung that it reached."""
    scores: list[float] = []
    """At each rung: the AP, or with polygons the mean of it and the mask AP."""
    steps: int = 0
    seconds: float = 0.0
    """In training steps and validation."""
    ended: float | None = None
    """Seconds into the search."""
    latency_ms: float | None = None
    size_mb: float | None = None
    error: str | None = None

    @property
    def standing(self) -> tuple[int, list[float]]:
        """Sorts those that ran further above the rest."""
        return len(self.scores), self.scores[-1:]


class Monitor:
    """Hears what a command is doing. This one ignores it all: override what you need."""

    def note(self, message: str) -> None:
        pass

    def progress(self, progress: Progress) -> None:
        pass

    def epoch(self, record: EpochRecord) -> None:
        pass

    def trials(self, trials: Sequence[Trial]) -> None:
        """A search's trials so far."""

    def counted(self, activity: str, done: int, total: int) -> None:
        self.progress(Progress(activity=activity, fraction=done / total))
