"""Draws boxes, polygons and anchors on images, and lays images out on a sheet."""

import colorsys
import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from lightdet.data.dataset import Points
from lightdet.reports.fonts import font_for
from lightdet_edge.detections import Detections
from lightdet_edge.errors import InputError
from lightdet_edge.images import IMAGE_SUFFIXES, Pixels

IGNORED = -1
_GAP = 4


def colour(class_id: int) -> tuple[int, int, int]:
    if class_id == IGNORED:
        return 170, 170, 170
    red, green, blue = colorsys.hsv_to_rgb((0.33 + class_id * 0.618034) % 1, 0.7, 1)
    return round(red * 255), round(green * 255), round(blue * 255)


def draw_objects(
    pixels: Pixels,
    boxes_xyxy: np.ndarray,
    class_ids: Sequence[int],
    captions: Sequence[str],
    polygons: Sequence[Sequence[Points]] = (),
) -> Image.Image:
    image = Image.fromarray(pixels)
    pen, stroke = ImageDraw.Draw(image, "RGBA"), max(1, round(max(image.size) / 300))
    for class_id, parts in zip(class_ids, polygons, strict=False):
        for part in parts:
            pen.polygon(part.ravel().tolist(), (*colour(class_id), 70), colour(class_id))
    for box, class_id, caption in reversed(list(zip(boxes_xyxy.tolist(), class_ids, captions, strict=True))):
        pen.rectangle(box, outline=colour(class_id), width=stroke)
        font = font_for(caption, max(10, max(image.size) // 50))
        _, _, width, height = pen.textbbox((0, 0), caption, font)
        x, y = max(0, min(box[0], image.width - width - 4)), max(0, box[1] - height - 2)
        pen.rectangle((x, y, x + width + 4, y + height + 2), colour(class_id))
        pen.text((x + 2, y), caption, "black", font)
    return image


def draw_detections(pixels: Pixels, found: Detections) -> Image.Image:
    captions = [f"{label} {score:.2f}" for label, score in zip(found.labels, found.scores, strict=True)]
    return draw_objects(pixels, found.boxes, found.class_ids.tolist(), captions, [[p] for p in found.polygons or []])


def draw_level(pixels: Pixels, stride: int, anchors: Sequence[tuple[float, float]]) -> Image.Image:
    """One level's grid, with the anchors of its middle cell, at twice the input's size."""
    height, width = pixels.shape[:2]
    image = Image.fromarray(pixels).resize((2 * width, 2 * height))
    pen, (columns, rows) = ImageDraw.Draw(image, "RGBA"), (-(-side // stride) for side in (width, height))
    for x in np.linspace(0, image.width, columns + 1):
        pen.line((x, 0, x, image.height), (255, 255, 255, 110))
    for y in np.linspace(0, image.height, rows + 1):
        pen.line((0, y, image.width, y), (255, 255, 255, 110))
    x, y = (columns // 2 + 0.5) * image.width / columns, (rows // 2 + 0.5) * image.height / rows
    for slot, (across, down) in enumerate(anchors):
        pen.rectangle((x - across, y - down, x + across, y + down), outline=colour(slot), width=3)
    font = ImageFont.load_default(18)
    pen.text((8, 6), f"stride {stride}: {columns} x {rows} cells", "white", font, stroke_width=2, stroke_fill="black")
    return image


def sheet(images: Sequence[Image.Image], columns: int | None = None) -> Image.Image:
    columns = columns or math.ceil(math.sqrt(len(images)))
    width, height = (max(image.size[axis] for image in images) + _GAP for axis in (0, 1))
    page = Image.new("RGB", (columns * width - _GAP, math.ceil(len(images) / columns) * height - _GAP), "white")
    for index, image in enumerate(images):
        page.paste(image, (index % columns * width, index // columns * height))
    return page


def save_picture(image: Image.Image, path: Path) -> None:
    if path.suffix.lower() not in IMAGE_SUFFIXES:
        raise InputError(f"{path}: name a picture file, such as sheet.jpg.")
    path.parent.mkdir(parents=True, exist_ok=True)
    image.save(path, quality=None if "tif" in path.suffix.lower() else 92)
