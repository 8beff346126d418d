"""The process that runs a job: it starts or joins Ray, sees training through faults, and registers the model.

It has a session of its own, and its output goes to the job's log. It stops when its standard input closes,
which is how it learns that its supervisor has cancelled it or died.
"""

import errno
import os
import shutil
import sys
import threading
import traceback
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from lightdet.data.findings import count
from lightdet.jobs.cluster import Cluster
from lightdet.jobs.environment import redacted
from lightdet.jobs.processes import end_session
from lightdet.jobs.records import PAUSE, RESERVE, JobFolder, JobRecord, Status
from lightdet.jobs.search.log import read_log
from lightdet.jobs.supervisor import CANCEL
from lightdet.jobs.tracking import Tracker
from lightdet.registry import runs
from lightdet.registry.connection import shown_uri
from lightdet.registry.versions import GRAPH, REPORT, WEIGHTS, list_versions
from lightdet.spec.job import JobSpec
from lightdet.store import open_store, patient, patiently
from lightdet.training.reporting import Progress
from lightdet_edge.console import explained
from lightdet_edge.errors import InputError, LightdetError

MOST_FRUITLESS_RESTARTS = 2
"""In a row, with no new checkpoint."""
_RUN_STATUS = {"succeeded": "FINISHED", "failed": "FAILED"}


