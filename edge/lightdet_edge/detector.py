"""A model file, ready to call on images."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, overload

import numpy as np
from numpy.typing import NDArray

from lightdet_edge.card import ModelCard, Size
from lightdet_edge.detections import Detections
from lightdet_edge.errors import InputError
from lightdet_edge.images import Pixels, read_image, size_of
from lightdet_edge.postprocess import postprocess
from lightdet_edge.preprocess import cut_views, fit
from lightdet_edge.runtimes import load_runtime

if TYPE_CHECKING:
    from lightdet_edge.following import Follower

Image = str | os.PathLike[str] | Pixels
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


class Detects(ABC):
    """Callable on one image, or on several."""

    @overload
    def __call__(self, image: Image, *, score: float | None = None) -> Detections: ...
    @overload
    def __call__(self, image: list[Any] | tuple[Any, ...], *, score: float | None = None) -> list[Detections]: ...
    def __call__(self, image: Any, *, score: float | None = None) -> Any:
        """Detect in a file, or in a (height, width, 3) uint8 RGB array. OpenCV's arrays are BGR: convert them.

        A list of either, or an (images, height, width, 3) array, gives a list.

        Args:
            score: the lowest score to keep; by default the model's own.
        """
        is_batch = isinstance(image, list | tuple) or getattr(image, "ndim", 0) == 4
        found = self._detect([_pixels(each) for each in (image if is_batch else [image])], score)
        return found if is_batch else found[0]

    @abstractmethod
    def _detect(self, images: Sequence[Pixels], score: float | None) -> list[Detections]: ...


def _pixels(image: Image) -> Pixels:
    pixels = image if isinstance(image, np.ndarray) else read_image(image)
    if pixels.dtype != np.uint8 or pixels.ndim != 3 or pixels.shape[2] != 3 or not pixels.size:
        raise InputError(f"Expected a (height, width, 3) uint8 RGB array, found {pixels.shape} {pixels.dtype}.")
    return pixels


class Detector(Detects):
    """Finds objects in images: `Detector("model.onnx")("photo.jpg")`."""

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        runtime: str = "onnxruntime",
        threads: int | None = None,
        card: ModelCard | None = None,
        batch: int = 1,
    ) -> None:
        """Load an ONNX file into `onnxruntime` or `openvino`, or an engine into `tensorrt` or `tensorrt-rtx`.

        Args:
            threads: by default every core.
            card: for an engine, which has none of its own, the one in its release.
            batch: the most images in one run of the graph. An engine takes no more than it was built for.
        """
        if not Path(path).is_file():
            raise InputError(f"{path}: no such model file.")
        self.graph = load_runtime(runtime, Path(path), threads)
        if self.graph.card_json:
            card = ModelCard.parse(self.graph.card_json, path)
        if card is None:
            raise InputError(f"{path} was not exported by lightdet-platform: it has no class names or input size.")
        self.card, self._batch = card, batch

    @staticmethod
    def follow(folder: str | os.PathLike[str], *, threads: int | None = None) -> "Follower":
        """A detector that always runs the release that is active in the agent's folder, and reports how it fares."""
        from lightdet_edge.following import Follower

        return Follower(folder, threads)

    def _detect(self, images: Sequence[Pixels], score: float | None) -> list[Detections]:
        found = []
        for start in range(0, len(images), self._batch):
            lot = images[start : start + self._batch]
            fitted = [fit(pixels, self.card.layout) for pixels in lot]
            found += detect(self.graph, self.card, fitted, [size_of(pixels) for pixels in lot], score)
        return found
