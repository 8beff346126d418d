"""A fleet: a named group of devices and the targets that they need."""

from collections.abc import Sequence
from typing import Annotated, Literal

from pydantic import AfterValidator, Field, ValidationError

from lightdet.spec.base import AsList, Name, Section, describe, refuse
from lightdet.spec.documents import DocumentError, FilePath, read_yaml
from lightdet_edge.stored import Stored

TargetName = Literal["onnx-cpu", "openvino-cpu", "tensorrt-rtx", "tensorrt"]


class FleetSpec(Section, Stored):
    name: Name
    targets: Annotated[
        list[TargetName], AsList, Field(min_length=1), AfterValidator(lambda names: list(dict.fromkeys(names)))
    ] = ["onnx-cpu"]


def fleet_spec(name: str, targets: Sequence[str] = (), file: FilePath | None = None) -> FleetSpec:
    settings = (read_yaml(file) or {}) if file else {}
    if not isinstance(settings, dict):
        raise DocumentError("a fleet file holds `key: value` lines.", file=file)
    try:
        return FleetSpec.model_validate(settings | {"name": name} | ({"targets": targets} if targets else {}))
    except ValidationError as error:
        raise refuse("The fleet", describe(error, FleetSpec)) from None