class Driver:
    def __init__(self, folder: JobFolder, scratch: Path, *, on_cluster: bool) -> None:
        self._folder, self._scratch, self._on_cluster = folder, scratch, on_cluster
        self._record, self._record_lock = folder.record(), threading.Lock()
        self._dataset = folder.dataset()
        self._tracker = Tracker(folder, self._dataset, lambda run_id: self._update(run_id=run_id))

    def run(self) -> NoReturn:
        threading.Thread(target=self._stop_with_supervisor, daemon=True).start()
        try:
            if not self._folder.outcome():
                self._work()
            self._folder.put("progress.json", Progress(activity="Registering", fraction=1))
            self._finish("succeeded", model=patiently(self._tracker.register), exit_status=0)
        except Exception as error:
            with suppress(OSError):
                traceback.print_exc()
            self._finish("failed", error=redacted(self._cause(error)), exit_status=getattr(error, "exit_status", 1))

    def _cause(self, error: Exception) -> str:
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
            return f"The disk is full ({explained(error)}). `lightdet-platform prune` makes room. {self._way_on()}"
        return explained(error) if isinstance(error, LightdetError | OSError) else f"{type(error).__name__}: {error}"

    def _way_on(self) -> str:
        kept = f"The checkpoint of epoch {state.epoch} is kept. " if (state := self._folder.checkpoints.state()) else ""
        return f"{kept}To go on: lightdet-platform jobs resume {self._folder.job}"

    def _work(self) -> None:
        folder, images = self._folder, len(self._dataset.splits["train"])
        if self._on_cluster:
            cluster = Cluster.join(folder.key("job.json"))
            if runs.experiment_identity(self._record.spec.name) != self._record.experiment:
                raise InputError(
                    f"The cluster's MLflow, at {shown_uri()}, is not the client's. Give both the same one."
                )
        else:
            cluster = Cluster.embedded(self._scratch, self._record.spec.workers or 1)
        over = threading.Event()
        (tracker := threading.Thread(target=self._tracker.follow, args=(over,), daemon=True)).start()
        try:
            if self._record.search and not ((log := read_log(folder)) and log.winner is not None):
                from lightdet.jobs.search.tuner import Search

                search = Search(folder, self._dataset, cluster, self._scratch)
                self._queue(cluster, search.shape)
                search.run(self._record, self._update)
            self._train(cluster, self._update(spec=cluster.place(self._record.spec, images)).spec)
        finally:
            over.set()
            tracker.join()

    def _queue(self, cluster: Cluster, spec: JobSpec) -> int:
        """Returns how many workers there is room for."""

        def on_queued() -> None:
            self._update(status="queued")
            self._folder.put("progress.json", Progress(activity="Waiting for the cluster's resources"))

        workers, waited = cluster.wait_for_room(spec, on_queued)
        self._update(status="running", launched=self._record.launched + waited)
        return workers

    def _run_workers(self, cluster: Cluster, spec: JobSpec) -> None:
        """Until training ends, or pauses so that it can go on with more workers."""
        from lightdet.jobs.ray_train import run_workers

        def grow() -> None:
            if cluster.wait_to_grow(spec, workers, over):
                folder.store.put(folder.key(PAUSE), b"pause")

        folder, workers, over = self._folder, self._queue(cluster, spec), threading.Event()
        if spec.min_workers:
            folder.store.delete(folder.key(PAUSE))
            folder.note(f"There is room for {workers} of {count(spec.workers or 1, 'worker')}.")
        threading.Thread(target=grow, daemon=True).start()
        try:
            run_workers(folder.job, spec.model_copy(update={"workers": workers}), cluster, self._scratch)
        finally:
            over.set()

    def _train(self, cluster: Cluster, spec: JobSpec) -> None:
        folder, length = self._folder, count(spec.epochs, "epoch") if spec.epochs else spec.time
        workers = count(spec.workers or 1, f"{spec.train.device.upper()} worker")
        length = "the rest of the budget" if self._record.search and spec.time else length
        folder.note(f"Training for {length} on {workers}, in batches of {spec.train.batch_size}.")
        folder.put("progress.json", Progress(activity="Starting the workers"))
        from lightdet.jobs.ray_train import WorkerLost

        fruitless, saved = 0, folder.checkpoints.state()
        while not folder.outcome():
            try:
                self._run_workers(cluster, spec)
            except WorkerLost as loss:
                traceback.print_exc()
                before, saved = saved, folder.checkpoints.state()
                if (fruitless := fruitless + 1 if saved == before else 0) >= MOST_FRUITLESS_RESTARTS:
                    raise LightdetError(
                        f"{loss} It did so again after a restart. {loss.advice}{self._way_on()}"
                    ) from None
                folder.note(f"{loss} Restarting from {f'epoch {saved.epoch}' if saved else 'the beginning'}.")

    def _update(self, **changes: object) -> JobRecord:
        with self._record_lock:
            self._record = self._folder.update(**changes)
        return self._record

    def _stop_with_supervisor(self) -> None:
        self._finish("cancelled" if os.read(sys.stdin.fileno(), len(CANCEL)) == CANCEL else "interrupted")

    def _finish(self, status: Status, **changes: object) -> NoReturn:
        self._record_lock.acquire()  # For good: the first ending stands.
        folder, search = self._folder, self._tracker.search
        try:
            folder.store.delete(folder.key(RESERVE))
            if folder.record().attempt == self._record.attempt:
                if status == "succeeded":  # First, so that whoever sees the job's end finds its run finished.
                    self._end_runs(status, search.run_id if search else None)
                    with suppress(LightdetError):
                        list_versions(self._record.spec.name)  # It is kept, for the next command.
                folder.update(status=status, **changes)
                if status != "succeeded":
                    self._end_runs(status, search.run_id if search else None)
            for file in (GRAPH, WEIGHTS, REPORT) if status == "succeeded" else ():
                folder.store.delete(folder.key(file))
        except Exception:
            traceback.print_exc()
        finally:
            # Nothing in an embedded Ray outlives the job, and killing it is seconds faster than asking it to stop.
            end_session(os.getpid())
            shutil.rmtree(self._scratch, ignore_errors=True)
            os._exit(0)

    def _end_runs(self, status: Status, parent: str | None) -> None:
        for run_id in filter(None, (self._record.run_id, parent)):
            with suppress(LightdetError):
                runs.set_status(run_id, _RUN_STATUS.get(status, "KILLED"))


def main() -> NoReturn:
    job, scratch, where = sys.argv[1:]
    Driver(JobFolder(patient(open_store()), job), Path(scratch), on_cluster=where == "shared").run()
