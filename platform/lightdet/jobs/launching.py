"""The client's side of a job: it writes the job's folder, starts it here or on a cluster, and relays its progress."""

import subprocess
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from lightdet.data.dataset import Dataset
from lightdet.data.findings import count
from lightdet.data.opening import open_dataset
from lightdet.data.uploads import UPLOADED, upload, upload_key, uploaded_name, without_paths
from lightdet.jobs.processes import python_command
from lightdet.jobs.records import ACTIVE, RESERVE, BaseRecord, JobFolder, JobRecord, Owner
from lightdet.jobs.remote import JobsApi
from lightdet.jobs.search.log import read_log
from lightdet.jobs.search.space import backbones_of
from lightdet.jobs.supervisor import pulse, settle, supervise
from lightdet.models.pretrained import weights_file
from lightdet.registry import runs
from lightdet.registry.connection import connected
from lightdet.spec.job import JobSpec
from lightdet.spec.model import Blueprint
from lightdet.spec.search import SearchSpec
from lightdet.spec.settings import ray_address, shared_tracking_uri
from lightdet.store import Unreachable, open_store, patiently
from lightdet.training.reporting import Monitor, Progress
from lightdet_edge.errors import InputError, LightdetError

_SUPERVISOR = "lightdet.jobs.supervisor"
_REMOTE_POLL_SECONDS = 1.0
_CANCEL_SECONDS = 60


def check_services() -> JobsApi | None:
    """The cluster, if there is one."""
    api = JobsApi() if ray_address() else None
    if shared_tracking_uri():
        with connected():
            pass
    return api


def create_job(
    spec: JobSpec, dataset: Dataset, blueprint: Blueprint, launched: float, search: SearchSpec | None = None
) -> JobFolder:
    folder = JobFolder.new(open_store(), spec.name)
    folder.store.put(folder.key("dataset.npz"), dataset.to_bytes())
    folder.beat()
    record = JobRecord(
        job=folder.job,
        kind="tune" if search else "submit",
        created=datetime.now(UTC),
        owner=Owner.this_process(),
        launched=launched,
        spec=spec,
        blueprint=blueprint,
        dataset_hash=dataset.content_hash,
        search=search,
    )
    folder.put("job.json", record)
    return folder


def reopen_job(folder: JobFolder, launched: float, monitor: Monitor) -> None:
    """Make a stopped job this process's, with what is left of its budget."""
    if (now := folder.current()).status in ACTIVE:
        raise InputError(f"{folder.job} is still {now.status}. `jobs cancel` stops it.")
    record, state, log = folder.record(), folder.checkpoints.state(), read_log(folder)
    dataset = folder.dataset() if folder.store.exists(folder.key("dataset.npz")) else None
    # Another machine can resume a job whose images are all in the store.
    is_within_reach = all("://" in source or Path(source).exists() for source in record.spec.data.sources)
    if is_within_reach or not dataset or dataset.splits["train"].files[0] != UPLOADED:
        dataset = open_dataset(record.spec.data, progress=monitor.counted)
    if dataset.content_hash != record.dataset_hash:
        raise InputError(f"The dataset has changed since {folder.job} began, so it cannot resume. Submit a new job.")
    attempt = 1 + max(
        [1, *(int(name[8:]) for name in folder.store.children(folder.key("signals")) if "attempt" in name)]
    )
    if not folder.signal("attempt", attempt) or folder.record().attempt != record.attempt:
        raise InputError(f"Someone else has just resumed {folder.job}.")
    folder.store.put(folder.key("dataset.npz"), dataset.to_bytes())  # Files may have been renamed.
    for name in ("progress.json", "notes.json"):
        folder.store.delete(folder.key(name))
    folder.beat()
    launched -= state.seconds if state else log.seconds if log else 0
    folder.update(status="running", attempt=attempt, owner=Owner.this_process(), launched=launched, error=None)


def run_job(folder: JobFolder, api: JobsApi | None, monitor: Monitor, *, detach: bool = False) -> None:
    """Run a job to its end, and raise unless it succeeded; or, with `detach`, only start it."""
    attempt, relay = folder.record().attempt, _Relay(folder, monitor)
    folder.store.put(folder.key(RESERVE), bytes(1 << 16))
    try:
        if api:
            _run_on_cluster(folder, api, monitor, None if detach else relay)
        elif detach:
            _detach(folder, attempt)
        else:
            monitor.progress(Progress(activity="Starting Ray"))
            supervise(folder, relay)
    except KeyboardInterrupt:
        cancel_job(folder)
        monitor.note(f"Cancelled. To go on: lightdet-platform jobs resume {folder.job}")
        raise
    except (LightdetError, OSError) as error:
        if (owner := folder.record().owner) is None or owner == Owner.this_process():
            settle(folder.job, attempt, "failed", str(error))
        raise
    if not detach:
        relay()
        _raise_unless_succeeded(patiently(folder.record))


