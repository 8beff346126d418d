"""Training samples: mosaic and affine warps in one pass over the output's pixels, then the transforms."""

import cv2
import numpy as np

from lightdet.data.cache import FittedImages
from lightdet.data.objects import OUTLINE_POINTS, Objects, corners, outline_points, warp_objects
from lightdet.data.placement import random_placement, ssd_crop
from lightdet.data.transforms import Transforms
from lightdet.spec.job import AugmentSpec
from lightdet_edge.card import Size
from lightdet_edge.images import Pixels, size_of
from lightdet_edge.preprocess import PADDING

_WHOLE_FRAME_SHARE = 0.25
"""With tiles, how often a sample is the whole frame, which prediction looks at too."""
_OUTLINES_KEPT = 5000


class Augmenter:
    def __init__(self, images: FittedImages, spec: AugmentSpec, *, polygons: bool) -> None:
        self._images, self._spec = images, spec.at_strength()
        self._transforms = Transforms(self._spec)
        self._outlined = images.split.outlined & (polygons or spec.rotate > 0)
        self._points = OUTLINE_POINTS if polygons or self._outlined.any() else 4
        self._outlines: dict[int, np.ndarray] = {}

    def sample(self, index: int, size: Size, rng: np.random.Generator, *, calm: bool) -> tuple[Pixels, Objects]:
        """An augmented image of `size` and its objects. A `calm` one is never a mosaic."""
        width, height = size
        canvas = np.empty((height, width, 3), np.uint8)
        if calm or rng.random() >= self._spec.mosaic:
            objects = self._place(index, canvas, (0, 0, width, height), self._spec.shift, rng)
        else:
            x, y = (rng.uniform(0.25, 0.75, 2) * size).astype(int).tolist()
            windows = [(0, 0, x, y), (x, 0, width, y), (0, y, x, height), (x, y, width, height)]
            chosen = rng.permutation([index, *rng.integers(len(self._images.split), size=3)]).tolist()
            placed = [self._place(i, canvas, window, 0, rng) for i, window in zip(chosen, windows, strict=True)]
            objects = Objects.joined(placed)
        return self._transforms(canvas, objects, rng)

    def _place(
        self, index: int, canvas: Pixels, window: tuple[int, int, int, int], shift: float, rng: np.random.Generator
    ) -> Objects:
        pixels, layout, spec = self._images[index], self._images.layout, self._spec
        objects = self._objects(index, size_of(pixels))
        left, top, right, bottom = window
        zoom = np.divide(size_of(canvas), layout.size)
        if layout.tiled and rng.random() < _WHOLE_FRAME_SHARE:
            zoom *= np.divide(layout.size, size_of(pixels)).min()
        view, origin = size_of(pixels), np.zeros(2)
        if spec.zoom_out > 1 or spec.iou_crop:
            crop = ssd_crop(view, objects.boxes[~objects.ignored], spec, rng)
            origin, sides = crop[:2], crop[2:] - crop[:2]
            zoom *= view / sides if layout.resize == "stretch" else (view / sides).min()
            view = (round(sides[0]), round(sides[1]))
        matrix = random_placement(view, (right - left, bottom - top), zoom, spec, shift, rng)
        matrix[:, 2] -= matrix[:, :2] @ origin

        by_centres = matrix.copy()  # OpenCV counts from pixel centres, and labels from pixel edges.
        by_centres[:, 2] += (matrix[:, :2].sum(1) - 1) / 2
        canvas[top:bottom, left:right] = cv2.warpAffine(
            pixels, by_centres, (right - left, bottom - top), borderValue=(PADDING,) * 3
        )
        matrix[:, 2] += (left, top)
        return warp_objects(objects, matrix, window)

    def _objects(self, index: int, fitted: Size) -> Objects:
        split = self._images.split
        own = split.objects_of(index)
        if (outlines := self._outlines.get(index)) is None:
            outlines = np.tile(corners(split.boxes[own]), (1, self._points // 4, 1))
            if self._outlined[own].any():
                for points, parts in zip(outlines, split[index].polygons, strict=True):
                    points[:] = outline_points(parts) if parts else points
                if len(self._outlines) < _OUTLINES_KEPT:
                    self._outlines[index] = outlines
        scale = np.divide(fitted, split.sizes[index], dtype=np.float32)
        boxes = split.boxes[own] * np.tile(scale, 2)
        return Objects(boxes, split.class_ids[own], split.ignored[own], self._outlined[own], outlines * scale)
