"""Scores a model file by running it as a device would."""

from lightdet.data.dataset import Dataset, Split
from lightdet.data.memo import Progress, no_progress
from lightdet.evaluation.metrics import Metrics, score_detections
from lightdet_edge import Detections, Detector
from lightdet_edge.errors import InputError
from lightdet_edge.postprocess import SCORE_FLOOR


def check_classes(dataset: Dataset, classes: list[str]) -> None:
    if not set(dataset.classes) & set(classes):
        raise InputError(
            f"The dataset's classes {dataset.classes[:10]} share no name with the model's {classes[:10]}. "
            "Match them with --set data.rename.OLD=NEW."
        )


def score_detector(detector: Detector, dataset: Dataset, split_name: str, progress: Progress = no_progress) -> Metrics:
    """A class that only the dataset has scores 0. One that only the model has is not scored."""
    split = dataset.split(split_name)
    check_classes(dataset, detector.card.classes)
    return score_detections(split, dataset.classes, detect_all(detector, split, progress))


def detect_all(detector: Detector, split: Split, progress: Progress = no_progress) -> list[Detections]:
    detections = []
    for done, file in enumerate(split.files, 1):
        detections.append(detector(file, score=SCORE_FLOOR))
        progress("Scoring", done, len(split))
    return detections
