"""Writes a dataset in another format. A new one is a module with `write`, and a line in `WRITERS`."""

import os
import shutil
import uuid
from pathlib import Path

from lightdet.data.dataset import Dataset
from lightdet.data.writers import coco, voc, yolo
from lightdet_edge.errors import InputError, suggestion

WRITERS = {"coco": coco.write, "voc": voc.write, "yolo": yolo.write}


def check_destination(folder: Path, to: str) -> None:
    if to not in WRITERS:
        raise InputError(f"Cannot write the format '{to}'. {suggestion(to, WRITERS)}")
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} is not empty. Give a new folder, so that nothing is overwritten.")


def write_dataset(dataset: Dataset, folder: Path, to: str) -> list[str]:
    """Write labels and copy images into a new folder, whole or not at all.

    Returns:
        A sentence for each thing that the format cannot hold.
    """
    check_destination(folder, to)
    folder = folder.resolve()
    partial = folder.with_name(f".{uuid.uuid4().hex}.partial")
    partial.mkdir(parents=True)
    try:
        losses = WRITERS[to](dataset, partial)
        os.replace(partial, folder)
    finally:
        shutil.rmtree(partial, ignore_errors=True)
    return losses
