"""Scores a model file by running it as a device would."""

from lightdet.data.dataset import Dataset
from lightdet.data.memo import Progress, no_progress
from lightdet.evaluation.metrics import SCORE_FLOOR, Metrics, score_detections
from lightdet_edge import Detector
from lightdet_edge.errors import InputError


def score_detector(detector: Detector, dataset: Dataset, split_name: str, progress: Progress = no_progress) -> Metrics:
    """A class that only the dataset has scores 0. One that only the model has is not scored."""
    split = dataset.split(split_name)
    if not set(dataset.classes) & set(detector.card.classes):
        raise InputError(
            f"The dataset's classes {dataset.classes[:10]} share no name with the model's "
            f"{detector.card.classes[:10]}. Match them with --set data.rename.OLD=NEW."
        )
    detections = []
    for done, file in enumerate(split.files, 1):
        detections.append(detector(file, score=SCORE_FLOOR))
        progress("Scoring", done, len(split))
    return score_detections(split, dataset.classes, detections)
