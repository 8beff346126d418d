"""A job file, flags and a preset become one validated `JobSpec`."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from lightdet.spec.base import describe, merged
from lightdet.spec.data import DataSpec
from lightdet.spec.documents import DocumentError, FilePath, read_yaml
from lightdet.spec.job import JobSpec
from lightdet.spec.model import Blueprint, ModelSpec
from lightdet.spec.presets import PRESETS
from lightdet_edge.errors import refuse, suggestion

_SECTIONS = ("model", "train", "augment", "policy", "rollout", "search")
_QAT_RECIPE = {
    "model": {"freeze": 0},
    "train": {
        "optimizer": "adamw",
        "lr": 5e-4,
        "backbone_lr": 0.25,
        "backbone_hold": 0,
        "amp": False,
        "schedule": "cosine",
    },
    "augment": {"crop": 1, "focus": 0, "mosaic": 0},
}


def gather_settings(file: FilePath | None, overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Lay overrides over a job or fleet file. Their keys may be dotted, as `train.lr`."""
    settings = _read_job_file(Path(file)) if file else {}
    if overrides.get("epochs") is not None or overrides.get("time") is not None:
        settings = {key: value for key, value in settings.items() if key not in ("epochs", "time")}
    return merged(settings, _nested(overrides))


def _nested(flat: Mapping[Any, Any]) -> dict[str, Any]:
    result: dict[str, Any] = {}
    for key, value in flat.items():
        if key == "data" and not isinstance(value, Mapping | None):
            value = {"sources": value}
        if key in _SECTIONS and value is None:  # A heading whose lines are all commented out.
            continue
        section, is_space, searched = str(key).partition("search.space.")  # What follows is one key, dots and all.
        for part in reversed(["search", "space", searched] if is_space and not section else str(key).split(".")):
            value = {part: value}
        result = merged(result, value)
    return result


def _read_job_file(path: Path) -> dict[str, Any]:
    if path.is_dir():
        raise DocumentError("this is a folder, not a YAML file. Give a dataset with --data.", file=path)
    document = read_yaml(path)
    if not isinstance(document, dict):
        raise DocumentError("this file must hold `key: value` lines.", file=path)
    if "names" in document and "data" not in document:
        raise DocumentError("this describes a dataset. Give it with --data.", file=path)
    settings = _nested(document)

    def beside_file(value: Any) -> Any:
        if isinstance(value, list):
            return [beside_file(item) for item in value]
        is_path = isinstance(value, str) and "://" not in value and value.lower() not in ("true", "false", "yes", "no")
        return os.path.join(path.parent, os.path.expanduser(value)) if is_path else value

    for section, key in (("data", "sources"), ("data", "images"), ("model", "pretrained")):
        if isinstance(settings.get(section), dict) and key in settings[section]:
            settings[section][key] = beside_file(settings[section][key])
    return settings


def job_spec(settings: Mapping[str, Any], parent: Blueprint | None = None) -> JobSpec:
    """Validate settings over their preset, reporting every fault at once.

    Args:
        parent: the model that `init` names. Its architecture and size become the defaults.
    """
    problems = []
    name = str(settings.get("preset", parent.preset if parent else JobSpec.model_fields["preset"].default))
    if name not in PRESETS:
        problems.append(f"preset: '{name}' is not a preset. {suggestion(name, PRESETS)}")
    base = {"preset": name, **(PRESETS[name].settings if name in PRESETS else {})}
    if parent and parent.preset == name:
        base |= {"model": parent.model.model_dump(), "size": parent.card.layout.size}
    if isinstance(settings.get("train"), Mapping) and settings["train"].get("qat"):
        base = merged(base, _QAT_RECIPE)
    layered = merged(base, settings)
    if layered.get("epochs") is not None and layered.get("time") is not None:
        problems.append("epochs, time: give one or the other.")
    try:
        spec = JobSpec.model_validate(layered)
    except ValidationError as error:
        problems += [*describe(error, JobSpec), *_conflicts_among_the_rest(layered, error)]
        raise refuse("The job", problems) from None
    if problems := problems + list(_conflicts(spec)):
        raise refuse("The job", problems)
    return spec


