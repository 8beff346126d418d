"""A job's folder in the store. The client, the driver and the workers speak to each other only through it."""

import os
import secrets
import socket
from contextlib import suppress
from datetime import UTC, datetime
from typing import Literal

import psutil
from pydantic import BaseModel

from lightdet.data.dataset import Dataset
from lightdet.spec.job import JobSpec
from lightdet.spec.model import Blueprint
from lightdet.spec.search import SearchSpec
from lightdet.store import Store
from lightdet.training.checkpoints import Checkpoints
from lightdet.training.outbox import Outbox
from lightdet.training.reporting import EpochRecord, Outcome, Progress
from lightdet_edge.errors import InputError, suggestion
from lightdet_edge.stored import Stored

Status = Literal["queued", "running", "succeeded", "failed", "cancelled", "interrupted"]
ACTIVE = ("queued", "running")
RESERVE = "reserve"
"""Room that is given back to record the end of a job that has filled the disk."""
PAUSE = "signals/pause"
"""Asks an elastic job's workers to save and stop."""
SILENT_SECONDS = 90
"""With no heartbeat for this long, a job on another machine counts as interrupted."""


class Owner(BaseModel):
    """The process that a job lives and dies with."""

    host: str
    namespace: str = ""
    """Containers may share a host's name, and not its process ids."""
    pid: int
    started: float

    @classmethod
    def this_process(cls) -> "Owner":
        process, namespace = psutil.Process(), ""
        with suppress(OSError):
            namespace = os.readlink("/proc/self/ns/pid")
        # Counted from boot, so that setting the clock does not make it look like another process.
        started = process.create_time() - psutil.boot_time()
        return cls(host=socket.gethostname(), namespace=namespace, pid=process.pid, started=started)

    @property
    def is_here(self) -> bool:
        return (self.host, self.namespace) == ((own := Owner.this_process()).host, own.namespace)

    def is_dead(self) -> bool:
        try:
            process = psutil.Process(self.pid)
            is_another = abs(process.create_time() - psutil.boot_time() - self.started) > 2
            return is_another or process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True


class BaseRecord(Stored):
    """What every job has. A promotion has no more."""

    job: str
    kind: Literal["submit", "tune", "promote"] = "submit"
    created: datetime
    status: Status = "running"
    attempt: int = 1
    """Rises with each resume."""
    owner: Owner | None
    """None between the client that launched it and the process that takes it up."""
    model: str | None = None
    error: str | None = None


class JobRecord(BaseRecord):
    """A training job's or a search's. Once a search has a winner, `spec` and `blueprint` are the winner's."""

    launched: float
    """On the wall clock, as if the job had never stopped or waited in a queue."""
    spec: JobSpec
    blueprint: Blueprint
    dataset_hash: str
    search: SearchSpec | None = None
    weights: dict[str, str] = {}
    """For a cluster: each backbone's starting weights, among the uploads."""
    experiment: str | None = None
    """For a cluster: its identity in the client's MLflow."""
    run_id: str | None = None
    exit_status: int = 1


class Notes(Stored):
    lines: list[str] = []


class JobFolder:
    """A search's trial has one too, inside the search's."""

    def __init__(self, store: Store, job: str) -> None:
        self.store, self.job, self.outbox = store, job, Outbox()
        self.checkpoints = Checkpoints(store, f"jobs/{job}", self.outbox)

    @classmethod
    def new(cls, store: Store, name: str) -> "JobFolder":
        return cls(store, f"{name}-{datetime.now(UTC):%Y%m%d-%H%M%S}-{secrets.token_hex(2)}")

    @classmethod
    def find(cls, store: Store, job: str) -> "JobFolder":
        if job not in (known := store.children("jobs")):
            raise InputError(f"There is no job '{job}'. {suggestion(job, known)}")
        return cls(store, job)

    @classmethod
    def every(cls, store: Store) -> list["JobFolder"]:
        return [cls(store, job) for job in store.children("jobs") if store.exists(f"jobs/{job}/job.json")]

    def trial(self, number: int) -> "JobFolder":
        return JobFolder(self.store, f"{self.job}/trials/{number}")

    def key(self, name: str) -> str:
        return f"jobs/{self.job}/{name}"

    def put(self, name: str, document: Stored) -> None:
        self.store.put(self.key(name), document.to_bytes())

    def clear(self, start: str) -> None:
        for key in self.store.listing(self.key(start)):
            self.store.delete(key)

    def record(self) -> JobRecord:
        return self.record_as(JobRecord)

    def record_as[RecordT: BaseRecord](self, schema: type[RecordT]) -> RecordT:
        """As it was written. `current` also sees whether the job is still alive."""
        return schema.parse(self.store.get(self.key("job.json")), self.store.uri(self.key("job.json")))

    def current(self) -> BaseRecord:
        if (record := self.record_as(BaseRecord)).status in ACTIVE and self._is_dead(record.owner):
            record.status = "interrupted"
        return record

    def _is_dead(self, owner: Owner | None) -> bool:
        if owner and owner.is_here:
            return owner.is_dead()
        beats = self.store.listing(self.key("signals/heartbeat")).values()
        return all(self.store.now() - beat.modified > SILENT_SECONDS for beat in beats)

    def update(self, **changes: object) -> JobRecord:
        self.put("job.json", record := self.record().model_copy(update=changes))
        return record

    def beat(self) -> None:
        self.store.put(self.key("signals/heartbeat"), b"beat")

    def signal(self, name: Literal["cancel", "attempt"], attempt: int) -> bool:
        """Ask an attempt to stop, or claim the right to make one. True for the first to do so."""
        return self.store.create(self.key(f"signals/{name}-{attempt}"), secrets.token_bytes(8))

    def told_to_stop(self, attempt: int) -> Literal["cancelled", "replaced"] | None:
        signals = self.store.children(self.key("signals"))
        if f"attempt-{attempt + 1}" in signals:
            return "replaced"
        return "cancelled" if f"cancel-{attempt}" in signals else None

    def dataset(self) -> Dataset:
        return Dataset.from_bytes(self.store.get(f"jobs/{self.job.partition('/')[0]}/dataset.npz"))

    def progress(self) -> Progress | None:
        return self.store.read(self.key("progress.json"), Progress)

    def notes(self) -> list[str]:
        return (self.store.read(self.key("notes.json"), Notes) or Notes()).lines

    def note(self, line: str) -> None:
        """For the driver, while no worker runs."""
        self.put("notes.json", Notes(lines=[*self.notes(), line]))

    def outcome(self) -> Outcome | None:
        return self.store.read(self.key("outcome.json"), Outcome)

    def epochs_after(self, epoch: int) -> list[EpochRecord]:
        records = []
        while record := self.store.read(self.key(f"epochs/{(epoch := epoch + 1)}.json"), EpochRecord):
            records.append(record)
        return records

    def saved_epoch(self) -> int:
        state = self.checkpoints.state()
        return state.epoch if state else 0
