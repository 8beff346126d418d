"""The client's side of a job: it starts the driver, relays its progress, and cleans up however it ends."""

import os
import shlex
import subprocess
import sys
import tempfile
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from lightdet.data.dataset import Dataset
from lightdet.data.opening import open_dataset
from lightdet.jobs.processes import own_session
from lightdet.jobs.records import JobFolder, JobRecord, Owner
from lightdet.registry.connection import connected
from lightdet.spec.job import JobSpec
from lightdet.spec.model import Blueprint
from lightdet.spec.settings import home, shared_tracking_uri
from lightdet.store import open_store
from lightdet.training.reporting import Monitor, Progress
from lightdet_edge.errors import InputError, LightdetError

CANCEL = b"cancel"
_DRIVER = [sys.executable, "-P", "-u", "-c", "from lightdet.jobs.driver import main; main()"]
_POLL_SECONDS = 0.4
_GRACE_SECONDS = 8


def log_file(job: str) -> Path:
    return home() / "logs" / f"{job}.log"


def check_services() -> None:
    if os.environ.get("RAY_ADDRESS", "local") not in ("", "local"):
        raise InputError("RAY_ADDRESS is set, and this version runs jobs on this machine only. Unset it.")
    if shared_tracking_uri():
        with connected():
            pass


def create_job(spec: JobSpec, dataset: Dataset, blueprint: Blueprint, launched: float) -> JobFolder:
    folder = JobFolder.new(open_store(), spec.name)
    folder.store.put(folder.key("dataset.npz"), dataset.to_bytes())
    record = JobRecord(
        job=folder.job,
        created=datetime.now(UTC),
        owner=Owner.this_process(),
        launched=launched,
        spec=spec,
        blueprint=blueprint,
        dataset_hash=dataset.content_hash,
    )
    folder.put("job.json", record)
    return folder


def reopen_job(folder: JobFolder, launched: float, monitor: Monitor) -> None:
    """Make a stopped job this process's, with what is left of its budget."""
    record, state = folder.record(), folder.checkpoints.state()
    if record.status == "running":
        raise InputError(f"{folder.job} is still running, as process {record.owner.pid} on {record.owner.host}.")
    dataset = open_dataset(record.spec.data, progress=monitor.counted)
    if dataset.content_hash != record.dataset_hash:
        raise InputError(f"The dataset has changed since {folder.job} began, so it cannot resume. Submit a new job.")
    folder.store.put(folder.key("dataset.npz"), dataset.to_bytes())  # Files may have been renamed.
    for name in ("progress.json", "notes.json", f"epochs/{folder.saved_epoch() + 1}.json"):
        folder.store.delete(folder.key(name))
    launched -= state.seconds if state else 0
    folder.update(status="running", owner=Owner.this_process(), launched=launched, error=None)


def run_job(folder: JobFolder, monitor: Monitor) -> JobRecord:
    """Run a job to its end. Raises unless it succeeded."""
    log = log_file(folder.job)
    log.parent.mkdir(parents=True, exist_ok=True)
    try:
        with (
            # Not TMPDIR: Ray puts sockets here, and their paths must be short.
            tempfile.TemporaryDirectory(prefix="lightdet-", dir="/tmp", ignore_cleanup_errors=True) as scratch,
            log.open("ab") as output,
            own_session([*_DRIVER, folder.job, scratch], stdin=subprocess.PIPE, stdout=output, stderr=output) as driver,
        ):
            try:
                _relay(folder, driver, monitor)
            except KeyboardInterrupt:
                with suppress(subprocess.TimeoutExpired):
                    driver.communicate(CANCEL, _GRACE_SECONDS)
                monitor.note(f"Cancelled. To go on: lightdet-platform jobs resume {folder.job}")
                raise
    finally:
        if (record := folder.record()).status == "running":
            record = folder.update(status="cancelled" if sys.exc_info()[0] is KeyboardInterrupt else "interrupted")
    if record.status == "succeeded":
        return record
    kind = InputError if record.exit_status == InputError.exit_status else LightdetError
    cause = record.error or f"Its driver died. To go on: lightdet-platform jobs resume {folder.job}"
    raise kind(f"{cause}\nThe log of {folder.job} is in {shlex.quote(str(log))}")


def _relay(folder: JobFolder, driver: subprocess.Popen[bytes], monitor: Monitor) -> None:
    monitor.progress(Progress(activity="Starting Ray"))
    epoch, notes, running = folder.saved_epoch(), 0, True
    while running:
        with suppress(subprocess.TimeoutExpired):
            driver.wait(_POLL_SECONDS)
        running = driver.poll() is None
        with suppress(LightdetError):  # A store that blinks must not end the job from here.
            for line in folder.notes()[notes:]:
                monitor.note(line)
                notes += 1
            for record in folder.epochs_after(epoch):
                monitor.epoch(record)
                epoch = record.epoch
            if progress := folder.progress():
                monitor.progress(progress)
