"""Runs a search's trials on Ray Tune, keeps its log, and picks the winner."""

import math
import os
import time
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from ray import tune
from ray.tune.schedulers import ASHAScheduler
from ray.tune.search import Searcher

from lightdet.data.dataset import Dataset
from lightdet.data.findings import count
from lightdet.jobs.cluster import Cluster
from lightdet.jobs.planning import blueprint_for
from lightdet.jobs.records import JobFolder, JobRecord
from lightdet.jobs.search.log import LOG, RUNGS, SearchLog, choose_winner, read_log
from lightdet.jobs.search.sampling import Sampler
from lightdet.jobs.search.space import own_values, spec_at
from lightdet.jobs.search.trial import run_trial
from lightdet.spec.job import JobSpec, seconds
from lightdet.training.reporting import Progress, Trial
from lightdet_edge.errors import LightdetError

TRIALS_PLANNED, TRIALS_PER_SLOT = 24, 4
MEAN_TRIAL_SHARE = 0.62
"""Of a full trial's time. Early ones have few rivals, so more than one in three go on."""
LEAST_TRIAL_SECONDS = 15
TELLING_AP = 0.03
"""Under this, a rung's scores are noise, and stop no trial."""
_FACTOR = round(1 / RUNGS[0])
_TUNE_SETTINGS = {
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000",  # The search's own log is what it resumes from.
    "RAY_AIR_NEW_OUTPUT": "0",
}


class _Asha(ASHAScheduler):
    def __init__(self, trials: list[Trial]) -> None:
        """It hears again of the `trials` that ended before a resume."""
        super().__init__("share", "score", "max", max_t=_FACTOR, grace_period=1, reduction_factor=_FACTOR)
        self._trials = trials
        for trial in filter(lambda each: each.scores, trials):
            self.on_trial_add(None, earlier := SimpleNamespace(trial_id=f"earlier-{trial.number}"))
            super().on_trial_result(None, earlier, {"share": 1, "score": trial.scores[0]})

    def on_trial_result(self, controller: Any, trial: Any, result: dict[str, Any]) -> str:
        if "rung" not in result:
            return self.CONTINUE
        share = round(_FACTOR * RUNGS[result["rung"] - 1])
        verdict = super().on_trial_result(controller, trial, result | {"share": share})
        best = max([result["score"], *(each.scores[0] for each in self._trials if each.scores)])
        # The default runs to the end, since every other trial is held against it.
        return self.CONTINUE if trial.config["number"] == 0 or best < TELLING_AP else verdict


class _Proposals(Searcher):
    def __init__(self, search: "Search") -> None:
        super().__init__("score", "max")
        self._search, self._trials = search, dict[str, Trial]()

    def suggest(self, trial_id: str) -> Any:
        if not (trial := self._search.next_trial()):
            return Searcher.FINISHED
        self._trials[trial_id] = trial
        return {"number": trial.number, "params": trial.params}

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        self._search.end_trial(self._trials[trial_id], died=error)


class _Results(tune.Callback):
    def __init__(self, search: "Search") -> None:
        self._search = search

    def on_trial_result(self, iteration: int, trials: list[Any], trial: Any, result: dict[str, Any], **_: Any) -> None:
        self._search.hear(trial.config["number"], result)


