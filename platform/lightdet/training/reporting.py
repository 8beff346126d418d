"""What the loop reports, and the listener that it reports to. No torch here, so a client can read them."""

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


class Monitor:
    """Hears what a command is doing. This one ignores it all: override what you need."""

    def note(self, message: str) -> None:
        pass

    def progress(self, progress: Progress) -> None:
        pass

    def epoch(self, record: EpochRecord) -> None:
        pass

    def counted(self, activity: str, done: int, total: int) -> None:
        self.progress(Progress(activity=activity, fraction=done / total))
