"""A job's folder in the store. The client, the driver and the workers speak to each other only through it."""

import secrets
import socket
from datetime import UTC, datetime
from typing import Literal, TypeVar

import psutil
from pydantic import BaseModel

from lightdet.data.dataset import Dataset
from lightdet.spec.job import JobSpec
from lightdet.spec.model import Blueprint
from lightdet.store import Store
from lightdet.training.checkpoints import Checkpoints
from lightdet.training.reporting import EpochRecord, Outcome, Progress
from lightdet_edge.errors import InputError, suggestion
from lightdet_edge.stored import Stored

Status = Literal["queued", "running", "succeeded", "failed", "cancelled", "interrupted"]


class Owner(BaseModel):
    """The process that a job lives and dies with."""

    host: str
    pid: int
    started: float

    @classmethod
    def this_process(cls) -> "Owner":
        process = psutil.Process()
        return cls(host=socket.gethostname(), pid=process.pid, started=process.create_time() - psutil.boot_time())

    def is_dead(self) -> bool:
        """False on another machine, which cannot tell."""
        if self.host != socket.gethostname():
            return False
        try:
            process = psutil.Process(self.pid)
            # Counted from boot, so that setting the clock does not make it look like another process.
            is_another = abs(process.create_time() - psutil.boot_time() - self.started) > 2
            return is_another or process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True


class BaseRecord(Stored):
    """What every job has. A promotion has no more."""

    job: str
    kind: Literal["submit", "promote"] = "submit"
    created: datetime
    status: Status = "running"
    owner: Owner
    model: str | None = None
    error: str | None = None


RecordT = TypeVar("RecordT", bound=BaseRecord)


class JobRecord(BaseRecord):
    """A training job's."""

    launched: float
    """On the wall clock; for a resumed job, as if it had never stopped."""
    spec: JobSpec
    blueprint: Blueprint
    dataset_hash: str
    run_id: str | None = None
    exit_status: int = 1


class Notes(Stored):
    lines: list[str] = []


class JobFolder:
    def __init__(self, store: Store, job: str) -> None:
        self.store, self.job = store, job
        self.checkpoints = Checkpoints(store, f"jobs/{job}")

    @classmethod
    def new(cls, store: Store, name: str) -> "JobFolder":
        return cls(store, f"{name}-{datetime.now(UTC):%Y%m%d-%H%M%S}-{secrets.token_hex(2)}")

    @classmethod
    def find(cls, store: Store, job: str) -> "JobFolder":
        if job not in (known := store.children("jobs")):
            raise InputError(f"There is no job '{job}'. {suggestion(job, known)}")
        return cls(store, job)

    def key(self, name: str) -> str:
        return f"jobs/{self.job}/{name}"

    def put(self, name: str, document: Stored) -> None:
        self.store.put(self.key(name), document.to_bytes())

    def record(self) -> JobRecord:
        return self.record_as(JobRecord)

    def record_as(self, schema: type[RecordT]) -> RecordT:
        record = schema.parse(self.store.get(self.key("job.json")), self.store.uri(self.key("job.json")))
        if record.status == "running" and record.owner.is_dead():
            record.status = "interrupted"
        return record

    def update(self, **changes: object) -> JobRecord:
        self.put("job.json", record := self.record().model_copy(update=changes))
        return record

    def dataset(self) -> Dataset:
        return Dataset.from_bytes(self.store.get(self.key("dataset.npz")))

    def progress(self) -> Progress | None:
        return self.store.read(self.key("progress.json"), Progress)

    def notes(self) -> list[str]:
        return (self.store.read(self.key("notes.json"), Notes) or Notes()).lines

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
