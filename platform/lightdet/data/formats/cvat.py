"""CVAT's XML, for images and for video: one file for a task or project."""

from collections import defaultdict

import cv2
import numpy as np

from lightdet.data.formats.base import (
    Entry,
    LabelFile,
    Part,
    Shape,
    bounds,
    box_of,
    declared_size,
    ellipse,
    is_true,
    join_groups,
    number,
    part_of,
    trace_mask,
)
from lightdet.spec.documents import DocumentError, Element
from lightdet_edge.images import MAX_PIXELS

_CLOSED_SHAPES = ("box", "polygon", "ellipse", "mask")
_IGNORING_ATTRIBUTES = ("difficult", "is_crowd", "iscrowd", "crowd")


def recognises(root: Element) -> bool:
    return root.tag == "annotations"


def read(root: Element) -> LabelFile:
    labels = LabelFile(classes=[name.text or "" for name in root.iterfind("meta//labels/label/name")])
    for image in root.iterfind("image"):
        size = declared_size(image.get("width"), image.get("height"))
        entry = Entry(image.attrib["name"], size, subset=image.get("subset", ""))
        _add(labels, entry, [(element, element) for element in image if element.tag != "tag"])

    frames: dict[int, list[tuple[Element, Element]]] = defaultdict(list)
    for track in root.iterfind("track"):
        for element in track:
            shapes = frames[int(element.attrib["frame"])]
            if not is_true(element.get("outside")):
                shapes.append((track, element))
    for frame, shapes in sorted(frames.items()):
        _add(labels, Entry(f"frame_{frame:06d}"), shapes)
    return labels


def _add(labels: LabelFile, entry: Entry, elements: list[tuple[Element, Element]]) -> None:
    """`elements` pairs the element that names each object with the one that draws it."""
    groups = []
    for owner, element in elements:
        if element.tag not in _CLOSED_SHAPES:
            labels.passed_over += 1
            continue
        with entry.reading(element.sourceline):
            shape = _shape(owner.attrib["label"], element)
            shape.ignored = any(
                attribute.get("name") in _IGNORING_ATTRIBUTES and is_true(attribute.text) for attribute in element
            )
            entry.shapes.append(shape)
            groups.append(None if owner.get("group_id") == "0" else owner.get("group_id"))
    entry.shapes = join_groups(entry.shapes, groups)
    labels.entries.append(entry)


def _shape(name: str, element: Element) -> Shape:
    def values(*keys: str) -> tuple[float, float, float, float]:
        return box_of([element.attrib[key] for key in keys])

    degrees = number(element.get("rotation", 0), "the rotation")
    if element.tag == "mask":
        left, top, width, height = values("left", "top", "width", "height")
        runs = [int(run) for run in element.attrib["rle"].split(",")]
        if not sum(runs) == width * height <= MAX_PIXELS:
            raise DocumentError("the mask's runs do not add up to its size.")
        mask = (np.arange(len(runs)) % 2).astype(np.uint8).repeat(runs).reshape(int(height), int(width))
        return Shape(name, *trace_mask(mask, left, top))
    if element.tag == "polygon":
        part = part_of(element.attrib["points"].replace(";", ",").split(","))
    elif element.tag == "ellipse":
        part = _turned(ellipse(*values("cx", "cy", "rx", "ry")), degrees)
    else:
        x1, y1, x2, y2 = box = values("xtl", "ytl", "xbr", "ybr")
        if not degrees:
            return Shape(name, box)
        part = _turned([x1, y1, x2, y1, x2, y2, x1, y2], degrees)
    return Shape(name, bounds([part]), [part])


def _turned(part: Part, degrees: float) -> Part:
    points = np.reshape(part, (-1, 2))
    matrix = np.asarray(cv2.getRotationMatrix2D(points.mean(0).tolist(), -degrees, 1), float)
    return (points @ matrix[:, :2].T + matrix[:, 2]).ravel().tolist()
