"""The process that runs a job: it starts Ray, keeps MLflow up to date, and registers the model.

It has a session of its own, and its output goes to the job's log. It stops when its standard input closes,
which is how it learns that the client has cancelled or died.
"""

import os
import shutil
import sys
import threading
import traceback
from pathlib import Path
from typing import NoReturn

from joblib import cpu_count

from lightdet.data.findings import count
from lightdet.data.snapshot import load_training_list, save_snapshot, save_training_list
from lightdet.jobs.embedded_ray import start_ray
from lightdet.jobs.launching import CANCEL
from lightdet.jobs.processes import end_session
from lightdet.jobs.records import JobFolder, Notes, Status
from lightdet.registry import runs
from lightdet.registry.registration import register
from lightdet.registry.versions import GRAPH, WEIGHTS, Lineage, find_version, read_lineage, snapshot_store
from lightdet.spec.settings import store_location
from lightdet.store import open_store
from lightdet.training.plan import resolve
from lightdet.training.reporting import Progress
from lightdet_edge.errors import LightdetError

_SYNC_SECONDS = 5.0
_RUN_STATUS = {"succeeded": "FINISHED", "failed": "FAILED"}


class Driver:
    def __init__(self, folder: JobFolder, scratch: Path) -> None:
        self._folder, self._scratch = folder, scratch
        self._record, self._dataset = folder.record(), folder.dataset()
        self._trained, self._record_lock = threading.Event(), threading.Lock()
        self._logged: int | None = None
        self._snapshot = ""

    def run(self) -> NoReturn:
        threading.Thread(target=self._stop_with_client, daemon=True).start()
        try:
            if not self._folder.outcome():
                self._train()
            self._finish("succeeded", model=self._register(), exit_status=0)
        except Exception as error:
            traceback.print_exc()
            message = str(error) if isinstance(error, LightdetError | OSError) else f"{type(error).__name__}: {error}"
            self._finish("failed", error=message, exit_status=getattr(error, "exit_status", 1))

    def _train(self) -> None:
        spec, cores = self._record.spec, cpu_count()
        resources = start_ray(self._scratch, max(cores, spec.workers or 1))
        spec = resolve(spec, len(self._dataset.splits["train"]), cores, int(resources.get("GPU", 0)))
        self._update(spec=spec)
        length = count(spec.epochs, "epoch") if spec.epochs else spec.time
        workers = count(spec.workers or 1, f"{spec.train.device.upper()} worker")
        self._folder.put(
            "notes.json", Notes(lines=[f"Training for {length} on {workers}, in batches of {spec.train.batch_size}."])
        )

        from lightdet.jobs.ray_train import run_workers

        (tracker := threading.Thread(target=self._track, daemon=True)).start()
        try:
            run_workers(self._folder.job, spec, self._scratch)
        finally:
            self._trained.set()
            tracker.join()

    def _track(self) -> None:
        # MLflow takes seconds to start, so it waits until the workers have.
        while not self._trained.wait(_SYNC_SECONDS if self._logged is not None else 0.5):
            try:
                if (progress := self._folder.progress()) and progress.epoch:
                    self._sync()
            except Exception:  # The next try, or the last one, makes up for it.
                traceback.print_exc()

    def _sync(self) -> str:
        """Bring MLflow and the snapshot up to date, and return the run's id."""
        run_id = self._record.run_id or runs.start_run(self._folder.job, self._record.spec, self._dataset)
        if self._logged is None:
            self._update(run_id=run_id)
            runs.set_status(run_id, "RUNNING")
            self._logged = runs.last_logged_epoch(run_id)
        if records := self._folder.epochs_after(self._logged):
            runs.log_epochs(run_id, records)
            self._logged = records[-1].epoch
        self._snapshot = self._snapshot or save_snapshot(self._dataset, self._folder.store)
        return run_id

    def _register(self) -> str:
        folder, record = self._folder, self._record
        folder.put("progress.json", Progress(activity="Registering", fraction=1))
        run_id, outcome = self._sync(), folder.outcome()
        assert outcome
        runs.log_best(run_id, outcome.metrics, outcome.best_epoch)
        lineage = Lineage(
            job=folder.job,
            spec=record.spec.model_dump(mode="json"),
            blueprint=record.blueprint,
            outcome=outcome,
            dataset_hash=record.dataset_hash,
            made_val=self._dataset.about.made_val,
            snapshot=self._snapshot,
            trained_on=self._training_list(),
            store=store_location(),
        )
        return register(record.spec.name, run_id, lineage, *(folder.store.get(folder.key(f)) for f in (GRAPH, WEIGHTS)))

    def _training_list(self) -> str:
        store, digests = self._folder.store, set(self._dataset.splits["train"].digests)
        if self._record.spec.init:
            parent = read_lineage(find_version(self._record.spec.init))
            digests |= load_training_list(parent.trained_on, snapshot_store(parent, store))
        return save_training_list(digests, store)

    def _update(self, **changes: object) -> None:
        with self._record_lock:
            self._record = self._folder.update(**changes)

    def _stop_with_client(self) -> None:
        self._finish("cancelled" if os.read(sys.stdin.fileno(), len(CANCEL)) == CANCEL else "interrupted")

    def _finish(self, status: Status, **changes: object) -> NoReturn:
        self._record_lock.acquire()  # For good: the first ending stands.
        try:
            self._folder.update(status=status, **changes)
            if self._record.run_id:
                runs.set_status(self._record.run_id, _RUN_STATUS.get(status, "KILLED"))
            for file in (GRAPH, WEIGHTS) if status == "succeeded" else ():
                self._folder.store.delete(self._folder.key(file))
        except Exception:
            traceback.print_exc()
        finally:
            # Nothing in this Ray outlives the job, and killing it is seconds faster than asking it to stop.
            end_session(os.getpid())
            shutil.rmtree(self._scratch, ignore_errors=True)
            os._exit(0)


def main() -> NoReturn:
    Driver(JobFolder(open_store(), sys.argv[1]), Path(sys.argv[2])).run()
