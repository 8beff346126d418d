"""The learning rate, and the clock that says how far training has come."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass

from lightdet.spec.job import JobSpec, TrainSpec

FINAL_SHARE = 0.02
LINEAR_HOLD = 0.4
PLATEAU_FACTOR = 0.1
PLATEAU_PATIENCE = 5
MOST_HELD_STEPS = 2000

_SHAPES: dict[str, Callable[[float], float]] = {
    "linear": lambda fraction: min(1.0, (1 - fraction) / (1 - LINEAR_HOLD)),
    "cosine": lambda fraction: (1 + math.cos(math.pi * fraction)) / 2,
    "constant": lambda fraction: 1.0,
    "plateau": lambda fraction: 1.0,
}


def learning_rate(spec: TrainSpec, step: int, fraction: float, plateaus: int) -> float:
    """`fraction` is the share of training done, and `plateaus` how often AP has stalled."""
    share = FINAL_SHARE + (1 - FINAL_SHARE) * _SHAPES[spec.schedule](fraction)
    if spec.schedule == "plateau":
        share *= PLATEAU_FACTOR**plateaus
    return spec.lr * share * min(1.0, (step + 1) / (spec.warmup_steps + 1))


def holds_backbone(spec: JobSpec, step: int, fraction: float) -> bool:
    """A new head's first gradients would only spoil learnt features, and steps without the backbone's are cheaper."""
    return spec.is_pretrained and fraction < spec.train.backbone_hold and step < MOST_HELD_STEPS


@dataclass(frozen=True)
class Budget:
    """Times on the wall clock, in seconds."""

    launched: float
    """When the command began; for a resumed job, as if it had never stopped."""
    deadline: float | None = None
    """When training, with its last validation and checkpoint, must be over."""
    pause_at: float | None = None
    """For a trial: the share of training at which to stop for now. It is validated and saved only there."""


class Clock:
    """Measures progress in steps or, under a deadline, in time."""

    def __init__(self, budget: Budget, total_steps: int | None, first_step: int, fraction: float) -> None:
        self._deadline, self._total_steps = budget.deadline, total_steps
        self._began, self._first_step, self._first_fraction = time.time(), first_step, fraction
        self.validation_seconds: float | None = None
        self.checkpoint_seconds = self._spent = 0.0
        self._quickest = math.inf

    def fraction(self, step: int, steps_to_validate: float) -> float:
        """The share done after `step` steps. `steps_to_validate` guesses a validation's cost until one is timed."""
        if self._deadline is None:
            return step / (self._total_steps or 1)
        spent = time.time() - self._began
        per_step = spent / (step - self._first_step)
        # The first steps are slow for reasons that will not recur.
        self._quickest, self._spent = min(self._quickest, spent - self._spent), spent
        validation = self.validation_seconds or steps_to_validate * self._quickest
        available = self._deadline - self._began - 1.25 * (validation + 2 * self.checkpoint_seconds + per_step)
        return min(1.0, self._first_fraction + (1 - self._first_fraction) * spent / max(available, 1e-3))

    def seconds_left(self, fraction: float) -> float:
        if self._deadline is not None:
            return max(0.0, self._deadline - time.time())
        return (time.time() - self._began) * (1 - fraction) / max(fraction - self._first_fraction, 1e-9)
