"""COCO: a JSON file for each split."""

from typing import Any

from hotcoco import mask as masks

from lightdet.data.formats.base import (
    Entry,
    LabelFile,
    Shape,
    bounds,
    box_of,
    declared_size,
    is_true,
    part_of,
    trace_mask,
)
from lightdet.spec.documents import DocumentError
from lightdet_edge.images import MAX_PIXELS


def recognises(document: Any) -> bool:
    return isinstance(document, dict) and {"images", "annotations", "categories"} <= document.keys()


def read(document: dict[str, Any]) -> LabelFile:
    categories = _by_id(document["categories"], "category")
    if nameless := [key for key, row in categories.items() if row.get("name") is None]:
        raise DocumentError(f"category id {nameless[0]} has no name.")
    entries = {
        key: Entry(str(image["file_name"]), declared_size(image.get("width"), image.get("height")))
        for key, image in _by_id(document["images"], "image").items()
    }
    used = set()
    for position, annotation in enumerate(document["annotations"]):
        item = f"annotation {annotation.get('id', position)}"
        if (entry := entries.get(_key(annotation["image_id"]))) is None:
            raise DocumentError(f"{item} is for image id {annotation['image_id']}, which is not among the images.")
        with entry.reading(item=item):
            if (category := _key(annotation["category_id"])) not in categories:
                raise DocumentError(f"category id {category} is not among the categories.")
            used.add(category)
            entry.shapes.append(_shape(annotation, str(categories[category]["name"])))
    # Roboflow lists the project's name as an unused category above the real ones.
    parents = {row.get("supercategory") for row in categories.values() if row.get("supercategory") != row["name"]}
    ordered = sorted(categories, key=lambda key: (len(key), key))
    classes = [str(categories[key]["name"]) for key in ordered if key in used or not _heads(key, categories, parents)]
    return LabelFile(entries=list(entries.values()), classes=classes)


def _heads(key: str, categories: dict[str, Any], parents: set[Any]) -> bool:
    return categories[key]["name"] in parents and categories[key].get("supercategory") == "none"


def _key(identifier: Any) -> str:
    """Tools write one id as 7, 7.0 or "7"."""
    return str(identifier).removesuffix(".0")


def _by_id(rows: list[dict[str, Any]], noun: str) -> dict[str, dict[str, Any]]:
    found: dict[str, dict[str, Any]] = {}
    for row in rows:
        if found.setdefault(_key(row["id"]), row) != row:
            raise DocumentError(f"the {noun} id {row['id']} is used twice.")
    return found


def _shape(annotation: dict[str, Any], name: str) -> Shape:
    segmentation = annotation.get("segmentation") or []
    if isinstance(segmentation, dict):
        height, width = map(int, segmentation["size"])
        if height * width > MAX_PIXELS:
            raise DocumentError(f"the mask is over the limit of {MAX_PIXELS:,} pixels.")
        is_plain = isinstance(segmentation["counts"], list)
        box, parts = trace_mask(
            masks.decode(masks.frPyObjects(segmentation, height, width) if is_plain else segmentation)
        )
    else:
        nested = all(isinstance(part, list) for part in segmentation)
        parts = [part_of(part) for part in (segmentation if nested else [segmentation]) if part]
        if not parts and not annotation.get("bbox"):
            raise DocumentError("it has neither a bbox nor a segmentation.")
        box = bounds(parts) if parts else (0, 0, 0, 0)
    if annotation.get("bbox"):
        x, y, box_width, box_height = box_of(annotation["bbox"])
        box = x, y, x + box_width, y + box_height
    attributes = annotation.get("attributes")
    difficult = isinstance(attributes, dict) and attributes.get("difficult")
    return Shape(name, box, parts, any(map(is_true, (annotation.get("iscrowd"), annotation.get("ignore"), difficult))))
