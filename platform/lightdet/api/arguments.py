"""How the public functions' arguments become specs."""

import os
from collections.abc import Sequence
from typing import Any

from lightdet.data.dataset import Dataset
from lightdet.data.findings import raise_errors
from lightdet.data.opening import open_dataset
from lightdet.spec.base import Settings
from lightdet.spec.documents import FilePath
from lightdet.spec.loading import data_spec, gather_settings
from lightdet.training.reporting import Monitor
from lightdet_edge.errors import InputError

Data = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]
"""A folder, a dataset's own file, a zip or an s3:// URL; or several, to merge."""


def job_settings(file: FilePath | None, settings: Settings, **arguments: Any) -> dict[str, Any]:
    """The file, under the settings, under the arguments that were given."""
    given = {"data.sources" if key == "data" else key: value for key, value in arguments.items() if value is not None}
    return gather_settings(file, {**(settings or {}), **given})


def sound_dataset(data: Data, settings: Settings, monitor: Monitor, *, make_val: bool) -> Dataset:
    """Open a dataset, and raise if it has errors."""
    gathered = job_settings(None, settings, data=data)
    if others := sorted(gathered.keys() - {"data"}):
        raise InputError(f"Only data.* settings apply here, not '{others[0]}'.")
    dataset = open_dataset(data_spec(gathered["data"]), make_val=make_val, progress=monitor.counted)
    raise_errors(dataset.about.findings)
    if not dataset.splits:
        raise InputError("The dataset has no usable images. `lightdet-platform data check` says why.")
    return dataset


def dataset_to_score(data: Data, split: str | None, settings: Settings, monitor: Monitor) -> tuple[Dataset, str]:
    """By default the val split: the dataset's own, its only split if that is test, or the one that training makes."""
    dataset = sound_dataset(data, settings, monitor, make_val=False)
    split = split or ("test" if list(dataset.splits) == ["test"] else "val")
    if split == "val" and ("val" not in dataset.splits or not isinstance(data, str | os.PathLike)):
        dataset = sound_dataset(data, settings, monitor, make_val=True)
        if dataset.about.made_val:
            monitor.note("Scoring the val split that training holds out. --split all scores every image.")
    return dataset, split
