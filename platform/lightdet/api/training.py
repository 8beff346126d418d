"""Training and searching."""

import time as clock
from datetime import timedelta
from pathlib import Path
from typing import Any, Literal, TypedDict, Unpack, overload

from pydantic import BaseModel

from lightdet.api.arguments import Data, job_settings
from lightdet.api.jobs import JobSummary, summary_of
from lightdet.evaluation.metrics import Metrics
from lightdet.jobs.launching import check_services, create_job, reopen_job, run_job
from lightdet.jobs.planning import load_spec, plan_job, plan_search
from lightdet.jobs.records import BaseRecord, JobFolder
from lightdet.jobs.search.log import frontier, read_log
from lightdet.jobs.search.space import check_space, search_spec
from lightdet.jobs.search.tracking import RESULTS, WINNER_FILE
from lightdet.spec.base import Settings
from lightdet.spec.documents import FilePath
from lightdet.spec.settings import home
from lightdet.store import open_store
from lightdet.training.reporting import Monitor, Trial
from lightdet_edge.errors import InputError, suggestion
from lightdet_edge.files import write_atomically

DEFAULT_SEARCH_TIME = "30m"


class JobArguments(TypedDict, total=False):
    """They override `settings`, which override the job file."""

    data: Data | None
    name: str | None
    preset: str | None
    epochs: int | None
    time: str | timedelta | None
    size: int | str | tuple[int, int] | None
    workers: int | None
    seed: int | None
    init: str | None
    settings: Settings
    monitor: Monitor | None
    launched: float | None
    """When the `time` budget began, on the wall clock; by default now."""


class Trained(BaseModel):
    job: str
    model: str
    metrics: Metrics
    """Of the best epoch, on val."""
    best_epoch: int
    epochs: int
    steps: int
    first_step_seconds: float
    busy_seconds: float
    """In training steps and validation."""
    step_seconds: float
    run_id: str


class Tuned(Trained):
    """The winner, trained in full, and the trials that it was chosen from."""

    trials: list[Trial]
    winner: int
    """0 is the default recipe."""
    test: Metrics | None
    frontier: list[int]
    """With a limit, the trials that no faster one beats."""
    concurrent_trials: int
    job_file: Path
    plots: list[Path]

    @property
    def verdict(self) -> str:
        winner = (
            f"trial {self.winner} wins" if self.winner else "none clearly beat the default recipe, which is returned"
        )
        return f"Of {len(self.trials)} trials, {winner}."


@overload
def submit(file: FilePath | None = None, *, detach: Literal[False] = False, **job: Unpack[JobArguments]) -> Trained: ...
@overload
def submit(file: FilePath | None = None, *, detach: Literal[True], **job: Unpack[JobArguments]) -> JobSummary: ...
def submit(file: FilePath | None = None, *, detach: bool = False, **job: Any) -> Trained | JobSummary:
    """Train a detector and register its best epoch. With `detach`, return once the job has started."""
    launched, monitor, settings = _taken_apart(file, job)
    if settings.get("search"):
        raise InputError("This job has a `search` section, so it is for `tune`.")
    spec, parent = load_spec({key: value for key, value in settings.items() if key != "search"})
    api = check_services()
    folder = create_job(spec, *plan_job(spec, parent, monitor), launched)
    monitor.note(f"Job {folder.job}")
    run_job(folder, api, monitor, detach=detach)
    return summary_of(folder) if detach else _result(folder, None)


@overload
def tune(
    file: FilePath | None = None,
    *,
    trials: int | None = None,
    out: FilePath | None = None,
    detach: Literal[False] = False,
    **job: Unpack[JobArguments],
) -> Tuned: ...
@overload
def tune(
    file: FilePath | None = None, *, trials: int | None = None, detach: Literal[True], **job: Unpack[JobArguments]
) -> JobSummary: ...
def tune(
    file: FilePath | None = None,
    *,
    trials: int | None = None,
    out: FilePath | None = None,
    detach: bool = False,
    **job: Any,
) -> Tuned | Trained | JobSummary:
    """Search for better settings, then train and register the winner.

    Args:
        out: a folder for the plots and the winner's job file; by default one under the home folder.
    """
    if trials is not None:
        job["settings"] = {**(job.get("settings") or {}), "search.trials": trials}
    launched, monitor, settings = _taken_apart(file, job)
    search = search_spec(settings.pop("search", None))
    if not (settings.get("time") or settings.get("epochs") or search.trials):
        settings["time"] = DEFAULT_SEARCH_TIME
    spec, parent = load_spec(settings)
    check_space(search, spec)
    if out:
        Path(out).mkdir(parents=True, exist_ok=True)
    api = check_services()
    dataset, blueprint = plan_job(spec, parent, monitor)
    folder = create_job(spec, dataset, blueprint, launched, plan_search(search, spec, blueprint, monitor))
    monitor.note(f"Job {folder.job}")
    run_job(folder, api, monitor, detach=detach)
    return summary_of(folder) if detach else _result(folder, out)


def resume(
    job: str, *, detach: bool = False, monitor: Monitor | None = None, launched: float | None = None
) -> Trained | JobSummary:
    """Go on from a stopped job's last checkpoint or trial, in the same MLflow run. A finished job gives its result."""
    launched, monitor = launched or clock.time(), monitor or Monitor()
    folder = JobFolder.find(open_store(), job)
    if (record := folder.record_as(BaseRecord)).kind == "promote":
        raise InputError(f"{job} is a promotion. Run `promote` again: what it built is not built twice.")
    if record.status != "succeeded":
        api = check_services()
        reopen_job(folder, launched, monitor)
        run_job(folder, api, monitor, detach=detach)
    return summary_of(folder) if detach else _result(folder, None)


def _taken_apart(file: FilePath | None, job: dict[str, Any]) -> tuple[float, Monitor, dict[str, Any]]:
    if unknown := min(job.keys() - (known := JobArguments.__annotations__.keys()), default=None):
        raise TypeError(
            f"Unexpected keyword argument {unknown!r}. {suggestion(unknown, known)} Other keys go in `settings`."
        )
    launched, monitor = job.pop("launched", None) or clock.time(), job.pop("monitor", None) or Monitor()
    return launched, monitor, job_settings(file, job.pop("settings", None), **job)


def _result(folder: JobFolder, out: FilePath | None) -> Trained:
    outcome, log = folder.outcome(), read_log(folder)
    assert outcome
    facts = folder.record().model_dump(include={"job", "model", "run_id"}) | dict(outcome)
    if not log:
        return Trained(**facts)
    place, names = Path(out or home() / "searches" / folder.job), folder.store.children(folder.key(RESULTS.strip("/")))
    for name in names:
        write_atomically(place / name, folder.store.get(folder.key(RESULTS + name)))
    return Tuned(
        **facts,
        trials=log.trials,
        winner=log.winner or 0,
        frontier=[trial.number for trial in frontier(log.trials)],
        concurrent_trials=log.slots,
        job_file=place / WINNER_FILE,
        plots=[place / name for name in names if name.endswith(".png")],
    )
