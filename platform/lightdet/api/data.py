"""Looking at datasets, and converting them."""

from pathlib import Path

import numpy as np
from pydantic import BaseModel

from lightdet.api.arguments import Data, job_settings, sound_dataset
from lightdet.data.cache import FittedImages
from lightdet.data.findings import raise_errors
from lightdet.data.geometry import best_possible_recall, object_sizes, size_iou
from lightdet.data.summary import DataReport
from lightdet.data.writers import check_destination, write_dataset
from lightdet.jobs import planning
from lightdet.reports.drawing import draw_level, save_picture, sheet
from lightdet.reports.previews import augmented_sheet, plain_sheet
from lightdet.spec.base import Settings
from lightdet.spec.documents import FilePath
from lightdet.spec.job import JobSpec
from lightdet.training.reporting import Monitor
from lightdet_edge.card import Size
from lightdet_edge.preprocess import cut_views


class Converted(BaseModel):
    out: Path
    format: str
    images: dict[str, int]
    losses: list[str]
    """What the format cannot hold."""


class AnchorLevel(BaseModel):
    stride: int
    anchors: list[tuple[float, float]]


class AnchorReport(BaseModel):
    size: Size
    levels: list[AnchorLevel]
    best_possible_recall: float
    """The share of objects with an anchor whose sides are within four times their own."""
    mean_iou: float
    """Between each object's shape and its best anchor's."""
    picture: Path


def _checked(data: Data, settings: Settings, monitor: Monitor | None) -> tuple[JobSpec, planning.Checked]:
    spec, _ = planning.load_spec({"name": "unnamed"} | job_settings(None, settings, data=data))
    return spec, planning.check_data(spec, monitor or Monitor())


def check_data(data: Data, *, settings: Settings = None, monitor: Monitor | None = None) -> DataReport:
    """Run `submit`'s checks on a dataset. The report's `ok` says whether training can go ahead."""
    return _checked(data, settings, monitor)[1].report


def convert_data(
    data: Data, out: FilePath, *, to: str, settings: Settings = None, monitor: Monitor | None = None
) -> Converted:
    """Write a dataset into a new folder as `coco`, `voc` or `yolo`, with the splits that it has."""
    check_destination(Path(out), to)
    dataset, monitor = sound_dataset(data, settings, monitor or Monitor(), make_val=False), monitor or Monitor()
    if warnings := sum(finding.severity == "warning" for finding in dataset.about.findings):
        monitor.note(f"Warnings about the source: {warnings:,}. `data check` lists them.")
    losses = write_dataset(dataset, Path(out), to)
    return Converted(
        out=Path(out), format=to, images={name: len(s) for name, s in dataset.splits.items()}, losses=losses
    )


def preview_data(
    data: Data,
    out: FilePath = "preview.jpg",
    *,
    split: str = "train",
    count: int = 16,
    augment: bool = False,
    settings: Settings = None,
    monitor: Monitor | None = None,
) -> Path:
    """Save a sheet of labelled images, plain or as training would augment them."""
    spec, (dataset, layout, _) = _checked(data, settings, monitor)
    raise_errors(dataset.about.findings)
    if augment:
        page = augmented_sheet(dataset.split(split), dataset.classes, count, spec, layout)
    else:
        page = plain_sheet(dataset.split(split), dataset.classes, count, spec.seed)
    save_picture(page, Path(out))
    return Path(out)


def fit_anchors(
    data: Data, out: FilePath = "anchors.jpg", *, settings: Settings = None, monitor: Monitor | None = None
) -> AnchorReport:
    """The anchors that a job would train with, and a picture of each level's grid and anchors."""
    spec, (dataset, layout, report) = _checked(data, settings, monitor)
    raise_errors(report.findings)
    train, anchors = dataset.splits["train"], planning.draw_blueprint(spec, dataset, layout).anchors
    levels = [AnchorLevel(stride=stride, anchors=own) for stride, own in zip(spec.model.strides, anchors, strict=True)]
    pixels = cut_views(FittedImages(train, layout, {})[0], train.size_of(0), layout)[0][-1]
    save_picture(
        sheet([draw_level(pixels, level.stride, level.anchors) for level in levels], min(3, len(levels))), Path(out)
    )
    sizes, flat = object_sizes(train, layout), np.concatenate(anchors)
    return AnchorReport(
        size=layout.size,
        levels=levels,
        best_possible_recall=best_possible_recall(sizes, flat),
        mean_iou=float(size_iou(sizes, flat).max(1).mean()),
        picture=Path(out),
    )
