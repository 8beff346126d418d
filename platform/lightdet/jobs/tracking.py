"""Keeps MLflow up to date with a job's folder, and registers its model. Any step can be made again."""

import traceback
from collections.abc import Callable
from threading import Event

from lightdet.data.dataset import Dataset
from lightdet.data.snapshot import load_training_list, save_snapshot, save_training_list
from lightdet.jobs.records import JobFolder
from lightdet.jobs.search.tracking import SearchTracker
from lightdet.registry import runs
from lightdet.registry.registration import register
from lightdet.registry.versions import GRAPH, REPORT, WEIGHTS, Lineage, find_version, read_lineage, snapshot_store
from lightdet.spec.settings import store_location

_SYNC_SECONDS = 5.0


class Tracker:
    def __init__(self, folder: JobFolder, dataset: Dataset, keep_run_id: Callable[[str], object]) -> None:
        self._folder, self._dataset, self._keep_run_id = folder, dataset, keep_run_id
        self.search = SearchTracker(folder, self._dataset) if folder.record().search else None
        self._run_id = self._snapshot = ""
        self._logged: int | None = None

    def follow(self, over: Event) -> None:
        # MLflow takes seconds to start, so it waits until the workers have.
        while not over.wait(_SYNC_SECONDS if self._run_id or self.search else 0.5):
            try:
                if self.search:
                    self.search.sync()
                if (progress := self._folder.progress()) and progress.epoch:
                    self._sync()
            except Exception:  # The next try, or the last one, makes up for it.
                traceback.print_exc()

    def _sync(self) -> None:
        if not self._run_id:
            parent = self.search.sync() if self.search else None
            run_id = runs.open_run(self._folder.job, self._folder.record().spec, self._dataset, parent)
            self._keep_run_id(run_id)
            self._run_id = run_id
        # Forgotten meanwhile, since a request that fails may still have been carried out.
        logged, self._logged = self._logged, None
        logged = runs.last_logged_epoch(self._run_id) if logged is None else logged
        if records := self._folder.epochs_after(logged):
            runs.log_epochs(self._run_id, records)
        self._logged = logged + len(records)
        self._snapshot = self._snapshot or save_snapshot(self._dataset, self._folder.store)

    def register(self) -> str:
        self._sync()
        folder, record, outcome = self._folder, self._folder.record(), self._folder.outcome()
        assert outcome
        runs.log_best(self._run_id, outcome.metrics, outcome.best_epoch)
        runs.log_file(self._run_id, REPORT, folder.store.get(folder.key(REPORT)))
        if outcome.score is not None:
            record.blueprint.card.score = outcome.score
        lineage = Lineage(
            job=folder.job,
            spec=record.spec.model_dump(mode="json"),
            blueprint=record.blueprint,
            outcome=outcome,
            dataset_hash=record.dataset_hash,
            made_val=self._dataset.about.made_val,
            snapshot=self._snapshot,
            trained_on=self._training_list(record.spec.init),
            store=store_location(),
        )
        files = [folder.store.get(folder.key(file)) for file in (GRAPH, WEIGHTS)]
        model = register(record.spec.name, self._run_id, lineage, *files)
        if self.search:
            self.search.conclude(model, outcome)
        return model

    def _training_list(self, init: str | None) -> str:
        store, digests = self._folder.store, set(self._dataset.splits["train"].digests)
        if init:
            parent = read_lineage(find_version(init))
            digests |= load_training_list(parent.trained_on, snapshot_store(parent, store))
        return save_training_list(digests, store)
