"""The training loop."""

import copy
import itertools
import math
import threading
import time
from collections import Counter
from collections.abc import Iterator

import torch
from torch import Tensor

from lightdet.data.cache import FittedImages
from lightdet.evaluation.metrics import Metrics
from lightdet.models.network import Network
from lightdet.spec.job import JobSpec
from lightdet.training.batches import Batches, Request
from lightdet.training.checkpoints import Checkpoints, LoopState
from lightdet.training.group import Group
from lightdet.training.learner import Learner
from lightdet.training.plan import VALIDATION_SHARE, epochs_between_validations
from lightdet.training.reporting import EpochRecord, Monitor, Outcome, Progress
from lightdet.training.schedule import PLATEAU_PATIENCE, Budget, Clock, holds_backbone, learning_rate
from lightdet.training.validation import validate
from lightdet_edge.detections import Detections
from lightdet_edge.errors import LightdetError

CHECKPOINT_SHARE = 0.01
"""Of a time budget."""
MANY_UNMATCHED = 0.01
_READ_EVERY = {"cpu": 5, "cuda": 25}
"""Steps between looks at the loss, since each look waits for the device."""


class Paused(Exception):
    """Training has stopped at a checkpoint, as it was asked to."""


class Loop:
    """Trains on every worker of `group`. The leader alone keeps the clock, reports and saves."""

    def __init__(
        self,
        spec: JobSpec,
        learner: Learner,
        images: dict[str, FittedImages],
        group: Group,
        checkpoints: Checkpoints,
        monitor: Monitor,
        budget: Budget,
    ) -> None:
        self._spec, self._learner, self._group, self._budget = spec, learner, group, budget
        self._checkpoints, self._monitor = checkpoints, monitor if group.leads else Monitor()
        self._batches, self._val = Batches(images["train"], spec, group), images["val"]
        self._images = len(images["train"].split)
        self._total_steps = spec.epochs and spec.epochs * self._batches.steps_per_epoch
        self._state = checkpoints.state() or LoopState()
        self._best_weights: dict[str, Tensor] = {}
        self._best_found: list[Detections] = []
        if self._state.file:
            tensors = checkpoints.tensors(self._state)
            learner.load_state_dict(tensors)
            self._best_weights = tensors["best"]
        self._clock = Clock(budget, self._total_steps, self._state.step, self._state.fraction)
        self.pause = threading.Event()
        """Set it on the leader, and `run` saves and raises `Paused`."""
        self._unread: list[dict[str, Tensor]] = []
        self._sums: Counter[str] = Counter()
        self._lr = self._unmatched = 0.0
        self._epoch_began = self._saved_at = self._validated_at = time.time()

    def run(self) -> Outcome | None:
        """Train to the end. The leader gets the outcome."""
        state, train = self._state, self._spec.train
        first_step_at = None
        stream = self._batches.stream(self._requests(), self._group.device)
        while not self._is_over:
            began = time.time()
            self._lr = learning_rate(train, state.step, state.fraction, state.plateaus)
            self._learner.hold_backbone(holds_backbone(self._spec, state.step, state.fraction))
            self._unread.append(self._learner.backward(next(stream)))
            self._learner.update(self._lr, state.step)
            state.step += 1
            state.step_seconds += time.time() - began
            first_step_at = first_step_at or time.time()

            fraction = self._clock.fraction(state.step, len(self._val.split) / self._batches.per_step / 2)
            overdue = time.time() - self._saved_at > train.checkpoint_minutes * 60 * 0.9
            state.fraction, is_due, pauses = self._group.agree(
                max(state.fraction, fraction), overdue, self.pause.is_set()
            )
            must_save = is_due or pauses
            ends_epoch = state.step % self._batches.steps_per_epoch == 0 and not self._budget.pause_at
            ends_epoch |= self._is_over
            if ends_epoch or must_save or state.step % _READ_EVERY[self._group.device.type] == 0:
                self._read_losses()
            if ends_epoch or must_save:
                self._learner.pool_statistics()
                if not self._learner.is_finite():
                    raise self._divergence("The weights")
                if ends_epoch:
                    self._end_epoch()
                if must_save or self._is_worth_saving():
                    self._save()
            if pauses and not self._is_over:
                raise Paused
        self._checkpoints.wait()
        return self._outcome(first_step_at or time.time()) if self._group.leads else None

    @property
    def _is_over(self) -> bool:
        return self._state.fraction >= (self._budget.pause_at or 1)

    def best(self) -> Network:
        """The best epoch's network, on every worker."""
        self._learner.average.load_state_dict(self._best_weights)
        return self._learner.average

    def best_detections(self) -> list[Detections]:
        """On val, for the leader. All workers must call it: those from before a resume have to be made again."""
        if self._group.agree(not self._best_found)[0]:
            self._best_found = (validate(self.best(), self._val, self._group) or (None, []))[1]
        return self._best_found

    def _requests(self) -> Iterator[Request]:
        for step in itertools.count(self._state.step):
            # By step where that is known: a loader runs ahead, and an `epochs` run must repeat exactly.
            fraction = step / self._total_steps if self._total_steps else self._state.fraction
            yield step, fraction >= 1 - self._spec.augment.calm

    def _read_losses(self) -> None:
        names, steps = list(self._unread[0]), len(self._unread)
        table = torch.stack([torch.stack([row[name].float() for name in names]) for row in self._unread])
        sums = dict(zip(names, (self._group.sum(table.sum(0)) / self._group.size).tolist(), strict=True))
        self._unread.clear()
        if broken := [name for name, value in sums.items() if not math.isfinite(value)]:
            raise self._divergence(f"The {' and '.join(broken)} loss")
        self._sums.update(sums | {"steps": steps})
        state = self._state
        left, loss = self._clock.seconds_left(state.fraction), sum(self._mean_losses().values())
        self._monitor.progress(Progress(fraction=state.fraction, epoch=state.epoch + 1, loss=loss, seconds_left=left))

    def _mean_losses(self) -> dict[str, float]:
        counts = ("steps", "objects", "unmatched")
        return {name: total / self._sums["steps"] for name, total in self._sums.items() if name not in counts}

    def _divergence(self, what: str) -> LightdetError:
        self._checkpoints.wait()
        saved = self._checkpoints.state()
        kept = f"The checkpoint of epoch {saved.epoch} is kept." if saved else "No checkpoint had been saved."
        return LightdetError(
            f"{what} became non-finite (NaN or infinite) by step {self._state.step}, in epoch {self._state.epoch + 1}, "
            f"at a learning rate of {self._lr:.3g}. Lower train.lr, or lengthen train.warmup_steps. {kept}"
        )

    def _end_epoch(self) -> None:
        state, seconds = self._state, time.time() - self._epoch_began
        state.epoch += 1
        self._unmatched = self._sums["unmatched"] / max(self._sums["objects"], 1e-9)
        metrics = self._validate() if self._group.agree(self._should_validate())[0] else None
        record = EpochRecord(
            epoch=state.epoch,
            losses=self._mean_losses(),
            lr=self._lr,
            images_per_second=self._sums["steps"] * self._batches.per_step / seconds,
            unmatched=self._unmatched,
            seconds=time.time() - self._budget.launched,
            metrics=metrics,
        )
        self._monitor.epoch(record)
        self._sums.clear()
        self._epoch_began = time.time()

    def _should_validate(self) -> bool:
        every, cost = self._spec.train.validate_every, self._clock.validation_seconds
        if self._is_over:
            return True
        if self._budget.deadline is None:
            return self._state.epoch % epochs_between_validations(self._spec, self._images, len(self._val.split)) == 0
        if cost is None:
            return self._state.epoch % (every or 1) == 0
        if self._clock.seconds_left(self._state.fraction) < 3 * cost:  # The last one is about to come.
            return False
        return self._state.epoch % every == 0 if every else time.time() - self._validated_at > cost / VALIDATION_SHARE

    def _validate(self) -> Metrics | None:
        state, began = self._state, time.time()
        metrics, found = validate(self._learner.average, self._val, self._group) or (None, [])
        if metrics and (state.best is None or metrics.fitness > state.best.fitness):
            state.stalled, state.improved_epoch = -1, state.epoch
        if metrics and (state.best is None or metrics.fitness >= state.best.fitness):  # Of equals, the later.
            state.best, state.best_epoch = metrics, state.epoch
        if self._group.agree(state.best_epoch == state.epoch)[0]:
            self._best_weights, self._best_found = copy.deepcopy(self._learner.average.state_dict()), found
        state.stalled += 1
        if state.stalled > PLATEAU_PATIENCE:
            state.stalled, state.plateaus = 0, state.plateaus + 1
        out_of_patience = state.epoch - state.improved_epoch >= (self._spec.train.patience or math.inf)
        plateaus, state.fraction = self._group.agree(state.plateaus, 1 if out_of_patience else state.fraction)
        state.plateaus = int(plateaus)
        if out_of_patience:
            self._monitor.note(f"Stopping early: AP has not improved since epoch {state.improved_epoch}.")
        self._validated_at = time.time()
        self._clock.validation_seconds = self._validated_at - began
        state.validation_seconds += self._clock.validation_seconds
        return metrics

    def _is_worth_saving(self) -> bool:
        """Against the clock, and on a GPU, short epochs are not all saved."""
        is_cheap = self._clock.checkpoint_seconds < CHECKPOINT_SHARE * (time.time() - self._saved_at)
        return is_cheap or self._is_over or (self._budget.deadline is None and self._group.device.type == "cpu")

    def _save(self) -> None:
        self._saved_at = time.time()
        if self._group.leads and not (self._budget.pause_at and self._state.fraction >= 1):
            self._state.seconds = self._saved_at - self._budget.launched
            self._checkpoints.save(self._state, self._learner.state_dict() | {"best": self._best_weights})
            self._clock.checkpoint_seconds = time.time() - self._saved_at

    def _outcome(self, first_step_at: float) -> Outcome:
        state = self._state
        assert state.best, "The last epoch is always validated."
        if self._unmatched > MANY_UNMATCHED:
            self._monitor.note(
                f"{self._unmatched:.1%} of the objects had no anchor in the last epoch, mostly for sharing a cell "
                "and an anchor with another. A larger size or a finer stride would separate them."
            )
        return Outcome(
            metrics=state.best,
            best_epoch=state.best_epoch,
            epochs=state.epoch,
            steps=state.step,
            first_step_seconds=first_step_at - self._budget.launched,
            busy_seconds=state.step_seconds + state.validation_seconds,
            step_seconds=state.step_seconds,
        )
