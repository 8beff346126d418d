"""Training samples: mosaic and affine warps in one pass over the output's pixels, then the transforms."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from lightdet.data.cache import FittedImages
from lightdet.data.colour import recoloured
from lightdet.data.geometry import window_size
from lightdet.data.objects import OUTLINE_POINTS, Objects, corners, outline_points, warp_objects
from lightdet.data.placement import random_placement, ssd_crop
from lightdet.spec.job import JobSpec
from lightdet_edge.card import Size
from lightdet_edge.images import Pixels, size_of
from lightdet_edge.preprocess import PADDING

Pane = tuple[int, int, int, int]
_WHOLE_FRAME_SHARE = 0.25
"""With tiles, how often a sample is the whole frame, which prediction looks at too."""
_OUTLINES_KEPT = 5000


class _Placed(NamedTuple):
    image: int
    matrix: NDArray[np.float64]
    """From the labels' pixels to the sample's."""
    pane_xyxy: Pane


class Augmenter:
    """Objects have the scale that prediction gives them in samples of `size`, and in calm ones of the input's."""

    def __init__(self, images: FittedImages, job: JobSpec) -> None:
        split, spec, model = images.split, job.augment.at_strength(), job.model
        self._images, self._spec, self.size = images, spec, window_size(split, images.layout, job)
        self._outlined = split.outlined & (model.polygons or spec.rotate > 0)
        self._points = OUTLINE_POINTS if model.polygons or self._outlined.any() else 4
        self._outlines: dict[int, np.ndarray] = {}
        # An object of a rare class is chosen more often, but not so much that it is learnt by heart.
        _, classes, counts = np.unique(split.class_ids, return_inverse=True, return_counts=True)
        self._appeal = np.append(0, np.cumsum(~split.ignored / np.sqrt(counts[classes])))
        self._transforms = None
        if spec.transforms:
            from lightdet.data.transforms import Transforms  # albumentations is slow to import.

            self._transforms = Transforms(spec.transforms)

    def sample(self, index: int, size: Size, rng: np.random.Generator, *, calm: bool) -> tuple[Pixels, Objects]:
        """An augmented image of `size` and its objects. A `calm` one is never a mosaic."""
        width, height = size
        canvas = np.empty((height, width, 3), np.uint8)
        usual = self._images.layout.size if calm else self.size
        place = partial(self._place, canvas, (width / usual[0], height / usual[1]), rng)
        if calm or rng.random() >= self._spec.mosaic:
            placed = [place(index, (0, 0, width, height), self._spec.shift)]
        else:
            across, down, own, *others = rng.random(6).tolist()
            x, y = int((0.25 + across / 2) * width), int((0.25 + down / 2) * height)
            panes = [(0, 0, x, y), (x, 0, width, y), (0, y, x, height), (x, y, width, height)]
            chosen = [int(other * len(self._images.split)) for other in others]
            chosen.insert(int(own * 4), index)
            placed = [place(i, pane, 0) for i, pane in zip(chosen, panes, strict=True)]
        sample = recoloured(canvas, self._spec.colour, rng), self._objects(placed)
        return self._transforms(*sample, rng) if self._transforms else sample

    def _place(
        self, canvas: Pixels, zoom: Sequence[float], rng: np.random.Generator, index: int, pane: Pane, shift: float
    ) -> _Placed:
        pixels, split, layout, spec = self._images[index], self._images.split, self._images.layout, self._spec
        left, top, right, bottom = pane
        view, original, origin = size_of(pixels), split.size_of(index), (0.0, 0.0)
        fitting = (view[0] / original[0], view[1] / original[1])
        if layout.tiled and rng.random() < _WHOLE_FRAME_SHARE:
            zoom = tuple(np.multiply(zoom, np.divide(layout.size, view).min()))
        if spec.zoom_out > 1 or spec.iou_crop:
            own = split.objects_of(index)
            crop = ssd_crop(view, split.boxes[own][~split.ignored[own]] * (fitting * 2), spec, rng)
            origin, sides = tuple(crop[:2]), crop[2:] - crop[:2]
            zoom = tuple(np.multiply(zoom, view / sides if layout.resize == "stretch" else (view / sides).min()))
            view = (round(sides[0]), round(sides[1]))
        focus = self._focus(index, rng)
        if focus is not None:
            focus = [edge * scale - start for edge, scale, start in zip(focus, fitting * 2, origin * 2, strict=True)]
        (a, b, x), (c, d, y) = random_placement(view, (right - left, bottom - top), zoom, focus, spec, shift, rng)
        x, y = x - a * origin[0] - b * origin[1], y - c * origin[0] - d * origin[1]

        # OpenCV counts from pixel centres, and labels from pixel edges.
        by_centres = np.array([[a, b, x + (a + b - 1) / 2], [c, d, y + (c + d - 1) / 2]])
        target = canvas[top:bottom, left:right]
        cv2.warpAffine(pixels, by_centres, size_of(target), target, borderValue=(PADDING,) * 3)
        return _Placed(index, np.array([[a, b, x + left], [c, d, y + top]]) * (*fitting, 1), pane)

    def _focus(self, index: int, rng: np.random.Generator) -> list[float] | None:
        """The box of an object to keep in view, if this placement is to have one."""
        own, (chance, place) = self._images.split.objects_of(index), rng.random(2).tolist()
        appeal = self._appeal[own.start : own.stop + 1]
        if chance >= self._spec.focus or appeal[0] == appeal[-1]:
            return None
        chosen = appeal[1:-1].searchsorted(appeal[0] + place * (appeal[-1] - appeal[0]), "right")
        return self._images.split.boxes[own.start + chosen].tolist()

    def _objects(self, placed: Sequence[_Placed]) -> Objects:
        split, (images, matrices, panes) = self._images.split, zip(*placed, strict=True)
        spans = [np.arange(*split.object_starts[image : image + 2]) for image in images]
        own, counts = np.concatenate(spans), list(map(len, spans))
        boxes = split.boxes[own]
        outlines = corners(boxes) if self._points == 4 else np.concatenate(list(map(self._outlines_of, images)))
        objects = Objects(boxes, split.class_ids[own], split.ignored[own], self._outlined[own], outlines)
        return warp_objects(objects, *(np.array(each, np.float32).repeat(counts, 0) for each in (matrices, panes)))

    def _outlines_of(self, index: int) -> NDArray[np.float32]:
        split = self._images.split
        own = split.objects_of(index)
        if (outlines := self._outlines.get(index)) is None:
            outlines = np.tile(corners(split.boxes[own]), (1, self._points // 4, 1))
            if self._outlined[own].any():
                for points, parts in zip(outlines, split[index].polygons, strict=True):
                    points[:] = outline_points(parts) if parts else points
                if len(self._outlines) < _OUTLINES_KEPT:
                    self._outlines[index] = outlines
        return outlines
