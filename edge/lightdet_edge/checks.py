"""Check inputs with their expected raw outputs, which prove an artifact even where it finds no objects."""

import io
from dataclasses import asdict, dataclass

import numpy as np
from numpy.typing import NDArray

from lightdet_edge.detector import Graph
from lightdet_edge.errors import InputError

FORMAT_VERSION = 1
TOLERANCES = {"fp32": (0.002, 0.02), "fp16": (0.02, 0.2), "int8": (0.08, 0.6)}
"""Of places, as a share of the box's side; and of logits, as a share of their spread. Constant scores err by 1."""
_ROWS = 128
_LEAST_DISTINCT_ROWS = 16
_RIVALS = 4
_FLOOR = 1e-5
"""Of scores. Below it, runtimes' sigmoids disagree."""

Floats = NDArray[np.float32]


@dataclass(frozen=True)
class Checks:
    inputs: NDArray[np.uint8]
    """(inputs, height, width, 3)."""
    places: Floats
    """(inputs, rows, 4 or more) each box, then any vertices."""
    scores: Floats
    """(inputs, rows, classes)."""
    tolerances: Floats

    @classmethod
    def record(cls, graph: Graph, inputs: NDArray[np.uint8], precision: str) -> "Checks":
        places, scores = [], []
        for pixels in inputs:
            own_places, own_scores = _rows(graph, pixels)
            # From the better half, which another runtime's TopK is sure to keep too.
            ranked = np.argsort(-own_scores.max(1), kind="stable")
            # Rows under the floor would thin out what the others show.
            telling = max(int((own_scores.max(1) > _FLOOR).sum()), _LEAST_DISTINCT_ROWS)
            chosen = ranked[np.linspace(0, min(len(ranked) // 2, telling), _ROWS).astype(int)]
            places.append(own_places[chosen])
            scores.append(own_scores[chosen])
        return cls(inputs, np.stack(places), np.stack(scores), np.array(TOLERANCES[precision], np.float32))

    def error(self, graph: Graph) -> float:
        """How far a graph is from the expected outputs. Up to 1 passes."""
        logits = _logits(self.scores)
        spread = max(float(np.abs(logits - logits.mean((0, 1))).mean()), 0.01)
        errors = []
        for pixels, wanted_places, wanted_logits in zip(self.inputs, self.places, logits, strict=True):
            places, scores = _rows(graph, pixels)
            fits = (places.shape[1], scores.shape[1]) == (self.places.shape[2], self.scores.shape[2])
            if not (fits and np.isfinite(places).all() and np.isfinite(scores).all()):
                return float("inf")
            for place, logit in zip(wanted_places, wanted_logits, strict=True):
                # Rows come in no fixed order, so each is sought by its box.
                near = np.abs(places[:, :4] - place[:4]).sum(1).argsort()[:_RIVALS]
                side = np.abs(place[2:4] - place[:2]).mean() + 4
                pairs = (
                    np.abs(places[near] - place).mean(1) / side,
                    np.abs(_logits(scores[near]) - logit).mean(1) / spread,
                )
                shares = np.column_stack(pairs) / self.tolerances
                errors.append(shares[shares.sum(1).argmin()])
        return float(np.mean(errors, 0).max())

    def to_bytes(self) -> bytes:
        np.savez_compressed(stream := io.BytesIO(), format_version=FORMAT_VERSION, **asdict(self))
        return stream.getvalue()

    @classmethod
    def from_bytes(cls, content: bytes) -> "Checks":
        arrays = dict(np.load(io.BytesIO(content), allow_pickle=False))
        if arrays.pop("format_version") > FORMAT_VERSION:
            raise InputError("These check inputs were written by a newer lightdet: upgrade to read them.")
        return cls(**arrays)


def _rows(graph: Graph, pixels: NDArray[np.uint8]) -> tuple[Floats, Floats]:
    boxes, scores, *polygons = (output[0] for output in graph(pixels[None]))
    return np.hstack([boxes, *(vertices[..., :2].reshape(len(boxes), -1) for vertices in polygons)]), scores


def _logits(scores: Floats) -> Floats:
    # Where there are no objects all scores are near zero, and only their logarithms differ.
    clipped = scores.clip(_FLOOR, 1 - _FLOOR)
    return np.log(clipped / (1 - clipped))
