"""BDD100K and Scalabel: a JSON list of frames."""

from typing import Any

from lightdet.data.formats.base import Entry, LabelFile, Shape, bounds, box_of, declared_size, is_true, part_of

_NOT_OBJECTS = ("lane", "drivable area", "area/")


def _frames(document: Any) -> Any:
    return document.get("frames") if isinstance(document, dict) else document


def recognises(document: Any) -> bool:
    frames = _frames(document)
    return isinstance(frames, list) and any(
        isinstance(frame, dict) and ({"name", "labels"} <= frame.keys() or {"timestamp", "objects"} <= frame.keys())
        for frame in frames
    )


def read(document: Any) -> LabelFile:
    labels = LabelFile()
    for frame in _frames(document):
        name = frame.get("name") or document["name"]  # The 2017 release has a file for each frame.
        size = frame.get("size") or {}
        path = f"{frame['videoName']}/{name}" if frame.get("videoName") else name
        entry = Entry(path, declared_size(size.get("width"), size.get("height")))
        labels.entries.append(entry)
        for label in frame.get("labels") or frame.get("objects") or []:
            with entry.reading(item=f"{name}, label {label.get('id')}"):
                if shape := _shape(label):
                    entry.shapes.append(shape)
                else:
                    labels.passed_over += 1
    return labels


def _shape(label: dict[str, Any]) -> Shape | None:
    if label["category"].startswith(_NOT_OBJECTS):
        return None
    parts = [part_of(outline["vertices"]) for outline in label.get("poly2d") or [] if outline.get("closed", True)]
    if not parts and not label.get("box2d"):
        return None
    box = box_of([label["box2d"][key] for key in ("x1", "y1", "x2", "y2")]) if label.get("box2d") else bounds(parts)
    attributes = {key.lower(): value for key, value in (label.get("attributes") or {}).items()}
    return Shape(label["category"], box, parts, is_true(attributes.get("crowd")) or is_true(attributes.get("ignored")))
