"""Models side by side."""

import csv
import io
import warnings
from collections.abc import Sequence

import numpy as np
from pydantic import BaseModel

from lightdet.api.arguments import Data, dataset_to_score
from lightdet.api.prediction import is_model_file, load_detector
from lightdet.data.dataset import Split
from lightdet.data.findings import count
from lightdet.data.snapshot import load_snapshot, load_training_list
from lightdet.evaluation.bootstrap import resampled_aps, resamples
from lightdet.evaluation.scoring import check_classes, detect_all
from lightdet.registry.versions import find_version, read_lineage, snapshot_store
from lightdet.spec.base import Settings, flattened
from lightdet.spec.documents import FilePath, checked_suffix
from lightdet.store import open_store
from lightdet.training.reporting import Monitor
from lightdet_edge.errors import InputError
from lightdet_edge.files import write_atomically

ALL_CLASSES = "(all)"


class Score(BaseModel):
    ap: float
    difference: float
    """From the first model's."""
    low: float
    high: float
    """The difference's 95% interval, over resamples of the images."""

    @property
    def verdict(self) -> str:
        return "better" if round(self.low, 3) > 0 else "worse" if round(self.high, 3) < 0 else "within noise"

    def __str__(self) -> str:
        return f"{self.ap:.3f}  {self.difference:+.3f} [{self.low:+.3f}, {self.high:+.3f}] {self.verdict}"


class Comparison(BaseModel):
    models: list[str]
    images: int
    overall: list[Score]
    """For each model."""
    per_class: dict[str, list[Score]]
    """For the classes that have objects."""

    @property
    def rows(self) -> list[tuple[str, list[Score]]]:
        return [(ALL_CLASSES, self.overall), *self.per_class.items()]

    def write_csv(self, out: FilePath) -> None:
        writer = csv.writer(text := io.StringIO())
        writer.writerow(["class", "model", *Score.model_fields])
        for name, scores in self.rows:
            for model, score in zip(self.models, scores, strict=True):
                writer.writerow([_as_text(name), _as_text(model), *(f"{value:.4f}" for _, value in score)])
        write_atomically(checked_suffix(out, ".csv"), text.getvalue().encode("utf-8-sig", "replace"))


def _as_text(cell: str) -> str:
    """A spreadsheet would run a formula."""
    return f"'{cell}" if cell.lstrip().startswith(tuple("=+-@")) else cell


def compare_models(
    *compared: FilePath | Sequence[FilePath],
    data: Data | None = None,
    split: str | None = None,
    settings: Settings = None,
    monitor: Monitor | None = None,
) -> Comparison:
    """Box AP on the same images, none of which any of the models trained on, and each model's gain on the first.

    Args:
        data: by default the validation snapshot of the last registered model.
    """
    if len(models := flattened(compared)) < 2:
        raise InputError("Give two models or more, as parts/1 parts/2.")
    monitor, store = monitor or Monitor(), open_store()
    versions = {model: find_version(str(model)) for model in models if not is_model_file(model)}
    lineages = [(lineage, snapshot_store(lineage, store)) for lineage in map(read_lineage, versions.values())]
    if data:
        dataset, split = dataset_to_score(data, split, settings, monitor)
    elif lineages and not split and not settings:
        dataset, split = load_snapshot(lineages[-1][0].snapshot, lineages[-1][1], "val"), "val"
        monitor.note(f"Scoring the val images of {list(versions.values())[-1].model}. --data gives others.")
    else:
        raise InputError("Give the images to compare them on, with --data.")
    seen = set[str]().union(*(load_training_list(lineage.trained_on, holder) for lineage, holder in lineages))
    images = Split.of(sample for sample in dataset.split(split) if sample.digest not in seen)
    if images.ignored.all():
        raise InputError("There is no labelled image that none of the models trained on. Give some with --data.")
    if left_out := len(dataset.split(split)) - len(images):
        monitor.note(f"Leaving out {count(left_out, 'image')} that one of the models trained on.")
    names, draws, aps = [versions[m].model if m in versions else str(m) for m in models], resamples(len(images)), []
    for name in names:
        check_classes(dataset, (detector := load_detector(name)).card.classes)
        aps.append(resampled_aps(images, dataset.classes, detect_all(detector, images, monitor.counted), draws))
    with warnings.catch_warnings(action="ignore"):  # A resample may have no objects at all.
        overall = _scores(np.nanmean(aps, 2))
    by_class = zip(dataset.classes, np.moveaxis(np.array(aps), 2, 0), strict=True)
    per_class = {name: _scores(own) for name, own in by_class if not np.isnan(own[0, 0])}
    return Comparison(models=names, images=len(images), overall=overall, per_class=per_class)


def _scores(aps: np.ndarray) -> list[Score]:
    """From (models, draws). Every model is scored on the same draws, so that their shared luck cancels."""
    differences = aps - aps[0]
    lows, highs = np.nanpercentile(differences[:, 1:], [2.5, 97.5], axis=1)
    rows = zip(aps[:, 0], differences[:, 0], lows, highs, strict=True)
    return [Score(ap=ap, difference=difference, low=low, high=high) for ap, difference, low, high in rows]
