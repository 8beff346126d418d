"""A model file, ready to call on images."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from lightdet_edge.card import ModelCard, Size
from lightdet_edge.detections import Detections
from lightdet_edge.errors import InputError
from lightdet_edge.images import Pixels, read_image, size_of
from lightdet_edge.postprocess import postprocess
from lightdet_edge.preprocess import cut_views, fit
from lightdet_edge.runtimes import load_runtime

Graph = Callable[[NDArray[np.uint8]], Sequence[NDArray[np.float32]]]
"""(batch, height, width, 3) inputs → boxes, scores and perhaps polygons."""


def detect(
    graph: Graph, card: ModelCard, fitted: Sequence[Pixels], originals: Sequence[Size], score: float | None
) -> list[Detections]:
    """Detect in images that `fit` has resized, with one call of the graph. Validation runs this too."""
    cuts = [cut_views(pixels, size, card.layout) for pixels, size in zip(fitted, originals, strict=True)]
    outputs = graph(np.concatenate([inputs for inputs, _ in cuts]))
    results, start = [], 0
    for (_, views), size in zip(cuts, originals, strict=True):
        own = [output[start : start + len(views)] for output in outputs]
        results.append(postprocess(own, views, size, card, score))
        start += len(views)
    return results


class Detector:
    """Finds objects in images: `Detector("model.onnx")("photo.jpg")`."""

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        runtime: str = "onnxruntime",
        threads: int | None = None,
        card: ModelCard | None = None,
    ) -> None:
        """Load an ONNX file into `onnxruntime` or `openvino`, or an engine into `tensorrt` or `tensorrt-rtx`.

        Args:
            threads: by default every core.
            card: for an engine, which has none of its own, the one in its release.
        """
        if not Path(path).is_file():
            raise InputError(f"{path}: no such model file.")
        self.graph = load_runtime(runtime, Path(path), threads)
        if self.graph.card_json:
            card = ModelCard.parse(self.graph.card_json, path)
        if card is None:
            raise InputError(f"{path} was not exported by lightdet-platform: it has no class names or input size.")
        self.card = card

    def __call__(self, image: str | os.PathLike[str] | Pixels, *, score: float | None = None) -> Detections:
        """Detect in a file, or in a (height, width, 3) uint8 RGB array. OpenCV's arrays are BGR: convert them.

        Args:
            score: the lowest score to keep; by default the model's own.
        """
        pixels = image if isinstance(image, np.ndarray) else read_image(image)
        if pixels.dtype != np.uint8 or pixels.ndim != 3 or pixels.shape[2] != 3 or not pixels.size:
            raise InputError(f"Expected a (height, width, 3) uint8 RGB array, found {pixels.shape} {pixels.dtype}.")
        return detect(self.graph, self.card, [fit(pixels, self.card.layout)], [size_of(pixels)], score)[0]
