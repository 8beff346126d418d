"""One self-contained HTML page, with no scripts. Everything passes through the template's escaping."""

import base64
import io
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any, NamedTuple

import jinja2
import numpy as np
from PIL import Image

from lightdet_edge.console import printable
from lightdet_edge.images import Pixels

MOST_ROWS = 2000
_CHART_POINTS = 150
_TICKS = 4


class Marked(NamedTuple):
    """A cell that is good, bad, or to be wary of."""

    value: object
    tone: str


class Box(NamedTuple):
    xyxy: Sequence[float]
    kind: str
    """`truth`, `missed`, `correct` or `wrong`."""
    caption: str = ""


def text_of(value: object) -> str:
    if isinstance(value, datetime):
        return f"{value.astimezone():%Y-%m-%d %H:%M %Z}"
    if isinstance(value, float):
        return f"{value:.3f}"
    return "-" if value is None else f"{value:,}" if type(value) is int else printable(value)


class Page:
    """Add sections, and blocks to the last one. Charts and pictures that follow one another share a grid."""

    def __init__(self, title: str, lead: str, facts: Mapping[str, object]) -> None:
        self.title, self.lead, self.facts = title, lead, facts
        self.sections: list[dict[str, Any]] = []

    def section(self, heading: str, note: str = "", *, key: Mapping[str, str] | None = None) -> None:
        """`key` says what each kind of box means."""
        self.sections.append({"heading": heading, "note": note, "key": key or {}, "blocks": [], "grid": []})

    def _add(self, place: str, kind: str, **content: Any) -> None:
        self.sections[-1][place].append({"kind": kind, **content})

    def table(self, headings: Sequence[object], rows: Iterable[Sequence[object]]) -> None:
        cells = [[cell if isinstance(cell, Marked) else Marked(cell, "") for cell in row] for row in rows]
        numeric = [
            all(isinstance(cell.value, int | float | None) for cell in column) for column in zip(*cells, strict=True)
        ]
        if cells:
            self._add(
                "blocks",
                "table",
                headings=headings,
                rows=cells[:MOST_ROWS],
                numeric=numeric,
                more=len(cells) - MOST_ROWS,
            )

    def bars(self, values: Mapping[str, float | None], top: float | None = None) -> None:
        top = top or max([value or 0 for value in values.values()], default=0) or 1
        self._add("blocks", "bars", rows=[(name, value, 100 * (value or 0) / top) for name, value in values.items()])

    def matrix(self, names: Sequence[str], counts: np.ndarray) -> None:
        shares = counts / np.maximum(counts.sum(1, keepdims=True), 1)
        self._add("blocks", "matrix", names=names, counts=counts.tolist(), shares=shares.tolist())

    def chart(
        self, title: str, x: str, lines: Mapping[str, tuple[Any, Any]], *, unit: bool = False, mark: Any = None
    ) -> None:
        """Lines by name, each as its xs and ys. With `unit` both axes go from 0 to 1. `mark` is a point to ring."""
        points = {name: np.column_stack(line).astype(float) for name, line in lines.items()}
        everything = np.vstack([np.zeros((1, 2)), *points.values()])
        tops = np.array([1.0, 1.0] if unit else [_round_up(top) for top in everything.max(0)])
        paths = {
            name: (own[np.linspace(0, len(own) - 1, min(len(own), _CHART_POINTS)).astype(int)] / tops).tolist()
            for name, own in points.items()
        }
        ticks = [(step / _TICKS, *(f"{top * step / _TICKS:g}" for top in tops)) for step in range(_TICKS + 1)]
        self._add(
            "grid", "chart", title=title, x=x, paths=paths, ticks=ticks, mark=mark and (np.divide(mark, tops)).tolist()
        )

    def picture(self, pixels: Pixels, size: Sequence[int], boxes: Sequence[Box], title: str, caption: str) -> None:
        """The boxes are in the pixels of an image of `size`. The browser draws them, so names in any script show."""
        Image.fromarray(pixels).save(stream := io.BytesIO(), "jpeg", quality=88)
        source = _data_url(stream.getvalue(), "jpeg")
        self._add("grid", "picture", source=source, size=size, boxes=boxes, title=title, caption=caption)

    def plot(self, png: bytes, title: str) -> None:
        self._add("blocks", "plot", source=_data_url(png, "png"), title=title)

    def to_bytes(self) -> bytes:
        environment = jinja2.Environment(
            loader=jinja2.PackageLoader(__package__, "."), autoescape=True, trim_blocks=True, lstrip_blocks=True
        )
        environment.filters["text"] = text_of
        return environment.get_template("page.html").render(page=self).encode()


def _data_url(content: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def _round_up(value: float) -> float:
    """To an axis's end whose quarters are round numbers."""
    unit = 10 ** np.floor(np.log10(max(value, 0.01)))
    return float(next(step * unit for step in (1, 1.2, 1.6, 2, 2.4, 3.2, 4, 6, 8, 10) if step * unit >= value))
