"""Which dataset to read, and how."""

import os
import unicodedata
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from lightdet.spec.base import AsList, Fraction, Section


def clean_class_name(name: object) -> str:
    """One spelling for names that look the same: macOS composes accents differently from other systems."""
    return unicodedata.normalize("NFC", str(name)).strip()


def _absolute(location: str) -> str:
    return location if "://" in location else os.path.abspath(os.path.expanduser(location))


Location = Annotated[
    str,
    Field(min_length=1),
    BeforeValidator(lambda value: os.fspath(value) if isinstance(value, os.PathLike) else value),
    AfterValidator(_absolute),
]
ClassName = Annotated[str, AfterValidator(clean_class_name)]
FormatName = Literal["voc", "coco", "yolo", "bdd100k", "kitti", "labelme", "cvat"]


class DataSpec(Section):
    sources: Annotated[list[Location], AsList, Field(min_length=1)]
    """Folders, dataset files, zips or s3:// URLs, merged by class name."""
    images: Annotated[list[Location], AsList] = []
    """Where the images are, if they lie apart from the labels."""
    format: FormatName | None = None
    """Needed only where one folder holds labels in several formats."""
    unlabelled: Literal["error", "background", "skip"] = "error"
    """What an image with no label file means."""
    skip_invalid: bool = False
    """Leave out the images that have errors, instead of stopping."""
    rename: dict[ClassName, ClassName] = {}
    """Old name → new name. Classes that get the same name merge."""
    classes: Annotated[list[ClassName], Field(min_length=1), AsList] | None = None
    """The classes to keep, after renaming, in this order."""
    val_fraction: float = Field(0.2, gt=0, le=0.5)
    """The share to hold out when the dataset has no val split."""
    overshoot: Fraction = 0.05
    """How far outside its image a box may reach and be clipped, as a share of the image's side."""
    cache_gb: float | None = Field(None, ge=0)
    """Disk budget for decoded images. By default, half of the free space."""