def own_settings(spec: JobSpec) -> dict[str, Any]:
    """What a job file must say to give this spec: only where it differs from its preset."""

    def differences(own: Mapping[str, Any], usual: Mapping[str, Any]) -> dict[str, Any]:
        return {
            key: differences(value, usual[key]) if isinstance(value, dict) and usual.get(key) else value
            for key, value in own.items()
            if value != usual.get(key)
        }

    whole = spec.model_dump(mode="json")
    if spec.init:  # Its parent's architecture, and not the preset's, would fill in the rest.
        return whole
    named = {"name": spec.name, "preset": spec.preset, "data": {"sources": spec.data.sources}}
    return merged(named, differences(whole, job_spec(named).model_dump(mode="json")))


def data_spec(settings: Mapping[str, Any]) -> DataSpec:
    try:
        return DataSpec.model_validate(settings)
    except ValidationError as error:
        raise refuse("The data setting", describe(error, DataSpec)) from None


def _conflicts_among_the_rest(settings: Mapping[str, Any], error: ValidationError) -> list[str]:
    faulty = {item["loc"][0] for item in error.errors() if item["type"] != "extra_forbidden"}
    sound = {key: value for key, value in settings.items() if key not in faulty}
    return list(_conflicts(JobSpec.model_validate(sound | {"name": "x", "data": {"sources": "x"}}, extra="ignore")))


def _conflicts(spec: JobSpec) -> Iterator[str]:
    model, step = spec.model, spec.model.size_step
    if spec.size and any(side % step for side in spec.size):
        nearest = "x".join(str(max(step, round(side / step) * step)) for side in spec.size)
        yield f"size: the feature pyramid needs sides that are multiples of {step}. Use --size {nearest}."
    if spec.train.batch_size and spec.workers and spec.train.batch_size % spec.workers:
        yield f"train.batch_size: {spec.train.batch_size} images do not divide among {spec.workers} workers."
    if spec.min_workers and spec.min_workers > (spec.workers or 0):
        yield "min_workers: give `workers` too, and no fewer than this."
    if model.prune_grid and (model.tiles != (1, 1) or spec.augment.multi_scale):
        yield "model.prune_grid: it needs one fixed grid. Turn off model.tiles and augment.multi_scale."
    if spec.train.compile and spec.augment.multi_scale:
        yield "train.compile: it needs one input size. Turn off augment.multi_scale."
    if spec.train.qat and not spec.init:
        yield "train.qat: it fine-tunes a trained model. Name one with --init."
    yield from _architecture_conflicts(model)


def _architecture_conflicts(model: ModelSpec) -> Iterator[str]:
    strides = model.strides
    if model.neck == "ssd":
        allowed = [[16 << level for level in range(count)] for count in range(2, 7)]
    elif model.neck == "hypercolumn":
        allowed = [[4], [8], [16]]
    else:
        allowed = [[4, 8, 16, 32], [8, 16, 32], [16, 32]]
    if strides not in allowed:
        yield f"model.strides: the {model.neck} neck gives {' or '.join(map(str, allowed))}, not {strides}."
    elif len(model.anchor_counts) != len(strides):
        yield f"model.anchors.per_level: give one number, or one for each of the {len(strides)} levels."
    elif model.anchors.sizes and len(model.anchors.sizes) != sum(model.anchor_counts):
        yield f"model.anchors.sizes: this model needs {sum(model.anchor_counts)}, not {len(model.anchors.sizes)}."
    if model.polygons and model.head == "multibox":
        yield "model.polygons: the multibox head predicts boxes only. Use a lightdet or poly-yolo preset."
    if model.refine and model.head != "aligned":
        yield "model.refine: only the aligned head has a second stage. Set model.head=aligned."
