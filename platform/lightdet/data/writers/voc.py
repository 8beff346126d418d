"""Pascal VOC: `Annotations`, `JPEGImages` and `ImageSets/Main`."""

from pathlib import Path

import numpy as np
from lxml import etree
from lxml.builder import E

from lightdet.data.dataset import Dataset, Points, Sample
from lightdet.data.findings import count
from lightdet.data.writers.base import ImageCopier, classless_note, objects_by_class
from lightdet.spec.documents import Element


def write(dataset: Dataset, folder: Path) -> list[str]:
    copier = ImageCopier()
    (folder / "Annotations").mkdir()
    (folder / "ImageSets/Main").mkdir(parents=True)
    for name, split in dataset.splits.items():
        stems = []
        for sample in split:
            image = copier.copy(sample, folder / "JPEGImages")
            stems.append(f"{image.stem}\n")
            size = E.size(E.width(str(sample.size[0])), E.height(str(sample.size[1])), E.depth("3"))
            pairs = objects_by_class(sample, len(dataset.classes))
            objects = [_object(sample, index, dataset.classes[class_id]) for index, class_id in pairs]
            content = etree.tostring(E.annotation(E.filename(image.name), size, *objects), pretty_print=True)
            (folder / "Annotations" / f"{image.stem}.xml").write_bytes(content)
        (folder / "ImageSets/Main" / f"{name}.txt").write_text("".join(stems), "utf-8")

    losses = [
        "VOC has no list of classes, so their order and any unused ones are lost.",
        *classless_note(dataset, "VOC"),
    ]
    if polygons := sum(int(split.outlined.sum()) for split in dataset.splits.values()):
        losses.append(f"VOC has no polygons: {count(polygons, 'polygon')} in <polygon> tags, which many tools skip.")
    return losses


def _text(value: float) -> str:
    return np.format_float_positional(value, 3, trim="-")


def _object(sample: Sample, index: int, name: str) -> Element:
    sides = zip(("xmin", "ymin", "xmax", "ymax"), sample.boxes[index].tolist(), strict=True)
    box = E.bndbox(*(E(tag, _text(value)) for tag, value in sides))
    difficult = E.difficult(str(int(sample.ignored[index])))
    return E.object(E.name(name), difficult, box, *map(_polygon, sample.polygons[index]))


def _polygon(part: Points) -> Element:
    values = enumerate(part.ravel().tolist())
    return E.polygon(*(E(f"{'xy'[position % 2]}{position // 2 + 1}", _text(value)) for position, value in values))
