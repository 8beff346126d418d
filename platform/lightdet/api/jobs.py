"""Jobs of every kind, wherever they run."""

import time as clock
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta

from pydantic import BaseModel

from lightdet.jobs import pruning
from lightdet.jobs.pruning import Pruned
from lightdet.jobs.records import ACTIVE, JobFolder, Status
from lightdet.spec.job import checked_duration, seconds
from lightdet.store import open_store
from lightdet_edge.agent.doctor import Diagnosis
from lightdet_edge.errors import InputError


class JobSummary(BaseModel):
    job: str
    kind: str
    status: Status
    epoch: int
    """The last one saved."""
    created: datetime
    model: str | None
    error: str | None


def summary_of(folder: JobFolder) -> JobSummary:
    return JobSummary(**dict(folder.current()), epoch=folder.saved_epoch())


def list_jobs() -> list[JobSummary]:
    """Newest first."""
    with ThreadPoolExecutor(16) as pool:
        summaries = pool.map(summary_of, JobFolder.every(open_store()))
    return sorted(summaries, key=lambda summary: summary.created, reverse=True)


def job_status(job: str) -> JobSummary:
    return summary_of(JobFolder.find(open_store(), job))


def job_log(job: str) -> str:
    """What the driver, Ray and the workers printed: the last 2 MB of each attempt, at most ten seconds behind."""
    return _log(JobFolder.find(open_store(), job))


def follow_job(job: str) -> Iterator[str]:
    """The log, a piece at a time, until the job ends."""
    folder, shown = JobFolder.find(open_store(), job), ""
    while True:
        is_active, log = folder.current().status in ACTIVE, _log(folder)
        if log != shown:  # The start of a long log is dropped, so its last words are sought.
            yield log[len(shown) :] if log.startswith(shown) else log.rpartition(shown[-1000:])[2]
        if not is_active:
            return
        shown = log
        clock.sleep(2)


def _log(folder: JobFolder) -> str:
    parts = [
        folder.store.get(folder.key(f"logs/{name}")).decode() for name in folder.store.children(folder.key("logs"))
    ]
    record = folder.current()
    ending = "" if record.status in ACTIVE else f"{record.job}: {record.status}. {record.error or ''}".strip()
    return "".join(parts) + ending


def cancel(job: str) -> JobSummary:
    """Stop a job, from any machine. Its last checkpoint stays."""
    from lightdet.jobs.launching import cancel_job

    cancel_job(folder := JobFolder.find(open_store(), job))
    return summary_of(folder)


def prune(older_than: str | timedelta = "14d", *, dry_run: bool = False) -> Pruned:
    """Delete finished jobs' checkpoints; and stopped jobs' checkpoints, uploads and caches that are this old."""
    try:
        age = 0 if older_than in ("0", "0s", timedelta()) else seconds(checked_duration(older_than))
    except ValueError as error:
        raise InputError(f"--older-than: {error}.") from None
    return pruning.prune(open_store(), age, dry_run=dry_run)


def doctor() -> list[Diagnosis]:
    """Try each service, the credentials, the GPU and the runtimes."""
    from lightdet.jobs.doctor import examine

    return list(examine())
