"""One small set of labelled scenes, written in each format without the product's writers."""

import json
import zlib

import numpy as np
from PIL import Image

from lightdet.data.findings import raise_errors
from lightdet.data.opening import open_dataset
from lightdet.spec.loading import data_spec

WIDTH, HEIGHT = 80, 40
CLASSES = ["cat", "dog"]
SCENES = {
    "train": {"a": [("cat", 8, 4, 40, 20), ("dog", 40, 10, 72, 30)], "b": [("dog", 16, 8, 32, 32)], "c": []},
    "val": {"d": [("cat", 20, 10, 60, 30)]},
}
EXPECTED = {split: {name: sorted(rows) for name, rows in scenes.items()} for split, scenes in SCENES.items()}


def picture(name, size=(WIDTH, HEIGHT)):
    """Smooth, and unlike that of any other name."""
    blobs = np.random.default_rng(zlib.crc32(str(name).encode())).integers(0, 256, (16, 16, 3), np.uint8)
    return Image.fromarray(blobs).resize(size, Image.Resampling.BICUBIC)


def put(path, content=None):
    """Write text, a JSON document or, by default, a picture."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if content is None:
        picture(path.stem).save(path)
    elif isinstance(content, bytes):
        path.write_bytes(content)
    else:
        path.write_text(content if isinstance(content, str) else json.dumps(content), "utf-8", newline="")
    return path


def edit(path, old, new):
    text = path.read_text("utf-8")
    assert old in text
    put(path, text.replace(old, new))


def edit_json(path, change):
    change(document := json.loads(path.read_bytes()))
    put(path, document)


def scenes():
    return [(split, name, rows) for split, own in SCENES.items() for name, rows in own.items()]


def yolo_rows(rows):
    return "".join(
        f"{CLASSES.index(label)} {(x1 + x2) / 2 / WIDTH} {(y1 + y2) / 2 / HEIGHT} "
        f"{(x2 - x1) / WIDTH} {(y2 - y1) / HEIGHT}\n"
        for label, x1, y1, x2, y2 in rows
    )


def yolo(root):
    for split, name, rows in scenes():
        put(root / f"images/{split}/{name}.jpg")
        put(root / f"labels/{split}/{name}.txt", yolo_rows(rows))
    put(root / "data.yaml", "train: images/train\nval: images/val\nnames: [cat, dog]\n")
    return root


def darknet(root):
    for _, name, rows in scenes():
        put(root / f"obj/{name}.jpg")
        put(root / f"obj/{name}.txt", yolo_rows(rows))
    for split, own in SCENES.items():
        put(root / f"{split}.txt", "".join(f"data/obj/{name}.jpg\n" for name in own))
    put(root / "obj.names", "cat\ndog\n")
    put(root / "obj.data", "classes = 2\ntrain = data/train.txt\nvalid = data/val.txt\nnames = data/obj.names\n")
    return root


def voc(root):
    for _, name, rows in scenes():
        objects = "".join(
            f"<object><name>{label}</name><difficult>0</difficult><bndbox><xmin>{x1}</xmin><ymin>{y1}</ymin>"
            f"<xmax>{x2}</xmax><ymax>{y2}</ymax></bndbox></object>\n"
            for label, x1, y1, x2, y2 in rows
        )
        size = f"<size><width>{WIDTH}</width><height>{HEIGHT}</height></size>"
        put(root / f"JPEGImages/{name}.jpg")
        text = f"<annotation>\n<filename>{name}.jpg</filename>{size}\n{objects}</annotation>\n"
        put(root / f"Annotations/{name}.xml", text)
    for split, own in SCENES.items():
        put(root / f"ImageSets/Main/{split}.txt", "".join(f"{name}\n" for name in own))
    return root


def coco_document(split, ids=(("cat", 1), ("dog", 2))):
    images, annotations = [], []
    for image_id, (name, rows) in enumerate(SCENES[split].items()):
        images.append({"id": image_id, "file_name": f"{name}.jpg", "width": WIDTH, "height": HEIGHT})
        for label, x1, y1, x2, y2 in rows:
            box = {"category_id": dict(ids)[label], "bbox": [x1, y1, x2 - x1, y2 - y1]}
            annotations.append({"id": len(annotations) + 1, "image_id": image_id, **box})
    return {"images": images, "annotations": annotations, "categories": [{"id": i, "name": n} for n, i in ids]}


def coco(root):
    for split, name, _ in scenes():
        put(root / f"{split}2017/{name}.jpg")
        put(root / f"annotations/instances_{split}2017.json", coco_document(split))
    return root


def roboflow(root):
    for split, name, _ in scenes():
        folder = root / split.replace("val", "valid")
        put(folder / f"{name}.jpg")
        put(folder / "_annotations.coco.json", coco_document(split))
    return root


def bdd100k(root):
    frames = {split: [] for split in SCENES}
    for split, name, rows in scenes():
        put(root / f"images/100k/{split}/{name}.jpg")
        labels = [{"category": n, "box2d": dict(zip(("x1", "y1", "x2", "y2"), b, strict=True))} for n, *b in rows]
        frames[split].append({"name": f"{name}.jpg", "labels": labels or None})
        put(root / f"labels/det_20/det_{split}.json", frames[split])
    return root


def kitti(root):
    for split, name, rows in scenes():
        put(root / f"{split}/image_2/{name}.png")
        lines = [f"{n} 0.00 0 -1.57 {x1} {y1} {x2} {y2} 1.5 1.6 3.9 0.5 1.7 12.0 0.1\n" for n, x1, y1, x2, y2 in rows]
        put(root / f"{split}/label_2/{name}.txt", "".join(lines))
    return root


def labelme(root):
    for split, name, rows in scenes():
        put(root / f"{split}/{name}.jpg")
        shapes = [{"label": n, "shape_type": "rectangle", "points": [b[2:], b[:2]]} for n, *b in rows]
        size = {"imageWidth": WIDTH, "imageHeight": HEIGHT}
        put(root / f"{split}/{name}.json", {"shapes": shapes, "imagePath": f"{name}.jpg", **size})
    return root


def cvat(root):
    images = ""
    for split, name, rows in scenes():
        put(root / f"images/{name}.jpg")
        boxes = "".join(f'<box label="{n}" xtl="{a}" ytl="{b}" xbr="{c}" ybr="{d}"/>\n' for n, a, b, c, d in rows)
        images += f'<image name="{name}.jpg" subset="{split}" width="{WIDTH}" height="{HEIGHT}">\n{boxes}</image>\n'
    put(root / "annotations.xml", f"<annotations>\n{images}</annotations>\n")
    return root


LAYOUTS = [yolo, darknet, voc, coco, roboflow, bdd100k, kitti, labelme, cvat]


def read(*sources, make_val=True, **settings):
    dataset = open_dataset(data_spec({"sources": list(sources), **settings}), make_val=make_val)
    raise_errors(dataset.about.findings)
    return dataset


def stem(file):
    return file.rpartition("/")[2].rpartition(".")[0]


def contents(dataset):
    """In the shape of `EXPECTED`, without the ignored regions."""
    return {
        name: {
            stem(sample.file): sorted(
                (dataset.classes[class_id], *(round(value, 2) for value in box))
                for class_id, box, ignored in zip(sample.class_ids, sample.boxes.tolist(), sample.ignored, strict=True)
                if not ignored
            )
            for sample in split
        }
        for name, split in dataset.splits.items()
    }


def sample_named(dataset, name):
    return next(sample for sample in dataset.split("all") if stem(sample.file) == name)
