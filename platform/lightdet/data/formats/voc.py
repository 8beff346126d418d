"""Pascal VOC: an XML file for each image."""

from lightdet.data.formats.base import Entry, LabelFile, Shape, bounds, declared_size, is_true, number, part_of
from lightdet.spec.documents import DocumentError, Element


def recognises(root: Element) -> bool:
    return root.tag == "annotation"


def read(root: Element) -> LabelFile:
    entry = Entry((root.findtext("filename") or "").strip())
    with entry.reading():
        entry.size = declared_size(root.findtext("size/width"), root.findtext("size/height"))
    for element in root.iterfind("object"):
        with entry.reading(element.sourceline):
            entry.shapes.append(_shape(element))
    return LabelFile(entries=[entry])


def _shape(element: Element) -> Shape:
    if not (name := element.findtext("name")):
        raise DocumentError("the object has no <name>.")
    # Roboflow and others add <polygon><x1/><y1/>…</polygon>.
    parts = [
        part_of([leaf.text for leaf in polygon.iter() if not len(leaf)]) for polygon in element.iterfind("polygon")
    ]
    if parts and element.find("bndbox") is None:
        box = bounds(parts)
    else:
        x1, y1, x2, y2 = (number(element.findtext(f"bndbox/{t}"), f"<{t}>") for t in ("xmin", "ymin", "xmax", "ymax"))
        box = x1, y1, x2, y2
    return Shape(name, box, parts, is_true(element.findtext("difficult")))
