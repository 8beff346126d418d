"""Sheets of labelled images, plain or as training sees them."""

from collections.abc import Sequence

import numpy as np
from PIL import Image

from lightdet.data.augment import Augmenter
from lightdet.data.cache import FittedImages
from lightdet.data.dataset import Points, Split
from lightdet.reports.drawing import IGNORED, draw_objects, sheet
from lightdet.spec.job import JobSpec
from lightdet_edge.card import Layout
from lightdet_edge.images import Pixels, size_of

_PLAIN = Layout(size=(480, 480))


def _chosen(split: Split, count: int, seed: int) -> list[int]:
    return np.random.default_rng(seed).permutation(len(split))[:count].tolist()


def _labelled(
    pixels: Pixels,
    boxes_xyxy: np.ndarray,
    class_ids: np.ndarray,
    polygons: Sequence[Sequence[Points]],
    classes: Sequence[str],
) -> Image.Image:
    captions = ["ignored" if class_id == IGNORED else classes[class_id] for class_id in class_ids]
    return draw_objects(pixels, boxes_xyxy, class_ids.tolist(), captions, polygons)


def plain_sheet(split: Split, classes: Sequence[str], count: int, seed: int) -> Image.Image:
    images, pictures = FittedImages(split, _PLAIN, {}), []
    for index in _chosen(split, count, seed):
        sample, pixels = split[index], images[index]
        scale = np.divide(size_of(pixels), sample.size, dtype=np.float32)
        polygons = [[part * scale for part in parts] for parts in sample.polygons]
        class_ids = np.where(sample.ignored, IGNORED, sample.class_ids)
        pictures.append(_labelled(pixels, sample.boxes * np.tile(scale, 2), class_ids, polygons, classes))
    return sheet(pictures)


def augmented_sheet(split: Split, classes: Sequence[str], count: int, spec: JobSpec, layout: Layout) -> Image.Image:
    augmenter = Augmenter(FittedImages(split, layout, {}), spec)
    rng, pictures = np.random.default_rng(spec.seed), []
    for index in _chosen(split, count, spec.seed):
        pixels, objects = augmenter.sample(index, augmenter.size, rng, calm=False)
        rays = objects.outlines - (objects.boxes[:, None, :2] + objects.boxes[:, None, 2:]) / 2
        rings = np.take_along_axis(objects.outlines, np.arctan2(rays[..., 1:], rays[..., :1]).argsort(1), 1)
        polygons = [
            [ring] * bool(drawn) for ring, drawn in zip(rings, objects.outlined & ~objects.ignored, strict=True)
        ]
        class_ids = np.where(objects.ignored, IGNORED, objects.class_ids)
        pictures.append(_labelled(pixels, objects.boxes, class_ids, polygons, classes))
    return sheet(pictures)
