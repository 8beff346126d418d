"""A fleet: a named group of devices, the targets that they need, and what a release for them must pass."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    field_validator,
    model_validator,
)

from lightdet.spec.base import AsList, Fraction, Name, Section, describe
from lightdet.spec.data import ClassName, DataSpec
from lightdet.spec.documents import FilePath
from lightdet.spec.job import Duration, seconds
from lightdet.spec.loading import gather_settings
from lightdet_edge.errors import refuse
from lightdet_edge.stored import Stored

RUNTIME_OF = {
    "onnx-cpu": "onnxruntime",
    "openvino-cpu": "openvino",
    "tensorrt-rtx": "tensorrt-rtx",
    "tensorrt": "tensorrt",
}


class TargetSpec(Section):
    kind: Literal["onnx-cpu", "openvino-cpu", "tensorrt-rtx", "tensorrt"]
    name: Name = ""
    """Tells two targets of one kind apart. By default the kind."""
    precision: Literal["auto", "fp32", "fp16", "int8"] = "auto"
    here: bool = False
    """Whether the machine that promotes has the devices' own hardware, so that its timings hold for them."""
    resource: str | None = None
    """The Ray resource of a node that has the devices' own hardware."""
    threads: PositiveInt | None = None
    """Cores to measure with. By default all."""
    workspace_mb: int = Field(1024, ge=16, le=1 << 20)
    batch: int = Field(1, ge=1, le=256)
    """The most images that an engine takes in one call."""

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if self.here and self.resource:
            raise ValueError("give `here` or `resource`, not both")
        self.name = self.name or self.kind
        return self

    @property
    def runtime(self) -> str:
        return RUNTIME_OF[self.kind]


class Policy(Section):
    """The gate's limits. Null turns one off."""

    max_ap_lost: Fraction | None = 0.01
    """Against the registered model."""
    max_class_ap_lost: Fraction | None = 0.05
    max_ap_below_current: Fraction | None = 0.01
    """Against the release now on the fleet."""
    min_ap: Fraction | None = None
    min_recall: Fraction | dict[ClassName, Fraction] | None = None
    """At the thresholds that ship: over all objects, or for each class named."""
    max_false_positives: NonNegativeFloat | dict[ClassName, NonNegativeFloat] | None = None
    """For each image, likewise."""
    max_p95_ms: PositiveFloat | None = None
    max_size_mb: PositiveFloat | None = None
    same_classes: bool = True
    """Whether the classes, and their order, must be those of the release now on the fleet."""


class RolloutSpec(Section):
    stages: Annotated[list[Annotated[float, Field(gt=0, le=100)]], AsList, Field(max_length=20)] = [5, 25, 100]
    """Percentages of the devices, rising to 100."""
    healthy_for: Duration = "30m"
    """How long a device must have run the release before it counts as healthy."""
    min_healthy: float = Field(0.9, gt=0, le=1)
    """The share of a stage's devices that must be healthy for it to advance."""
    max_failed: float = Field(0.1, ge=0, lt=1)
    """The share of a stage's devices that may fail before it is rolled back."""
    silent_after: Duration = "1h"
    """The age at which a report no longer counts. Devices report four times as often."""
    min_frames: int = Field(0, ge=0)
    """Frames that a device's application must have run on the release."""
    max_error_rate: Fraction = 0.05
    """The share of the application's calls that may fail."""
    max_slowdown: Annotated[float, Field(gt=1)] | None = 3
    """How many times longer a frame may take than on the device's previous release."""
    max_detection_change: Annotated[float, Field(gt=1)] | None = 10
    """How many times more or fewer objects it may find in a frame than the previous release did."""

    @field_validator("stages")
    @classmethod
    def _rising(cls, stages: list[float]) -> list[float]:
        if stages != sorted(set(stages)) or stages[-1:] != [100]:
            raise ValueError("give rising percentages that end with 100, as [5, 25, 100]")
        return stages


class FleetSpec(Section, Stored):
    name: Name
    targets: Annotated[
        list[
            Annotated[TargetSpec, BeforeValidator(lambda value: {"kind": value} if isinstance(value, str) else value)]
        ],
        AsList,
        Field(min_length=1, max_length=32),
    ] = [TargetSpec(kind="onnx-cpu")]
    policy: Policy = Policy()
    rollout: RolloutSpec = RolloutSpec()
    signatures_last: Duration = "30d"
    """Devices take no update from signatures that are older. `fleet renew` and `fleet watch` renew them."""
    score: Fraction | None = None
    """The threshold that ships. By default the model's own."""
    class_scores: dict[ClassName, Fraction] = {}
    data: DataSpec | None = None
    """The dataset that the gate scores on. By default each model's validation snapshot."""
    share_images: bool = False
    """Whether training images may go to devices as check inputs. By default those are drawn."""

    @field_validator("signatures_last")
    @classmethod
    def _bounded(cls, life: str) -> str:
        if seconds(life) > seconds("3650d"):
            raise ValueError("give up to 3650d")
        return life


def fleet_spec(
    name: str, targets: Sequence[str] = (), file: FilePath | None = None, settings: Mapping[str, Any] | None = None
) -> FleetSpec:
    given = {**(settings or {}), "name": name} | ({"targets": list(dict.fromkeys(targets))} if targets else {})
    try:
        spec = FleetSpec.model_validate(gather_settings(file, given))
    except ValidationError as error:
        raise refuse("The fleet", describe(error, FleetSpec)) from None
    names = [target.name for target in spec.targets]
    if repeated := [f"targets: two are called '{n}'. Give each a `name`." for n in set(names) if names.count(n) > 1]:
        raise refuse("The fleet", repeated)
    return spec
