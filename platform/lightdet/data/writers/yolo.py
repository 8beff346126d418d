"""YOLO in Ultralytics' layout: `images/SPLIT`, `labels/SPLIT` and `data.yaml`."""

from pathlib import Path

import numpy as np

from lightdet.data.dataset import Dataset, Points, Sample
from lightdet.data.findings import count
from lightdet.data.writers.base import ImageCopier
from lightdet.spec.documents import yaml_text


def write(dataset: Dataset, folder: Path) -> list[str]:
    copier = ImageCopier()
    for name, split in dataset.splits.items():
        (folder / "labels" / name).mkdir(parents=True)
        for sample in split:
            image = copier.copy(sample, folder / "images" / name)
            rows = [_row(sample, index) for index in np.flatnonzero(~sample.ignored).tolist()]
            (folder / "labels" / name / f"{image.stem}.txt").write_text("".join(rows))
    description = {name: f"images/{name}" for name in dataset.splits} | {"names": dict(enumerate(dataset.classes))}
    (folder / "data.yaml").write_text(yaml_text(description), "utf-8")

    losses, splits = [], dataset.splits.values()
    if ignored := sum(int(split.ignored.sum()) for split in splits):
        losses.append(f"YOLO cannot mark regions to ignore: {count(ignored, 'region')} left out, now background.")
    if several := sum(int((np.diff(split.part_starts) > 1).sum()) for split in splits):
        losses.append(f"YOLO has one outline a row: {count(several, 'object')} of several parts joined by thin lines.")
    if any(split.outlined.any() for split in splits):
        losses.append("YOLO keeps no box beside a polygon: the box becomes the polygon's bounds.")
    return losses


def _row(sample: Sample, index: int) -> str:
    if parts := sample.polygons[index]:
        points = _joined(parts)
    else:
        first, last = sample.boxes[index].reshape(2, 2)
        points = np.stack([(first + last) / 2, last - first])
    return " ".join([str(sample.class_ids[index]), *(f"{v:.7f}" for v in (points / sample.size).ravel())]) + "\n"


def _joined(parts: list[Points]) -> Points:
    """One outline that visits each part and comes back the same way, so the bridges have no area."""
    if len(parts) == 1:
        return parts[0]
    return np.concatenate([piece for part in parts for piece in (part, part[:1], parts[0][:1])])
