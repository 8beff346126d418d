"""Using a model: on images, and against labels."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from lightdet.api.arguments import Data, Settings, dataset_to_score
from lightdet.data.dataset import About, Dataset, Sample, Split
from lightdet.evaluation.files import score_files
from lightdet.evaluation.metrics import Metrics
from lightdet.evaluation.scoring import score_detector
from lightdet.reports.drawing import draw_detections, save_picture
from lightdet.spec.base import refuse
from lightdet.spec.documents import FilePath
from lightdet.training.reporting import Monitor
from lightdet_edge import Detections, Detector
from lightdet_edge.card import Size
from lightdet_edge.errors import InputError
from lightdet_edge.images import UnreadableImage, find_images, read_image, size_of


@dataclass(frozen=True)
class Prediction:
    image: str
    size: Size
    detections: Detections


def load_detector(model: FilePath) -> Detector:
    """`model` is `NAME`, `NAME/3`, `NAME@alias` or an .onnx file."""
    if str(model).lower().endswith(".onnx"):
        return Detector(model)
    from lightdet.registry.versions import GRAPH, fetch, find_version

    return Detector(fetch(find_version(str(model)), GRAPH))


def predict(
    model: FilePath,
    *sources: FilePath,
    score: float | None = None,
    save: FilePath | None = None,
    to: str | None = None,
    each: Callable[[Prediction], None] | None = None,
) -> list[Prediction]:
    """Detect objects in image files and folders. Unreadable images are raised together, after the rest are done.

    Args:
        save: a folder for pictures of the detections.
        to: write the images and their detections into `save` as a `coco`, `yolo` or `voc` dataset instead.
        each: called with each result as soon as it is ready.
    """
    files = list(dict.fromkeys(file for source in sources for file in find_images(Path(source))))
    if to:
        from lightdet.data.writers import check_destination, write_dataset

        if not save:
            raise InputError("--to needs a folder for the labels: add --save DIR.")
        check_destination(Path(save), to)
    pictures = _picture_paths(files, sources, Path(save)) if save and not to else {}
    detector, results, problems = load_detector(model), [], []
    for file in files:
        try:
            pixels = read_image(file)
        except UnreadableImage as error:
            problems.append(str(error))
            continue
        results.append(result := Prediction(str(file), size_of(pixels), detector(pixels, score=score)))
        if pictures:
            save_picture(draw_detections(pixels, result.detections), pictures[file])
        if each:
            each(result)
    if to and save:
        labelled = Dataset(About(format=to, classes=detector.card.classes), {"train": Split.of(map(_sample, results))})
        write_dataset(labelled, Path(save), to)
    if problems:
        raise refuse("The input", problems)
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


def _picture_paths(files: Sequence[Path], sources: Sequence[FilePath], folder: Path) -> dict[Path, Path]:
    """Pictures keep their images' names, and their folders below the one that all share."""
    places = {file: Path(os.path.abspath(file)) for file in files}
    shared = os.path.commonpath([place.parent for place in places.values()])
    pictures = {file: folder / place.relative_to(shared) for file, place in places.items()}
    originals = {file.resolve() for file in files}
    inside = any(
        Path(source).is_dir() and folder.resolve().is_relative_to(Path(source).resolve()) for source in sources
    )
    if inside or any(picture.resolve() in originals for picture in pictures.values()):
        raise InputError(f"--save {folder} would put pictures over or among the images. Give another folder.")
    return pictures


def _sample(result: Prediction) -> Sample:
    found = result.detections
    polygons = [[polygon] for polygon in found.polygons] if found.polygons else [[] for _ in found.boxes]
    class_ids, ignored = found.class_ids.astype(np.int32), np.zeros(len(found), bool)
    return Sample(result.image, "", result.size, found.boxes, class_ids, ignored, polygons)
