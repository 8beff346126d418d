"""Training jobs."""

import time as clock
from datetime import datetime, timedelta

from pydantic import BaseModel

from lightdet.api.arguments import Data, job_settings
from lightdet.evaluation.metrics import Metrics
from lightdet.jobs.launching import check_services, create_job, log_file, reopen_job, run_job
from lightdet.jobs.planning import load_spec, plan_job
from lightdet.jobs.records import BaseRecord, JobFolder, Status
from lightdet.spec.base import Settings
from lightdet.spec.documents import FilePath
from lightdet.store import open_store
from lightdet.training.reporting import Monitor
from lightdet_edge.errors import InputError


class Trained(BaseModel):
    job: str
    model: str
    metrics: Metrics
    """Of the best epoch, on val."""
    best_epoch: int
    epochs: int
    steps: int
    first_step_seconds: float
    run_id: str


class JobSummary(BaseModel):
    job: str
    kind: str
    status: Status
    epoch: int
    """The last one saved."""
    created: datetime
    model: str | None
    error: str | None


def submit(
    file: FilePath | None = None,
    *,
    data: Data | None = None,
    name: str | None = None,
    preset: str | None = None,
    epochs: int | None = None,
    time: str | timedelta | None = None,
    size: int | str | tuple[int, int] | None = None,
    workers: int | None = None,
    seed: int | None = None,
    init: str | None = None,
    settings: Settings = None,
    monitor: Monitor | None = None,
    launched: float | None = None,
) -> Trained:
    """Train a detector and register its best epoch. Arguments override `settings`, which override the job `file`.

    Args:
        launched: when the `time` budget began, on the wall clock; by default now.
    """
    launched, monitor = launched or clock.time(), monitor or Monitor()
    named = {"data": data, "name": name, "preset": preset, "epochs": epochs, "time": time, "size": size}
    spec, parent = load_spec(job_settings(file, settings, **named, workers=workers, seed=seed, init=init))
    check_services()
    folder = create_job(spec, *plan_job(spec, parent, monitor), launched)
    monitor.note(f"Job {folder.job}")
    run_job(folder, monitor)
    return _trained(folder)


def resume(job: str, *, monitor: Monitor | None = None, launched: float | None = None) -> Trained:
    """Go on from a stopped job's last checkpoint, in the same MLflow run."""
    launched, monitor = launched or clock.time(), monitor or Monitor()
    folder = JobFolder.find(open_store(), job)
    if folder.record_as(BaseRecord).kind == "promote":
        raise InputError(f"{job} is a promotion. Run `promote` again: what it built is not built twice.")
    if folder.record().status != "succeeded":
        check_services()
        reopen_job(folder, launched, monitor)
        run_job(folder, monitor)
    return _trained(folder)


def list_jobs() -> list[JobSummary]:
    """Newest first."""
    store = open_store()
    folders = [JobFolder(store, job) for job in store.children("jobs")]
    summaries = [_summary(folder) for folder in folders if store.exists(folder.key("job.json"))]
    return sorted(summaries, key=lambda summary: summary.created, reverse=True)


def job_status(job: str) -> JobSummary:
    return _summary(JobFolder.find(open_store(), job))


def job_log(job: str) -> str:
    """Everything that the driver, Ray and the workers printed."""
    folder = JobFolder.find(open_store(), job)
    if (record := folder.record_as(BaseRecord)).kind == "promote":
        return record.error or f"The promotion of {record.model}: {record.status}."
    if not log_file(job).exists():
        raise InputError(f"The log of {job} is on {record.owner.host}, where it ran.")
    return log_file(job).read_text(errors="replace")


def _summary(folder: JobFolder) -> JobSummary:
    return JobSummary(**dict(folder.record_as(BaseRecord)), epoch=folder.saved_epoch())


def _trained(folder: JobFolder) -> Trained:
    outcome = folder.outcome()
    assert outcome
    return Trained(**folder.record().model_dump(include={"job", "model", "run_id"}), **dict(outcome))
