"""YOLO: a text file for each image, with box rows, polygon rows or both, in shares of the image's sides."""

import re

from lightdet.data.formats.base import Entry, LabelFile, Shape, bounds, number
from lightdet.spec.documents import DocumentError

Rows = list[tuple[int, list[str]]]
"""Each line's number and words."""

_NUMBER = re.compile(r"[-+.,\deE]+")


def recognises(rows: Rows) -> bool:
    return any(len(words) >= 5 and all(map(_NUMBER.fullmatch, words)) for _, words in rows[:20])


def read(rows: Rows) -> LabelFile:
    entry = Entry()
    for line, words in rows:
        with entry.reading(line):
            entry.shapes.append(_shape(words))
    return LabelFile(entries=[entry])


def _shape(words: list[str]) -> Shape:
    index = number(words[0], "the class")
    if index < 0 or not index.is_integer():
        raise DocumentError(f"the class is {words[0]}, not a whole number from 0.")
    values = [number(word) for word in words[1:]]
    if len(values) < 4 or len(values) % 2:
        raise DocumentError(f"a row has a class, then 4 numbers or 3 or more x, y pairs. This has {len(values)}.")
    if max(values) >= 2:
        raise DocumentError(f"{max(values):g} looks like pixels. YOLO coordinates are shares of the image, 0 to 1.")
    if len(values) > 4:
        return Shape(int(index), bounds([values]), [values])
    x, y, width, height = values
    return Shape(int(index), (x - width / 2, y - height / 2, x + width / 2, y + height / 2))