def cancel_job(folder: JobFolder) -> BaseRecord:
    """From any machine. Returns once the job has stopped."""
    folder.signal("cancel", (record := folder.record_as(BaseRecord)).attempt)
    deadline, is_own = time.monotonic() + _CANCEL_SECONDS, record.owner and record.owner.pid == Owner.this_process().pid
    while not (is_own and record.owner and record.owner.is_here) and (record := folder.current()).status in ACTIVE:
        if time.monotonic() > deadline:
            raise LightdetError(
                f"{folder.job} has been told to stop, and has not yet. `jobs status` shows when it has."
            )
        time.sleep(0.3)
    if record.kind != "promote":
        settle(folder.job, record.attempt, "cancelled")
    return folder.current()


def _raise_unless_succeeded(record: JobRecord) -> None:
    if record.status != "succeeded":
        kind = InputError if record.exit_status == InputError.exit_status else LightdetError
        ending = "It was cancelled." if record.status == "cancelled" else "Its driver died."
        cause = record.error or f"{ending} To go on: lightdet-platform jobs resume {record.job}"
        raise kind(f"{cause}\nFor its log: lightdet-platform jobs logs {record.job}")


def _detach(folder: JobFolder, attempt: int) -> None:
    quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
    folder.update(owner=None)
    command = python_command(_SUPERVISOR, folder.job, str(attempt))
    process = subprocess.Popen(command, start_new_session=True, **quiet)  # type: ignore[call-overload]
    # Until it has taken the job up, nothing could tell that it had died.
    while not folder.record().owner:
        if process.poll() is not None and not folder.record().owner:
            raise LightdetError(f"{folder.job} could not be started in the background. Run it without --detach.")
        time.sleep(0.05)


def _run_on_cluster(folder: JobFolder, api: JobsApi, monitor: Monitor, relay: Callable[[], None] | None) -> None:
    _upload_inputs(folder, monitor)
    folder.beat()
    record = folder.update(status="queued", owner=None)
    submission = api.submit(f"{folder.job}-{record.attempt}", _SUPERVISOR, folder.job, str(record.attempt))
    monitor.progress(Progress(activity="Waiting for the cluster"))
    while True:
        has_ended = False
        with suppress(Unreachable):
            has_ended = api.has_ended(submission)
            if has_ended and not (record := folder.record()).owner and record.status in ACTIVE:
                raise LightdetError(f"The cluster could not start the job:\n{api.last_words(submission)}")
        with suppress(Unreachable):
            if has_ended:
                return settle(folder.job, record.attempt, "interrupted")
            if (record := folder.record()).status not in ACTIVE or (record.owner and not relay):
                return None
        if relay:
            relay()
        time.sleep(_REMOTE_POLL_SECONDS)


def _upload_inputs(folder: JobFolder, monitor: Monitor) -> None:
    """The images and the starting weights, so that the nodes need no shared disk and no internet."""
    record, dataset = folder.record(), folder.dataset()
    files, weights = dataset.files, dict(record.weights)
    has_weights = weights and all(folder.store.exists(upload_key(Path(name).stem)) for name in weights.values())
    for backbone in [] if record.spec.init or has_weights else backbones_of(record.spec, record.search):
        if path := weights_file(record.spec.model.model_copy(update={"backbone": backbone})):
            weights[backbone] = uploaded_name(path)
            files[Path(weights[backbone]).stem] = str(path)
    folder.update(weights=weights, experiment=runs.experiment_identity(record.spec.name))
    with pulse(folder, record.attempt):
        if sent := upload(files, folder.store, monitor.counted):
            monitor.note(f"Uploaded {count(sent, 'file')} that the store lacked.")
    folder.store.put(folder.key("dataset.npz"), without_paths(dataset).to_bytes())


class _Relay:
    def __init__(self, folder: JobFolder, monitor: Monitor) -> None:
        self._folder, self._monitor, self._is_search = folder, monitor, folder.record().kind == "tune"
        self._epoch, self._notes = folder.saved_epoch(), 0

    def __call__(self) -> None:
        folder, monitor = self._folder, self._monitor
        with suppress(LightdetError):  # A store that blinks must not end the job from here.
            if self._is_search and (log := read_log(folder)):
                monitor.trials(log.trials)
                self._is_search = log.winner is None
            for line in folder.notes()[self._notes :]:
                monitor.note(line)
                self._notes += 1
            for record in folder.epochs_after(self._epoch):
                monitor.epoch(record)
                self._epoch = record.epoch
            if progress := folder.progress():
                monitor.progress(progress)
