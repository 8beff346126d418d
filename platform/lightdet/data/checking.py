"""Checks one image's labels against the image, and puts them in its pixels."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from lightdet.data.findings import Finding, count
from lightdet.data.formats.base import Shape
from lightdet.data.inspection import ImageFacts
from lightdet.data.pairing import Pair
from lightdet.data.projects import ClassNames
from lightdet.spec.data import clean_class_name
from lightdet.spec.documents import DocumentError
from lightdet_edge.card import Size

MAX_OBJECTS_PER_IMAGE = 10_000
_ALWAYS_CLIPPED = 2.0
"""Pixels: tools disagree by this much on where an image ends."""


@dataclass(slots=True)
class Record:
    """A sound image with sound labels, its classes still by name."""

    file: str
    facts: ImageFacts
    shapes: list[Shape]
    split: str


@dataclass
class Checker:
    """Gives `findings`, and `faults`: errors that spoil one image and nothing else."""

    names: ClassNames
    overshoot: float
    faults: list[Finding] = field(default_factory=list)
    _dropped: list[Finding] = field(default_factory=list)
    _clipped: list[str] = field(default_factory=list)

    def check(self, pair: Pair, facts: ImageFacts) -> Record | None:
        faults = [Finding("error", pair.label_file, *problem) for problem in pair.entry.problems]
        shapes: list[Shape] = []
        if facts.problem:
            faults.append(Finding("error", pair.image, facts.problem))
        elif conflict := _conflict(pair, facts):
            faults.append(Finding("error", pair.label_file, conflict))
        else:
            for shape in pair.entry.shapes:
                try:
                    shapes += self._sound(shape, pair.label_file, facts.size)
                except DocumentError as error:
                    if error.file:
                        raise
                    faults.append(Finding("error", pair.label_file, _about(shape, error.message), shape.line))
        self.faults += faults
        return None if faults else Record(pair.image, facts, shapes, str(pair.split))

    @property
    def findings(self) -> list[Finding]:
        if not self._clipped:
            return self._dropped
        message = f"{count(len(self._clipped), 'box', 'boxes')} clipped to the image's edge, the first in this file."
        return [*self._dropped, Finding("info", self._clipped[0], message)]

    def _sound(self, shape: Shape, file: str, size: Size) -> Iterator[Shape]:
        width, height = size
        name, (x1, y1, x2, y2), parts = shape.name, shape.box, [part for part in shape.parts if len(part) >= 6]
        if isinstance(name, int):
            name = self._name_of(name, file)
            x1, y1, x2, y2 = x1 * width, y1 * height, x2 * width, y2 * height
            parts = [[value * size[index % 2] for index, value in enumerate(part)] for part in parts]
        if name is not None and not (name := clean_class_name(name)):
            raise DocumentError("the class name is empty.")
        written = f"({x1:g}, {y1:g}, {x2:g}, {y2:g})"
        if x2 < x1 or y2 < y1:
            raise DocumentError(f"the box {written} has a negative width or height.")
        over_x, over_y = max(-x1, x2 - width), max(-y1, y2 - height)
        if any(
            over > max(_ALWAYS_CLIPPED, self.overshoot * side) for over, side in ((over_x, width), (over_y, height))
        ):
            raise DocumentError(
                f"the box {written} reaches {max(over_x, over_y):.0f} px outside the {width}×{height} image. "
                "If that is meant, raise data.overshoot."
            )
        x1, y1, x2, y2 = max(x1, 0), max(y1, 0), min(x2, width), min(y2, height)
        if x2 <= x1 or y2 <= y1:
            self._dropped.append(Finding("warning", file, _about(shape, "a box of zero size, dropped."), shape.line))
            return
        if max(over_x, over_y) > 0.01:
            self._clipped.append(file)
        yield Shape(name, (x1, y1, x2, y2), parts, shape.ignored)

    def _name_of(self, index: int, file: str) -> str:
        if (source := self.names.source_for(file)) is None:
            return str(index)
        if index >= len(names := self.names.sources[source]):
            raise DocumentError(f"class {index} is beyond the {len(names)} names in {source}, which count from 0.")
        return names[index]


def _about(shape: Shape, message: str) -> str:
    return f"{shape.item}: {message}" if shape.item else message


def _conflict(pair: Pair, facts: ImageFacts) -> str | None:
    if len(pair.entry.shapes) > MAX_OBJECTS_PER_IMAGE:
        return f"{pair.image} has {len(pair.entry.shapes):,} objects, over the limit of {MAX_OBJECTS_PER_IMAGE:,}."
    if all(said in (0, real) for said, real in zip(pair.entry.size, facts.size, strict=True)):
        return None
    (said_width, said_height), (width, height) = pair.entry.size, facts.size
    cause = "Was it resized after it was labelled?"
    if facts.sideways and pair.entry.size == (height, width):
        cause = "Its EXIF orientation turns it, and the labels may be for either way up. Check them and fix the size."
    return f"the label's size is {said_width:g}×{said_height:g}, but {pair.image} is {width}×{height}. {cause}"
