"""A training job: the one spec behind the flags, the YAML file and the Python API."""

import re
from datetime import timedelta
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, PositiveFloat, PositiveInt

from lightdet.spec.base import AsPair, Fraction, Name, Section
from lightdet.spec.data import DataSpec
from lightdet.spec.model import ModelSpec

_UNIT_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}
_DURATION_PART = r"(\d+(?:\.\d+)?)\s*(s(?:ec(?:ond)?s?)?|m(?:in(?:ute)?s?)?|h(?:ours?|rs?)?|d(?:ays?)?)\s*"


def seconds(duration: str) -> float:
    return sum(float(number) * _UNIT_SECONDS[unit[0]] for number, unit in re.findall(_DURATION_PART, duration))


def checked_duration(value: Any) -> str:
    text = f"{value.total_seconds():f}s" if isinstance(value, timedelta) else str(value).strip().lower()
    if not re.fullmatch(f"(?:{_DURATION_PART})+", text) or not seconds(text):
        raise ValueError("write a duration with its unit, such as 90s, 10m or 1h30m")
    return text


Duration = Annotated[str, BeforeValidator(checked_duration)]
Side = Annotated[int, Field(ge=32, le=4096)]


class Transform(Section):
    name: str
    """An albumentations transform, such as MotionBlur."""
    args: dict[str, Any] = {}


class AugmentSpec(Section):
    strength: float = Field(1.0, ge=0, le=3)
    """Scales how far `scale`, `shift`, `rotate`, `zoom_out` and `colour` go."""
    crop: float = Field(0.5, gt=0, le=1)
    """Train on windows of this share of the input's longer side. They grow to hold each class's large objects."""
    focus: Fraction = 0.7
    """The chance that an image is placed so that one of its objects is in view."""
    mosaic: Fraction = 0.8
    """The chance that a sample is four images."""
    calm: Fraction = 0.1
    """The last share of training, on whole images with no mosaic."""
    scale: float = Field(1.4, ge=1, le=4)
    """Zoom by up to this factor, in or out."""
    shift: Fraction = 0.1
    """Move by up to this share of the input."""
    rotate: float = Field(0.0, ge=0, le=180)
    """Turn by up to this many degrees."""
    mirror: Fraction = 0.5
    """The chance of swapping left and right."""
    flip: Fraction = 0.0
    """The chance of swapping top and bottom."""
    colour: float = Field(1.0, ge=0, le=3)
    """Strength of the brightness, contrast, hue and saturation changes."""
    zoom_out: float = Field(1.0, ge=1, le=4)
    """SSD's zoom-out: half of the images go on a canvas up to this many times their size."""
    iou_crop: Fraction = 0.0
    """The chance of SSD's crop, which keeps a minimum overlap with an object."""
    multi_scale: float = Field(0.0, ge=0, le=0.5)
    """Vary each batch's input size by up to this share."""
    transforms: list[Transform] = []
    """Your own albumentations transforms, applied last."""

    def at_strength(self) -> "AugmentSpec":
        factors = {name: getattr(self, name) ** self.strength for name in ("scale", "zoom_out")}
        amounts = {name: getattr(self, name) * self.strength for name in ("shift", "rotate", "colour")}
        return self.model_copy(update=factors | amounts | {"strength": 1.0})


class TrainSpec(Section):
    device: Literal["auto", "cpu", "gpu"] = "auto"
    batch_size: PositiveInt | None = None
    """Images in one pass, over all workers. By default chosen for the machine."""
    accumulate: PositiveInt = 1
    """Passes in one optimiser step."""
    threads: PositiveInt | None = None
    """Cores for each worker. By default an equal share."""
    optimizer: Literal["muon", "adamw", "sgd"] = "muon"
    """Muon moves the neck's and the head's hidden convolutions, and leaves the rest to AdamW."""
    lr: PositiveFloat = 0.025
    backbone_lr: float = Field(0.04, ge=0)
    """A pretrained backbone's learning rate, as a multiple of `lr`."""
    backbone_hold: Fraction = 0.4
    """The first share of training, of at most 2,000 steps, in which a pretrained backbone does not learn."""
    weight_decay: float = Field(0.03, ge=0)
    schedule: Literal["linear", "cosine", "constant", "plateau"] = "linear"
    warmup_steps: int = Field(30, ge=0)
    clip_norm: PositiveFloat | None = 10.0
    """The largest gradient norm; null for no clipping."""
    ema: float = Field(0.9998, ge=0, lt=1)
    """The weight average's highest decay; 0 turns it off."""
    amp: bool = True
    """Mixed precision, on GPUs and on x86 CPUs that have bfloat16 instructions."""
    cuda_graphs: bool = True
    """On a GPU, record the forward and backward passes once and replay them."""
    compile: bool = False
    """Compile the step with `torch.compile`. It takes minutes, so it suits long jobs."""
    qat: bool = False
    """Fine-tune `init` with INT8's rounding simulated, so that promotion loses less to it."""
    patience: PositiveInt | None = None
    """Stop after this many epochs with no better AP."""
    validate_every: PositiveInt | None = None
    """Epochs between validations. By default they take about 3% of the time."""
    checkpoint_minutes: float = Field(10, gt=0, le=10)
    """The longest gap between checkpoints within an epoch."""


class JobSpec(Section):
    name: Name
    """The name to register the model under."""
    data: DataSpec
    preset: str = "lightdet-n"
    epochs: PositiveInt | None = None
    time: Duration | None = None
    """The wall-clock budget of the whole command, such as 10m."""
    size: Annotated[tuple[Side, Side], AsPair] | None = None
    """The input's width and height, as 320 or 320x192. By default the preset's, fitted to the images and objects."""
    workers: Annotated[int, Field(ge=1, le=1024)] | None = None
    min_workers: PositiveInt | None = None
    """On a cluster, go on with as few as this while nodes are missing, and grow back to `workers`."""
    seed: int = Field(0, ge=0, lt=2**32)
    init: str | None = None
    """A registered model to fine-tune."""
    model: ModelSpec = ModelSpec()
    train: TrainSpec = TrainSpec()
    augment: AugmentSpec = AugmentSpec()

    @property
    def is_pretrained(self) -> bool:
        return bool(self.init or self.model.pretrained)
