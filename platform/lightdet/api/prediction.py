"""Using a model: on images, and against labels."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from lightdet.api.arguments import Data, dataset_to_score
from lightdet.data.dataset import About, Dataset, Sample, Split
from lightdet.evaluation.files import score_files
from lightdet.evaluation.metrics import Metrics
from lightdet.evaluation.scoring import score_detector
from lightdet.reports.saving import Pictures
from lightdet.spec.base import Settings, flattened
from lightdet.spec.documents import FilePath
from lightdet.training.reporting import Monitor
from lightdet_edge import Detector
from lightdet_edge.errors import InputError
from lightdet_edge.sources import Prediction, find_sources, predictions
from lightdet_edge.video import is_live, is_video


def is_model_file(model: FilePath) -> bool:
    return str(model).lower().endswith(".onnx")


def load_detector(model: FilePath) -> Detector:
    """`model` is `NAME`, `NAME/3`, `NAME@alias` or an .onnx file."""
    if is_model_file(model):
        return Detector(model)
    from lightdet.registry.versions import GRAPH, fetch, find_version

    return Detector(fetch(find_version(str(model)), GRAPH))


def predict(
    model: FilePath,
    *sources: FilePath | Sequence[FilePath],
    score: float | None = None,
    save: FilePath | None = None,
    to: str | None = None,
    frames: int | None = None,
    each: Callable[[Prediction], None] | None = None,
) -> list[Prediction]:
    """Detect objects in images, folders, videos and streams. Unreadable images are raised after the rest are done.

    Args:
        save: a folder for pictures of the detections.
        to: write the images and their detections into `save` as a `coco`, `yolo` or `voc` dataset instead.
        frames: stop each video or stream after this many.
        each: called with each result as soon as it is ready. A stream's results are then not kept.
    """
    found = find_sources(given := flattened(sources))
    if to:
        from lightdet.data.writers import check_destination, write_dataset

        if not save:
            raise InputError("--to needs a folder for the labels: add --save DIR.")
        if any(map(is_video, found)):
            raise InputError("--to writes labels for image files. Save the video's frames as images first.")
        check_destination(Path(save), to)
    pictures = Pictures(found, given, Path(save)) if save and not to else None
    detector, results = load_detector(model), []
    try:
        for pixels, result in predictions(detector, found, score=score, frames=frames):
            if not (each and is_live(result.image)):
                results.append(result)
            if pictures:
                pictures.add(pixels, result)
            if each:
                each(result)
    finally:
        if pictures:
            pictures.close()
        if to and save and results:
            split = Split.of(map(_sample, results))
            write_dataset(Dataset(About(format=to, classes=detector.card.classes), {"train": split}), Path(save), to)
    return results


def evaluate(
    model: FilePath, data: Data, *, split: str | None = None, settings: Settings = None, monitor: Monitor | None = None
) -> Metrics:
    """COCO metrics of a model on a split: `val` by default, or `all`."""
    monitor, detector = monitor or Monitor(), load_detector(model)
    dataset, split = dataset_to_score(data, split, settings, monitor)
    metrics = score_detector(detector, dataset, split, monitor.counted)
    if unknown := [
        name for name, ap in metrics.per_class.items() if ap is not None and name not in detector.card.classes
    ]:
        monitor.note(f"The model does not know {', '.join(unknown)}, so each scores 0.")
    return metrics


def evaluate_results(truth: FilePath, results: FilePath) -> Metrics:
    """COCO metrics of any tool's results file."""
    return score_files(truth, results)


def _sample(result: Prediction) -> Sample:
    found = result.detections
    polygons = [[polygon] for polygon in found.polygons] if found.polygons else [[] for _ in found.boxes]
    class_ids, ignored = found.class_ids.astype(np.int32), np.zeros(len(found), bool)
    return Sample(result.image, "", result.size, found.boxes, class_ids, ignored, polygons)
