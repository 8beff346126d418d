"""LabelMe: a JSON file for each image, which may hold the image too."""

import base64
import hashlib
import math
from typing import Any

from lightdet.data.formats.base import (
    Entry,
    LabelFile,
    Shape,
    bounds,
    declared_size,
    ellipse,
    is_true,
    join_groups,
    part_of,
    trace_mask,
)
from lightdet.spec.documents import read_json
from lightdet.spec.settings import cache_folder
from lightdet_edge.files import write_atomically
from lightdet_edge.images import read_image

_OPEN_SHAPES = ("point", "points", "line", "linestrip")


def recognises(document: Any) -> bool:
    return isinstance(document, dict) and isinstance(document.get("shapes"), list)


def read(document: dict[str, Any]) -> LabelFile:
    entry = Entry(str(document.get("imagePath") or ""), embeds_image=bool(document.get("imageData")))
    labels, groups = LabelFile(entries=[entry]), []
    with entry.reading():
        entry.size = declared_size(document.get("imageWidth"), document.get("imageHeight"))
    for position, shape in enumerate(document["shapes"], 1):
        with entry.reading(item=f"shape {position}"):
            if shape.get("shape_type") in _OPEN_SHAPES:
                labels.passed_over += 1
            else:
                entry.shapes.append(_shape(shape))
                groups.append(shape.get("group_id"))
    entry.shapes = join_groups(entry.shapes, groups)
    return labels


def _shape(shape: dict[str, Any]) -> Shape:
    points, kind = part_of(shape["points"]), shape.get("shape_type")
    if kind == "circle":
        radius = math.dist(points[:2], points[2:])
        points = ellipse(points[0], points[1], radius, radius)
    box, parts = bounds([points]), [] if kind == "rectangle" else [points]
    if kind == "mask":
        box, parts = trace_mask(read_image(base64.b64decode(shape["mask"]))[..., 0], box[0], box[1])
    if shape["label"] == "__ignore__":
        return Shape(None, box, parts, ignored=True)
    difficult = shape.get("difficult") or (shape.get("flags") or {}).get("difficult")
    return Shape("" if shape["label"] is None else str(shape["label"]), box, parts, is_true(difficult))


def extract_image(label_file: str) -> str:
    """Save a label file's embedded image in the cache, and return its path."""
    content = base64.b64decode(read_json(label_file)["imageData"])
    suffix = ".png" if content.startswith(b"\x89PNG") else ".jpg"
    path = cache_folder("embedded") / f"{hashlib.sha256(content).hexdigest()[:32]}{suffix}"
    if not path.exists():
        write_atomically(path, content, durable=False)
    return str(path)
