"""The space of a search, and the spec of each point in it."""

from collections.abc import Iterator, Mapping
from typing import Any

from pydantic import ValidationError

from lightdet.models.pretrained import TIMM_NAMES
from lightdet.spec.base import describe, flat_settings, merged
from lightdet.spec.job import JobSpec
from lightdet.spec.loading import gather_settings, job_spec
from lightdet.spec.model import ModelSpec
from lightdet.spec.presets import PRESETS
from lightdet.spec.search import JobFile, Range, SearchSpec
from lightdet_edge.card import Size
from lightdet_edge.errors import InputError, refuse

_FIXED = ("name", "data", "preset", "epochs", "time", "workers", "min_workers", "init", "train.device", "train.threads")
"""What every trial must share, for them to be compared and placed."""
_BACKBONES = ["mobilenetv3-small", "mobilenetv4-small", "mobilenetv2", "mobilenetv3-large"]
_SIZE_SHARES = (0.5, 0.7, 0.85, 1, 1.25)


def search_spec(section: Any) -> SearchSpec:
    if isinstance(section, Mapping) and isinstance(section.get("space"), Mapping):
        section = {**section, "space": {key: _range(key, value) for key, value in _dotted(section["space"])}}
    try:
        return JobFile.model_validate({"name": "x", "data": {"sources": "x"}, "search": section or {}}).search
    except ValidationError as error:
        raise refuse("The search", describe(error, JobFile)) from None


def _range(key: str, value: Any) -> Range:
    if not isinstance(value, list | tuple | Mapping):
        raise refuse(
            "The search space", [f"{key}: give a list of choices, or {{low: 1, high: 2}} (found {value!r:.60})."]
        )
    try:
        return Range.model_validate(value if isinstance(value, Mapping) else {"choices": value})
    except ValidationError as error:
        raise refuse(
            "The search space", [f"{key}: {line.removeprefix(': ')}" for line in describe(error, Range)]
        ) from None


def _dotted(space: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Keys may be nested, as in the rest of the file."""
    for key, value in space.items():
        if isinstance(value, Mapping) and value and not value.keys() & Range.model_fields.keys():
            yield from _dotted(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def with_default_space(search: SearchSpec, spec: JobSpec, size: Size) -> SearchSpec:
    """Mining and anchors range round the preset's own values, whatever the job starts from."""
    space = dict(search.space)
    if not space:
        ohem = ModelSpec(**PRESETS[spec.preset].settings.get("model", {})).ohem
        if spec.model.ohem.fraction:
            space["model.ohem.fraction"] = Range(low=0.02, high=0.5, log=True)
        else:  # With no mining every negative counts, which is where a high ratio leads.
            low, high = (ohem.ratio / 3, ohem.ratio * 4) if ohem.ratio else (2, 200)
            space["model.ohem.ratio"] = Range(low=low, high=high, log=True)
        # One factor for all anchors keeps them in order. A half-input anchor has much further to shrink.
        space["model.anchors.scale"] = Range(low=0.1 if spec.model.anchors.fit == "half" else 0.5, high=2, log=True)
        space["model.anchors.aspect"] = Range(low=0.6, high=1 / 0.6, log=True)
        space["train.lr"] = Range(low=spec.train.lr / 3, high=spec.train.lr * 3, log=True)
        space["augment.strength"] = Range(low=0.6, high=1.6, log=True)
    if search.is_limited and not space.keys() & {"size", "model.backbone"}:
        sizes = ("x".join(str(max(32, round(side * share / 32) * 32)) for side in size) for share in _SIZE_SHARES)
        if len(choices := list(dict.fromkeys(sizes))) > 1:
            space["size"] = Range(choices=choices)
        if spec.model.backbone in TIMM_NAMES and spec.model.pretrained is True and not spec.init:
            space["model.backbone"] = Range(choices=list(dict.fromkeys([spec.model.backbone, *_BACKBONES])))
    return search.model_copy(update={"space": space})


def check_space(search: SearchSpec, spec: JobSpec) -> None:
    """Each key with each of its choices, or both ends of its range, must give a sound job."""
    problems = []
    for key, span in search.space.items():
        if any(f"{key}.".startswith(f"{fixed}.") for fixed in _FIXED):
            problems.append(f"{key}: every trial must share it. Search it with several jobs instead.")
            continue
        if key == "model.ohem.ratio" and spec.model.ohem.fraction:
            problems.append(f"{key}: it has no effect while model.ohem.fraction is set. Search that instead.")
        ends = [_whole(span.low), _whole(span.high)]
        for value in span.choices or ends:
            try:
                spec_at(spec, {key: value})
            except InputError as error:
                problems.append(str(error).partition("\n")[2].strip())
    if problems:
        raise refuse("The search space", list(dict.fromkeys(problems)))


def _whole(number: float | None) -> float | None:
    return int(number) if number is not None and number.is_integer() else number


def takes_whole_numbers(spec: JobSpec, key: str, span: Range) -> bool:
    try:
        spec_at(spec, {key: (span.low or 0) + 1e-3 * min(1, (span.high or 0) - (span.low or 0))})
    except InputError:
        return True
    return False


def spec_at(spec: JobSpec, params: Mapping[str, Any]) -> JobSpec:
    return job_spec(merged(spec.model_dump(mode="json"), gather_settings(None, params)))


def own_values(spec: JobSpec, search: SearchSpec, size: Size) -> dict[str, Any]:
    """The point that the job itself is."""
    values = dict(flat_settings(spec.model_dump(mode="json"))) | {"size": f"{size[0]}x{size[1]}"}
    return {key: values.get(key) for key in search.space}


def backbones_of(spec: JobSpec, search: SearchSpec | None) -> list[str]:
    searched = search.space.get("model.backbone") if search else None
    return list(dict.fromkeys([spec.model.backbone, *(searched.choices or [] if searched else [])]))
