"""Label formats. A new one is a module with `recognises` and `read`, and a line in `FORMATS`."""

from collections.abc import Callable
from types import ModuleType
from typing import Any, NamedTuple

from lightdet.data.formats import bdd100k, coco, cvat, kitti, labelme, voc, yolo
from lightdet.data.formats.base import MALFORMED, LabelFile, explain
from lightdet.data.walking import suffix_of
from lightdet.spec.documents import read_json, read_text, read_xml


class Format(NamedTuple):
    suffix: str
    module: ModuleType
    file_per_image: bool


FORMATS = {
    "voc": Format(".xml", voc, file_per_image=True),
    "cvat": Format(".xml", cvat, file_per_image=False),
    "coco": Format(".json", coco, file_per_image=False),
    "labelme": Format(".json", labelme, file_per_image=True),
    "bdd100k": Format(".json", bdd100k, file_per_image=False),
    "kitti": Format(".txt", kitti, file_per_image=True),
    "yolo": Format(".txt", yolo, file_per_image=True),
}


def _read_rows(path: str) -> list[tuple[int, list[str]]]:
    lines = enumerate(read_text(path).splitlines(), 1)
    return [(number, words) for number, line in lines if (words := line.split()) and not words[0].startswith("#")]


LOADERS: dict[str, Callable[[str], Any]] = {".xml": read_xml, ".json": read_json, ".txt": _read_rows}


def read_label_file(path: str) -> LabelFile:
    """Read a file in whatever format it has. Never raises: a fault is part of the result."""
    suffix = suffix_of(path)
    try:
        document = LOADERS[suffix](path)
        for name, candidate in FORMATS.items():
            if candidate.suffix == suffix and candidate.module.recognises(document):
                labels: LabelFile = candidate.module.read(document)
                labels.format = name
                return labels
    except MALFORMED as error:
        return LabelFile(problem=(explain(error), getattr(error, "line", None)))
    # A text file may be a read-me, an empty label file or a garbled one: only its name can tell.
    return yolo.read(document[:1]) if suffix == ".txt" else LabelFile()
