"""The one dataset type that every reader gives. It is held in columns, so a million images stay small."""

import hashlib
import io
import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, fields
from functools import cached_property
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from lightdet.data.findings import Finding
from lightdet_edge.card import Size
from lightdet_edge.errors import InputError
from lightdet_edge.stored import Stored

SPLITS = ("train", "val", "test")
ANY_CLASS = -1
"""The class of a region that is to be ignored whatever lies in it."""

Points = NDArray[np.float32]
"""(n, 2) x and y."""


@dataclass(frozen=True, slots=True)
class Sample:
    """One image and its objects, in the upright image's pixels. With no objects it is background."""

    file: str
    digest: str
    size: Size
    boxes: NDArray[np.float32]
    """(n, 4) x1, y1, x2, y2."""
    class_ids: NDArray[np.int32]
    ignored: NDArray[np.bool_]
    """(n,) true for crowds and other regions that count neither as objects nor as background."""
    polygons: list[list[Points]]
    """Each object's parts; none where only a box is known."""


@dataclass(frozen=True)
class Split:
    """Samples in columns. Each `*_starts` array has one more entry than there are things that it divides."""

    files: list[str]
    digests: list[str]
    sizes: NDArray[np.int32]
    object_starts: NDArray[np.int64]
    boxes: NDArray[np.float32]
    class_ids: NDArray[np.int32]
    ignored: NDArray[np.bool_]
    part_starts: NDArray[np.int64]
    point_starts: NDArray[np.int64]
    points: Points

    @classmethod
    def of(cls, samples: Iterable[Sample]) -> "Split":
        rows = list(samples)
        objects = [parts for row in rows for parts in row.polygons]
        parts = [part for parts in objects for part in parts]
        return cls(
            files=[row.file for row in rows],
            digests=[row.digest for row in rows],
            sizes=np.array([row.size for row in rows], np.int32).reshape(-1, 2),
            object_starts=np.cumsum([0, *(len(row.boxes) for row in rows)]),
            boxes=np.concatenate([np.empty((0, 4)), *(row.boxes for row in rows)], dtype=np.float32),
            class_ids=np.concatenate([np.empty(0, int), *(row.class_ids for row in rows)], dtype=np.int32),
            ignored=np.concatenate([np.empty(0, bool), *(row.ignored for row in rows)]),
            part_starts=np.cumsum([0, *map(len, objects)]),
            point_starts=np.cumsum([0, *map(len, parts)]),
            points=np.concatenate([np.empty((0, 2)), *parts], dtype=np.float32),
        )

    def __len__(self) -> int:
        return len(self.files)

    def __iter__(self) -> Iterator[Sample]:
        return (self[index] for index in range(len(self)))

    def __getitem__(self, index: int) -> Sample:
        own = self.objects_of(index)
        polygons = [
            [self.points[start:end] for start, end in pairwise(self.point_starts[first : last + 1].tolist())]
            for first, last in pairwise(self.part_starts[own.start : own.stop + 1].tolist())
        ]
        columns = self.boxes[own], self.class_ids[own], self.ignored[own]
        return Sample(self.files[index], self.digests[index], self.size_of(index), *columns, polygons)

    def objects_of(self, index: int) -> slice:
        return slice(self.object_starts[index], self.object_starts[index + 1])

    def size_of(self, index: int) -> Size:
        width, height = self.sizes[index].tolist()
        return width, height

    @property
    def image_ids(self) -> NDArray[np.intp]:
        """For each object, its image's position."""
        return np.repeat(np.arange(len(self)), np.diff(self.object_starts))

    @property
    def outlined(self) -> NDArray[np.bool_]:
        """For each object, whether it has a polygon."""
        return np.diff(self.part_starts) > 0


_ARRAYS = [field.name for field in fields(Split) if field.name not in ("files", "digests")]


class Counts(BaseModel):
    images: int = 0
    objects: int = 0
    ignored: int = 0


class About(Stored):
    format: str
    classes: list[str]
    findings: list[Finding] = []
    labelled: Counts = Counts()
    """What the label files hold, before anything is left out. Here `objects` includes the ignored ones."""
    made_val: bool = False
    """Whether the val split was held out by lightdet, not by the dataset."""


@dataclass(frozen=True)
class Dataset:
    about: About
    splits: dict[str, Split]

    @property
    def classes(self) -> list[str]:
        return self.about.classes

    @property
    def files(self) -> dict[str, str]:
        """Of every split, by their hashes."""
        return {d: file for split in self.splits.values() for d, file in zip(split.digests, split.files, strict=True)}

    def split(self, name: str) -> Split:
        if name == "all":
            return Split.of(sample for split in self.splits.values() for sample in split)
        if name not in self.splits:
            raise InputError(f"The dataset has no '{name}' split. Choose from: {', '.join([*self.splits, 'all'])}.")
        return self.splits[name]

    @cached_property
    def content_hash(self) -> str:
        """Changes with any pixel, label or split, and not with names of files."""
        digest = hashlib.sha256(json.dumps(self.classes).encode())
        for name, split in self.splits.items():
            digest.update("".join([name, *split.digests]).encode())
            for column in _ARRAYS:
                digest.update(getattr(split, column).tobytes())
        return digest.hexdigest()

    def to_bytes(self) -> bytes:
        lists = {name: [split.files, split.digests] for name, split in self.splits.items()}
        arrays = {f"{name}.{key}": getattr(split, key) for name, split in self.splits.items() for key in _ARRAYS}
        texts = {"about": self.about.to_bytes(), "lists": json.dumps(lists).encode()}
        arrays |= {key: np.frombuffer(text, np.uint8) for key, text in texts.items()}
        stream = io.BytesIO()
        np.savez(stream, allow_pickle=False, **arrays)
        return stream.getvalue()

    @classmethod
    def from_bytes(cls, content: bytes) -> "Dataset":
        with np.load(io.BytesIO(content), allow_pickle=False) as arrays:
            about = About.parse(arrays["about"].tobytes(), "The stored dataset")
            splits = {
                name: Split(files, digests, **{key: arrays[f"{name}.{key}"] for key in _ARRAYS})
                for name, (files, digests) in json.loads(arrays["lists"].tobytes()).items()
            }
        return cls(about, splits)