class Search:
    def __init__(self, folder: JobFolder, dataset: Dataset, cluster: Cluster, scratch: Path) -> None:
        self._folder, self._cluster, self._scratch, self._record = folder, cluster, scratch, folder.record()
        assert self._record.search
        self._search, spec = self._record.search, self._record.spec
        self._sampler, self._dataset = Sampler(spec, self._search), dataset
        self.shape = cluster.place_trial(spec, len(dataset.splits["train"]))
        """A trial's spec, but for its length and its parameters."""

    def __getstate__(self) -> dict[str, Any]:
        return {}  # Tune pickles its searcher and callbacks, for a way of resuming that is never used.

    def run(self, record: JobRecord, adopt: Callable[..., object]) -> None:
        """`adopt` gets the winner's `spec` and `blueprint`."""
        self._record, spec = record, record.spec
        self._end = record.launched + seconds(spec.time) * (1 - self._search.final_share) if spec.time else math.inf
        self._log = log = read_log(self._folder) or self._plan()
        self._again = [trial for trial in log.trials if trial.status == "running"]
        for trial in self._again:
            trial.scores, trial.ap = [], None
        self.shape = JobSpec.model_validate(self.shape.model_dump() | log.length)
        length = self.shape.time or count(self.shape.epochs or 1, "epoch")
        self._folder.note(f"Searching {', '.join(self._search.space)}: {log.slots} at a time, for up to {length} each.")
        self._tune()
        for trial in log.trials:
            self.end_trial(trial, died=False)
        if not (winner := choose_winner(log.trials)):
            raise LightdetError(f"No trial could be trained. The last: {log.trials[-1].error}")
        if winner.number:  # Its learning rate was chosen for the trials' batches.
            spec = spec_at(spec, {"train.batch_size": self.shape.train.batch_size} | winner.params)
        adopt(spec=spec, blueprint=blueprint_for(spec, self._dataset))
        log.winner = winner.number
        self._save()
        self._folder.clear("trials/")
        self._folder.note(
            f"Trial {winner.number} wins."
            if winner.number
            else "No trial clearly beat the default recipe, so it stays."
        )

    def _plan(self) -> SearchLog:
        # No more trials at once than fit whole, so that none can hold resources while it waits for more.
        slots = max(1, self._cluster.room_for(self.shape) // (self.shape.workers or 1))
        planned = self._search.trials or max(TRIALS_PLANNED, TRIALS_PER_SLOT * slots)
        slots = min(slots, planned)
        if not self._record.spec.time:
            return SearchLog(slots=slots, length={"epochs": math.ceil((self.shape.epochs or 1) / 3), "time": None})
        left = self._end - time.time()
        each = max(LEAST_TRIAL_SECONDS, min(left, left * slots / planned / MEAN_TRIAL_SHARE))
        return SearchLog(slots=slots, length={"epochs": None, "time": f"{min(each, max(left, 1)):.0f}s"})

    def _tune(self) -> None:
        os.environ |= _TUNE_SETTINGS
        cluster, shape = self._cluster, self.shape
        # A trial with several workers only starts them, and must leave them every core.
        needs = cluster.needs(shape) if shape.workers == 1 else {"memory": 1 << 20}
        terms = {"job": self._folder.job, "shape": shape, "cluster": cluster, "scratch": self._scratch}

        def trial(config: dict[str, Any]) -> None:
            run_trial(config, **terms)  # type: ignore[arg-type]

        tune.Tuner(
            tune.with_resources(trial, tune.PlacementGroupFactory([needs])),
            tune_config=tune.TuneConfig(
                search_alg=_Proposals(self),
                scheduler=_Asha(self._log.trials),
                num_samples=-1,
                max_concurrent_trials=self._log.slots,
                reuse_actors=True,
                trial_dirname_creator=lambda each: each.trial_id,
            ),
            run_config=tune.RunConfig("search", str(self._scratch), verbose=0, callbacks=[_Results(self)]),
        ).fit()

    def next_trial(self) -> Trial | None:
        trials, search = self._log.trials, self._search
        if self._again:
            return self._again.pop(0)
        first_rung = RUNGS[0] * seconds(self.shape.time or "")
        most = search.trials or (math.inf if self.shape.time else TRIALS_PLANNED)
        # Trials over a limit cost no training, so a few more are allowed for.
        tried = max(len(trials) // 4, sum(trial.status != "rejected" for trial in trials))
        if trials and (tried >= most or time.time() + first_rung > self._end):
            return None
        own = own_values(self._record.spec, search, self._record.blueprint.card.layout.size)
        if (params := self._sampler.propose(trials) if trials else own) is None:
            return None
        trials.append(Trial(number=len(trials), params=params))
        self._save()
        return trials[-1]

    def hear(self, number: int, result: dict[str, Any]) -> None:
        trial = self._log.trials[number]
        for name in result.keys() & (Trial.model_fields.keys() - {"number", "params"}):
            setattr(trial, name, result[name])
        if "rung" in result:
            trial.scores[result["rung"] - 1 :] = [result["score"]]

    def end_trial(self, trial: Trial, *, died: bool) -> None:
        if trial.status == "running":
            trial.status = "completed" if len(trial.scores) == len(RUNGS) else "stopped"
            if died or not trial.scores:
                trial.status, trial.error = "failed", "Its process died, most often for a lack of memory."
        if trial.ended is None:
            trial.ended = time.time() - self._record.launched
            self._folder.trial(trial.number).clear("")
            self._save()

    def _save(self) -> None:
        log, spec = self._log, self._record.spec
        log.seconds = time.time() - self._record.launched
        self._folder.put(LOG, log)
        if spec.time:
            share = log.seconds / (self._end - self._record.launched)
        else:
            share = sum(trial.status != "running" for trial in log.trials) / (self._search.trials or TRIALS_PLANNED)
        self._folder.put("progress.json", Progress(activity="Searching", fraction=min(1, share)))
