"""What a label file says, in words common to all formats."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from lightdet.spec.documents import DocumentError

Box = tuple[float, float, float, float]
"""x1, y1, x2, y2."""
Part = list[float]
"""x, y, x, y… of one closed outline."""
Problem = tuple[str, int | None]
"""A message and its line."""


@dataclass(slots=True)
class Shape:
    name: str | int | None
    """A class name, a position in a list of names, or None for a region that ignores every class."""
    box: Box
    parts: list[Part] = field(default_factory=list)
    ignored: bool = False
    line: int | None = None
    item: str = ""
    """Names the object in formats that have no lines."""


@dataclass(slots=True)
class Entry:
    """The labels of one image."""

    image: str = ""
    """The image's name or path as the file gives it."""
    size: tuple[float, float] = (0, 0)
    """As the file gives it; zero where it does not."""
    shapes: list[Shape] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    subset: str = ""
    embeds_image: bool = False

    @contextmanager
    def reading(self, line: int | None = None, item: str = "") -> Iterator[None]:
        """Read one object. A fault in it is noted and spoils this image only; new shapes get its place."""
        first, prefix = len(self.shapes), f"{item}: " if item else ""
        try:
            yield
        except MALFORMED as error:
            self.problems.append((prefix + explain(error), line))
        for shape in self.shapes[first:]:
            shape.line, shape.item = line, item


@dataclass(slots=True)
class LabelFile:
    format: str | None = None
    """None for a file that is no label file, or too broken to tell."""
    entries: list[Entry] = field(default_factory=list)
    classes: list[str] = field(default_factory=list)
    """The classes that the file declares, in its order."""
    passed_over: int = 0
    """Points and lines, which outline no object."""
    problem: Problem | None = None


MALFORMED = (DocumentError, LookupError, TypeError, ValueError, AttributeError, OverflowError)


def explain(error: Exception) -> str:
    if isinstance(error, DocumentError):
        return error.message
    return f"the field {error} is missing." if isinstance(error, KeyError) else f"malformed ({error})."


def number(value: Any, what: str = "a coordinate") -> float:
    try:
        if math.isfinite(result := float(value)):
            return result
    except (TypeError, ValueError):
        pass
    hint = " Use a point for decimals, and spaces between numbers." if "," in str(value) else ""
    raise DocumentError(f"{what} is missing." if value is None else f"{what} is {value!r:.40}, not a number.{hint}")


def box_of(values: Sequence[Any]) -> Box:
    if len(values) != 4:
        raise DocumentError(f"a box has 4 numbers, not {len(values)}.")
    return number(values[0]), number(values[1]), number(values[2]), number(values[3])


def declared_size(width: Any, height: Any) -> tuple[float, float]:
    return number(str(width or "").strip() or 0, "the width"), number(str(height or "").strip() or 0, "the height")


def is_true(value: Any) -> bool:
    return str(value).strip().lower() in ("1", "1.0", "true")


def part_of(values: Sequence[Any]) -> Part:
    """Accepts x, y, x, y… or pairs."""
    flat = [number(v) for pair in values for v in (pair if isinstance(pair, list | tuple) else [pair])]
    if len(flat) % 2 or not flat:
        raise DocumentError(f"a polygon has x, y pairs, not {len(flat)} numbers.")
    return flat


def bounds(parts: Sequence[Part]) -> Box:
    xs, ys = ([value for part in parts for value in part[axis::2]] for axis in (0, 1))
    return min(xs), min(ys), max(xs), max(ys)


def ellipse(x: float, y: float, radius_x: float, radius_y: float) -> Part:
    angles = np.linspace(0, 2 * np.pi, 32, endpoint=False)
    return np.stack([x + radius_x * np.cos(angles), y + radius_y * np.sin(angles)], 1).ravel().tolist()


def trace_mask(mask: NDArray[np.uint8], left: float = 0, top: float = 0) -> tuple[Box, list[Part]]:
    """A (height, width) mask's box and outer outlines. Holes are filled."""
    mask = np.ascontiguousarray(mask)
    x, y, width, height = cv2.boundingRect(mask)
    # Contours run through pixel centres. At twice the size, rounding them outwards gives pixel edges.
    doubled = mask[y : y + height, x : x + width].repeat(2, 0).repeat(2, 1)
    contours = cv2.findContours(doubled, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0] if width else []
    origin = np.array([left + x, top + y], float)
    parts = [((np.asarray(contour, int)[:, 0] + 1) // 2 + origin).ravel().tolist() for contour in contours]
    return (left + x, top + y, left + x + width, top + y + height), parts


def join_groups(shapes: list[Shape], groups: Sequence[Any]) -> list[Shape]:
    """Make one object of the polygons that share a class and a group. A group of None joins nothing."""
    joined: dict[object, Shape] = {}
    for index, (shape, group) in enumerate(zip(shapes, groups, strict=True)):
        first = joined.setdefault(index if group is None or not shape.parts else (shape.name, str(group)), shape)
        if first is not shape:
            first.parts += shape.parts
            first.box = bounds(first.parts)
    return list(joined.values())
