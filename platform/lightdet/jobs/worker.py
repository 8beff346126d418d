"""What each worker does: cache, train and, on the leader, export."""

import time
from concurrent.futures import Future, ThreadPoolExecutor

import torch

from lightdet.data.cache import open_cache
from lightdet.jobs.networks import is_pretrained, starting_network
from lightdet.jobs.records import JobFolder, Notes
from lightdet.models.cost import count_parameters
from lightdet.models.rounding import settle_weights, simulate_int8
from lightdet.models.weights import weights_bytes
from lightdet.registry.versions import GRAPH, WEIGHTS
from lightdet.spec.job import seconds
from lightdet.training.group import Group, tune_process
from lightdet.training.learner import Learner
from lightdet.training.loop import Loop
from lightdet.training.reporting import EpochRecord, Monitor, Progress
from lightdet.training.schedule import Budget
from lightdet_edge.stored import Stored

_IMAGES_CHECKED = 2
_QAT_INPUTS = 48
_SPARE_SHARE, _MOST_SPARE_SECONDS = 0.015, 15
"""Of a time budget, in case the machine is busier at the end than it was at the start."""
_PROGRESS_EVERY = 0.5


class _FolderMonitor(Monitor):
    """Writes to the job's folder on a thread of its own, so that a slow store does not hold up training."""

    def __init__(self, folder: JobFolder) -> None:
        self._folder, self._notes = folder, folder.notes()
        self._writer = ThreadPoolExecutor(1)
        self._last: Future[None] | None = None
        self._shown = (0.0, "")

    def _put(self, name: str, document: Stored) -> None:
        self._last = self._writer.submit(self._folder.put, name, document)

    def note(self, message: str) -> None:
        self._notes.append(message)
        self._put("notes.json", Notes(lines=self._notes))

    def progress(self, progress: Progress) -> None:
        is_due = time.time() - self._shown[0] > _PROGRESS_EVERY and (not self._last or self._last.done())
        if is_due or progress.activity != self._shown[1]:
            self._shown = time.time(), progress.activity
            self._put("progress.json", progress)

    def epoch(self, record: EpochRecord) -> None:
        self._put(f"epochs/{record.epoch}.json", record)

    def close(self) -> None:
        self._writer.shutdown()


def work(folder: JobFolder, group: Group, import_seconds: float) -> None:
    """Run a job whose spec is resolved. `import_seconds`, the CPU time of this worker's imports, gauges the machine."""
    record, dataset = folder.record(), folder.dataset()
    spec, layout = record.spec, record.blueprint.card.layout
    tune_process(spec.train.threads or 1)
    monitor = _FolderMonitor(folder)
    try:
        splits = [dataset.splits["val"], dataset.splits["train"]]
        val, train = open_cache(splits, layout, spec.data.cache_gb, monitor.counted)
        if group.leads and (uncached := len(val.split) + len(train.split) - val.cached - train.cached):
            monitor.note(
                f"{uncached:,} images do not fit the cache's disk budget (data.cache_gb), and are decoded on each use."
            )
        network = starting_network(spec, record.blueprint)
        if spec.train.qat:
            from lightdet.export.int8 import SAFE_WEIGHT_LEVELS

            simulate_int8(network, torch.from_numpy(train.inputs(_QAT_INPUTS)), SAFE_WEIGHT_LEVELS)
        learner = Learner(network, spec.train, group, backbone_lr=spec.train.backbone_lr if is_pretrained(spec) else 1)

        # Export and registration come out of the budget. They scale with the machine and the weights.
        finishing = import_seconds * (1.7 + count_parameters(network) / 2e7)
        allowed = seconds(spec.time) if spec.time else None
        deadline = allowed and record.launched + allowed - finishing - min(_MOST_SPARE_SECONDS, _SPARE_SHARE * allowed)
        if group.leads and deadline and deadline < time.time():
            monitor.note(f"Starting and finishing take all of the {spec.time} budget, so there is no time to learn.")
        images, budget = {"train": train, "val": val}, Budget(record.launched, deadline)
        outcome = Loop(spec, learner, images, group, folder.checkpoints, monitor, budget).run()
        if outcome:
            from lightdet.export.graph import export_graph  # Only the leader needs ONNX, and not before its first step.

            monitor.progress(Progress(activity="Exporting", fraction=1))
            settle_weights(learner.average)
            folder.store.put(folder.key(GRAPH), export_graph(learner.average, val.inputs(_IMAGES_CHECKED)))
            folder.store.put(folder.key(WEIGHTS), weights_bytes(learner.average))
            folder.put("outcome.json", outcome)
    finally:
        monitor.close()
