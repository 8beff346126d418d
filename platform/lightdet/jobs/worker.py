"""What each worker does: cache, train and, on the leader, export."""

import threading
import time
from functools import partial

import torch

from lightdet.data.cache import FittedImages, open_cache
from lightdet.jobs.networks import starting_network
from lightdet.jobs.records import PAUSE, JobFolder, JobRecord, Notes
from lightdet.jobs.results import hand_over
from lightdet.models.cost import count_parameters
from lightdet.models.rounding import simulate_int8
from lightdet.spec.job import JobSpec, seconds
from lightdet.store import patiently
from lightdet.training.group import Group, tune_process
from lightdet.training.learner import Learner
from lightdet.training.loop import Loop, Paused
from lightdet.training.reporting import EpochRecord, Monitor, Progress
from lightdet.training.schedule import Budget
from lightdet.training.validation import validate
from lightdet_edge.errors import LightdetError
from lightdet_edge.stored import Stored

_QAT_INPUTS = 48
_SPARE_SHARE, _MOST_SPARE_SECONDS = 0.015, 15
"""Of a time budget, in case the machine is busier at the end than it was at the start."""
_PROGRESS_EVERY = 0.5


class _FolderMonitor(Monitor):
    """Writes to the job's folder through its outbox, so that a slow store does not hold up training."""

    def __init__(self, folder: JobFolder) -> None:
        self._folder, self._notes, self._shown = folder, folder.notes(), (0.0, "")

    def _put(self, name: str, document: Stored) -> None:
        self._folder.outbox.post(name, partial(self._folder.put, name, document))

    def note(self, message: str) -> None:
        self._notes.append(message)
        self._put("notes.json", Notes(lines=self._notes))

    def progress(self, progress: Progress) -> None:
        if time.time() - self._shown[0] > _PROGRESS_EVERY or progress.activity != self._shown[1]:
            self._shown = time.time(), progress.activity
            self._put("progress.json", progress)

    def epoch(self, record: EpochRecord) -> None:
        self._put(f"epochs/{record.epoch}.json", record)


def device_of(spec: JobSpec) -> torch.device:
    if spec.train.device == "gpu" and not torch.cuda.is_available():
        raise LightdetError("There is a GPU, but torch cannot use it. Install its CUDA build, or set train.device=cpu.")
    return torch.device("cuda" if spec.train.device == "gpu" else "cpu")


def _prepare(
    folder: JobFolder, record: JobRecord, group: Group, monitor: Monitor, splits: list[str]
) -> tuple[Learner, dict[str, FittedImages]]:
    spec, dataset = record.spec, folder.dataset()
    tune_process(spec.train.threads or 1)
    wanted = {name: dataset.splits[name] for name in splits if name in dataset.splits}
    fitted = open_cache(list(wanted.values()), record.blueprint.card.layout, spec.data.cache_gb, monitor.counted)
    images = dict(zip(wanted, fitted, strict=True))
    if group.leads and (uncached := sum(len(each.split) - each.cached for each in fitted)):
        monitor.note(
            f"{uncached:,} images do not fit the cache's disk budget (data.cache_gb), and are decoded on each use."
        )
    network = patiently(starting_network, spec, record.blueprint, record.weights)
    if spec.train.qat:
        from lightdet.export.int8 import SAFE_WEIGHT_LEVELS

        simulate_int8(network, torch.from_numpy(images["train"].inputs(_QAT_INPUTS)), SAFE_WEIGHT_LEVELS)
    return Learner(network, spec.train, group, backbone_lr=spec.train.backbone_lr if spec.is_pretrained else 1), images


def work(folder: JobFolder, group: Group, import_seconds: float) -> None:
    """Run a job whose spec is resolved. `import_seconds`, the CPU time of this worker's imports, gauges the machine."""
    spec, monitor = (record := folder.record()).spec, _FolderMonitor(folder)
    try:
        learner, images = _prepare(folder, record, group, monitor, ["val", "train", *["test"] * bool(record.search)])
        # Export, the report and registration come out of the budget. They scale with the machine, weights and images.
        scored = len(images["val"].split) / 2500 + (0.5 + len(images["test"].split) / 800 if "test" in images else 0)
        finishing = import_seconds * (1.85 + count_parameters(learner.network) / 2e7 + scored)
        allowed = seconds(spec.time) if spec.time else None
        deadline = allowed and record.launched + allowed - finishing - min(_MOST_SPARE_SECONDS, _SPARE_SHARE * allowed)
        if group.leads and deadline and deadline < time.time():
            monitor.note(f"Starting and finishing take all of the {spec.time} budget, so there is no time to learn.")
        loop = Loop(spec, learner, images, group, folder.checkpoints, monitor, Budget(record.launched, deadline))
        if spec.min_workers and group.leads:
            threading.Thread(target=_pause_when_asked, args=(folder, loop), daemon=True).start()
        outcome = loop.run()
        # Only now, and only once, so that nothing is ever chosen by it.
        test = validate(loop.best(), images["test"], group) if "test" in images else None
        detections = loop.best_detections()
        if outcome:
            monitor.progress(Progress(activity="Exporting", fraction=1))
            outcome.test = test.metrics if test else None
            hand_over(folder, loop.best(), outcome, detections, images["val"])
    except Paused:
        pass
    finally:
        folder.outbox.flush()


def _pause_when_asked(folder: JobFolder, loop: Loop) -> None:
    while not folder.store.exists(folder.key(PAUSE)):
        time.sleep(2)
    loop.pause.set()


def train_leg(folder: JobFolder, group: Group, until: float) -> None:
    """Take a trial from its checkpoint to a share of its length. Its `time` is that of training alone."""
    spec, state = (record := folder.record()).spec, folder.checkpoints.state()
    learner, images = _prepare(folder, record, group, Monitor(), ["val", "train"])
    deadline = time.time() + seconds(spec.time) * (1 - (state.fraction if state else 0)) if spec.time else None
    budget = Budget(time.time(), deadline, pause_at=until)
    if outcome := Loop(spec, learner, images, group, folder.checkpoints, Monitor(), budget).run():
        folder.put("outcome.json", outcome)
