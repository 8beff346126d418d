"""Everything that is checked and fitted before Ray starts."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from lightdet.data.dataset import Dataset
from lightdet.data.findings import count, raise_errors
from lightdet.data.geometry import centre_cells, fit_anchors, input_size, object_sizes
from lightdet.data.opening import open_dataset
from lightdet.data.summary import DataReport, summarise
from lightdet.jobs.search.space import backbones_of, with_default_space
from lightdet.models.pretrained import OWN_BACKBONES, TIMM_NAMES, weights_file
from lightdet.registry.versions import find_version, read_lineage
from lightdet.spec.job import JobSpec
from lightdet.spec.loading import job_spec
from lightdet.spec.model import Blueprint
from lightdet.spec.presets import PRESETS
from lightdet.spec.search import SearchSpec
from lightdet.training.reporting import Monitor, Progress
from lightdet_edge.card import Layout, ModelCard
from lightdet_edge.errors import InputError, listed

_FINDINGS_SHOWN = 8


class Checked(NamedTuple):
    dataset: Dataset
    layout: Layout
    report: DataReport


def load_spec(settings: Mapping[str, Any]) -> tuple[JobSpec, Blueprint | None]:
    """The spec, and the blueprint of the model that it fine-tunes."""
    if not settings.get("init"):
        return job_spec(settings), None
    version = find_version(str(settings["init"]))
    parent = read_lineage(version).blueprint
    return job_spec({**settings, "init": version.model}, parent), parent


def check_data(spec: JobSpec, monitor: Monitor) -> Checked:
    dataset = open_dataset(spec.data, progress=monitor.counted)
    layout = _layout(spec, dataset)
    return Checked(dataset, layout, summarise(dataset, layout, spec.data.sources[0]))


def _layout(spec: JobSpec, dataset: Dataset) -> Layout:
    model = spec.model
    side = PRESETS[spec.preset].size
    size = spec.size or (input_size(side, dataset.splits["train"], spec) if "train" in dataset.splits else (side, side))
    return Layout(size=size, resize=model.resize, tiles=model.tiles, tile_overlap=model.tile_overlap)


def plan_job(spec: JobSpec, parent: Blueprint | None, monitor: Monitor) -> tuple[Dataset, Blueprint]:
    dataset, layout, report = check_data(spec, monitor)
    raise_errors(report.findings)
    # Findings about the whole dataset must not be crowded out by those about single files.
    findings = sorted(report.findings, key=lambda finding: finding.file not in spec.data.sources)
    for finding in findings[:_FINDINGS_SHOWN]:
        monitor.note(f"{finding.severity}: {finding}")
    if len(findings) > _FINDINGS_SHOWN:
        monitor.note(f"... and {len(findings) - _FINDINGS_SHOWN:,} more, which `data check` lists.")
    if spec.model.polygons and not report.splits["train"].polygons:
        raise InputError(
            "This model predicts polygons, and the dataset has boxes only. Add --set model.polygons=false."
        )

    blueprint = draw_blueprint(spec, dataset, layout, parent)
    _try_parts(spec, blueprint, parent)
    splits = ", ".join(f"{count(split.images, 'image')} in {name}" for name, split in report.splits.items())
    classes = count(len(dataset.classes), "class", "classes")
    monitor.note(f"{splits}; {classes}; {spec.preset} at {layout.size[0]}x{layout.size[1]}.")
    if parent:
        new = [name for name in dataset.classes if name not in parent.card.classes]
        monitor.note(f"Fine-tuning {spec.init}. " + (f"New to it: {listed(new)}." if new else "It knows every class."))
    if blueprint.cells:
        monitor.note(_pruning_note(blueprint, dataset))
    if not parent and not spec.model.pretrained:
        reason = " has no published weights, so it" * (spec.model.backbone in OWN_BACKBONES)
        monitor.note(f"The {spec.model.backbone} backbone{reason} starts from random weights.")
    return dataset, blueprint


def plan_search(search: SearchSpec, spec: JobSpec, blueprint: Blueprint, monitor: Monitor) -> SearchSpec:
    """With its space filled in, and the weights of every backbone in it fetched."""
    search = with_default_space(search, spec, blueprint.card.layout.size)
    for backbone in [] if spec.init else backbones_of(spec, search)[1:]:
        monitor.progress(Progress(activity=f"Fetching {backbone}"))
        weights_file(spec.model.model_copy(update={"backbone": backbone}))
    return search


def blueprint_for(spec: JobSpec, dataset: Dataset) -> Blueprint:
    """Of a search's trial, whose dataset has been checked."""
    parent = read_lineage(find_version(spec.init)).blueprint if spec.init else None
    return draw_blueprint(spec, dataset, _layout(spec, dataset), parent)


def draw_blueprint(spec: JobSpec, dataset: Dataset, layout: Layout, parent: Blueprint | None = None) -> Blueprint:
    model, train = spec.model, dataset.splits["train"]
    anchors = fit_anchors(object_sizes(train, layout), model, layout.size)
    # Inherited weights predict boxes relative to the parent's anchors.
    if parent and (parent.model.anchors, parent.model.strides) == (model.anchors, model.strides):
        anchors = parent.anchors
    cells = [np.unique(centre_cells(train, layout, s)).tolist() for s in model.strides] if model.prune_grid else None
    card = ModelCard(
        classes=dataset.classes,
        layout=layout,
        **model.model_dump(include={"score", "iou", "vote", "max_detections"}, exclude_none=True),
    )
    return Blueprint(preset=spec.preset, model=model, card=card, anchors=anchors, cells=cells)


def _try_parts(spec: JobSpec, blueprint: Blueprint, parent: Blueprint | None) -> None:
    """Fetch the weights, and build what the spec alone cannot vouch for. The usual job imports no torch here."""
    model = spec.model
    if spec.augment.transforms:
        from lightdet.data.transforms import try_transforms

        try_transforms(spec.augment, blueprint.card.layout.size)
    if parent and parent.model.backbone != model.backbone:
        raise InputError(f"init: {spec.init} has a {parent.model.backbone} backbone, not {model.backbone}.")
    if not parent:
        weights_file(model)
    is_familiar = model.backbone in OWN_BACKBONES or (model.backbone in TIMM_NAMES and model.backbone_width == 1)
    if not is_familiar or (parent.model != model if parent else isinstance(model.pretrained, str)):
        from lightdet.jobs.networks import starting_network

        starting_network(spec, blueprint)


def _pruning_note(blueprint: Blueprint, dataset: Dataset) -> str:
    layout, levels = blueprint.card.layout, list(zip(blueprint.model.strides, blueprint.cells or [], strict=True))
    total = sum(-(-layout.size[0] // stride) * -(-layout.size[1] // stride) for stride, _ in levels)
    kept = sum(len(cells) for _, cells in levels)
    seen = np.any([np.isin(centre_cells(dataset.splits["val"], layout, stride), cells) for stride, cells in levels], 0)
    return (
        f"Grid pruning drops {1 - kept / total:.1%} of the cells, and loses {1 - seen.mean():.1%} of the val objects."
    )
