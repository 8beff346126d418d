"""KITTI: a text file for each image, with a row of 15 fields for each object."""

from lightdet.data.formats.base import Entry, LabelFile, Shape, box_of
from lightdet.data.formats.yolo import Rows
from lightdet.spec.documents import DocumentError

_FIELDS = (15, 16)


def recognises(rows: Rows) -> bool:
    return any(
        len(words) in _FIELDS and words[0][0].isalpha() and all(word[-1].isdigit() for word in words[1:])
        for _, words in rows[:20]
    )


def read(rows: Rows) -> LabelFile:
    entry = Entry()
    for line, words in rows:
        with entry.reading(line):
            if len(words) not in _FIELDS or words[1][0].isalpha():
                raise DocumentError(f"a KITTI row has a one-word class and 14 numbers. This has {len(words)} fields.")
            ignored = words[0].lower() == "dontcare"
            entry.shapes.append(Shape(None if ignored else words[0], box_of(words[4:8]), ignored=ignored))
    return LabelFile(entries=[entry])
