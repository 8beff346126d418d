"""The one type for a model's answer."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Detections:
    """The objects found in one image, best first, in the upright image's pixels. May be empty."""

    boxes: NDArray[np.float32]
    """(n, 4) x1, y1, x2, y2."""
    scores: NDArray[np.float32]
    """(n,) from 0 to 1."""
    class_ids: NDArray[np.intp]
    """(n,) positions in `classes`."""
    classes: Sequence[str]
    polygons: list[NDArray[np.float32]] | None = None
    """A (vertices, 2) outline for each object, from a model that predicts them."""

    def __len__(self) -> int:
        return len(self.scores)

    @property
    def labels(self) -> list[str]:
        return [self.classes[index] for index in self.class_ids]

    def above(self, thresholds: Sequence[float]) -> "Detections":
        """Those that reach their class's threshold."""
        kept = np.flatnonzero(self.scores >= np.asarray(thresholds, np.float32)[self.class_ids])
        polygons = self.polygons and [self.polygons[index] for index in kept]
        return Detections(self.boxes[kept], self.scores[kept], self.class_ids[kept], self.classes, polygons)

    def to_json(self) -> list[dict[str, Any]]:
        rows: list[dict[str, Any]] = [
            {"label": label, "score": round(score, 5), "box": box}
            for label, score, box in zip(self.labels, self.scores.tolist(), _rounded(self.boxes), strict=True)
        ]
        for row, polygon in zip(rows, self.polygons or [], strict=False):
            row["polygon"] = _rounded(polygon)
        return rows


def _rounded(points: NDArray[np.float32]) -> list[list[float]]:
    return points.astype(np.float64).round(2).tolist()
