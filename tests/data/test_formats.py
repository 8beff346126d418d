"""Each format is detected and read, with its own kinds of shape."""

import base64
import shutil

import cv2
import numpy as np
import pytest
from pycocotools import mask as masks

from lightdet import InputError
from lightdet.data.dataset import ANY_CLASS
from support import datasets as make
from support.datasets import EXPECTED, LAYOUTS, contents, edit, edit_json, put, read, sample_named

TRIANGLE = [[8, 4], [40, 4], [8, 20]]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_layout_is_detected_read_and_left_untouched(layout, tmp_path):
    def stamps():
        return {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")}

    layout(tmp_path)
    before, dataset = stamps(), read(tmp_path)
    assert contents(dataset) == EXPECTED
    assert dataset.about.format == {"darknet": "yolo", "roboflow": "coco"}.get(layout.__name__, layout.__name__)
    assert dataset.about.findings == []
    assert stamps() == before


@pytest.mark.parametrize(("layout", "file"), [(make.yolo, "data.yaml"), (make.cvat, "annotations.xml")])
def test_a_dataset_may_be_named_by_its_file(layout, file, tmp_path):
    assert contents(read(layout(tmp_path) / file)) == EXPECTED


def test_images_may_lie_apart(tmp_path):
    root = make.voc(tmp_path / "labels here")
    photos = shutil.move(root / "JPEGImages", tmp_path / "photos")
    with pytest.raises(InputError, match="--images"):
        read(root)
    assert contents(read(root, images=photos)) == EXPECTED


def test_two_formats_in_one_folder_need_a_choice(tmp_path):
    root = make.voc(tmp_path)
    put(root / "train.json", make.coco_document("train"))
    with pytest.raises(InputError, match=r"(?s)several formats.*--format"):
        read(root)
    assert contents(read(root, format="voc")) == EXPECTED


def test_yolo_mixes_box_rows_and_polygon_rows(tmp_path):
    put(make.yolo(tmp_path) / "labels/train/a.txt", "0 .1 .1 .5 .1 .1 .5\n1 0.7 0.5 0.4 0.5\n")
    dataset = read(tmp_path)
    outlined, boxed = sample_named(dataset, "a").polygons
    assert contents(dataset) == EXPECTED
    assert (outlined[0].tolist(), boxed) == (TRIANGLE, [])


def test_a_coco_object_keeps_its_parts(tmp_path):
    parts = [[8, 4, 20, 4, 8, 20], [30, 4, 40, 4, 40, 20]]
    file = make.roboflow(tmp_path) / "train/_annotations.coco.json"
    edit_json(file, lambda document: document["annotations"][0].update(segmentation=parts, bbox=[]))
    dataset = read(tmp_path)
    assert [part.ravel().tolist() for part in sample_named(dataset, "a").polygons[0]] == parts
    assert contents(dataset) == EXPECTED


@pytest.mark.parametrize("compressed", [True, False])
def test_coco_rle_becomes_outlines_of_the_same_area(compressed, tmp_path):
    mask = np.zeros((make.HEIGHT, make.WIDTH), np.uint8, order="F")
    mask[4:20, 8:20] = mask[10:20, 30:40] = 1
    edges = np.flatnonzero(np.diff(mask.ravel("F")))
    counts = masks.encode(mask)["counts"].decode() if compressed else np.diff([-1, *edges, mask.size - 1]).tolist()
    rle = {"size": list(mask.shape), "counts": counts}
    file = make.roboflow(tmp_path) / "train/_annotations.coco.json"
    edit_json(file, lambda document: document["annotations"][0].update(segmentation=rle, bbox=None))
    dataset = read(tmp_path)
    assert sorted(map(cv2.contourArea, sample_named(dataset, "a").polygons[0])) == [100, 192]
    assert contents(dataset) == EXPECTED


def crowd_in_coco(root):
    edit_json(make.coco(root) / "annotations/instances_train2017.json", lambda d: d["annotations"][2].update(iscrowd=1))


def crowd_in_bdd100k(root):
    file = make.bdd100k(root) / "labels/det_20/det_train.json"
    edit_json(file, lambda frames: frames[1]["labels"][0].update(attributes={"crowd": True}))


def difficult_in_voc(root):
    edit(make.voc(root) / "Annotations/b.xml", "<difficult>0", "<difficult>1")


def dont_care_in_kitti(root):
    edit(make.kitti(root) / "train/label_2/b.txt", "dog", "DontCare")


@pytest.mark.parametrize("mark", [crowd_in_coco, crowd_in_bdd100k, difficult_in_voc, dont_care_in_kitti])
def test_marked_regions_are_kept_as_ignored(mark, tmp_path):
    mark(tmp_path)
    dataset = read(tmp_path)
    sample = sample_named(dataset, "b")
    assert dataset.classes == make.CLASSES
    assert (sample.ignored.tolist(), sample.boxes.tolist()) == ([True], [[16, 8, 32, 32]])
    assert sample.class_ids[0] == (ANY_CLASS if mark is dont_care_in_kitti else 1)


def test_labelme_groups_circles_and_points(tmp_path):
    shapes = [
        {"label": "cat", "shape_type": "polygon", "points": TRIANGLE, "group_id": 1},
        {"label": "cat", "shape_type": "polygon", "points": [[50, 4], [60, 4], [60, 30]], "group_id": 1},
        {"label": "dog", "shape_type": "circle", "points": [[20, 20], [26, 28]]},
        {"label": "nose", "shape_type": "point", "points": [[5, 5]]},
    ]
    edit_json(make.labelme(tmp_path) / "train/a.json", lambda document: document.update(shapes=shapes))
    dataset = read(tmp_path)
    assert contents(dataset)["train"]["a"] == [("cat", 8, 4, 60, 30), ("dog", 10, 10, 30, 30)]
    assert ["1 label not used" in finding.message for finding in dataset.about.findings] == [True]


def test_labelme_falls_back_on_its_embedded_image(tmp_path):
    image = make.labelme(tmp_path) / "val/d.jpg"
    edit_json(image.with_suffix(".json"), lambda d: d.update(imageData=base64.b64encode(image.read_bytes()).decode()))
    with_file = read(tmp_path).content_hash
    image.unlink()
    assert read(tmp_path).content_hash == with_file


def test_cvat_polygons_turned_boxes_and_masks(tmp_path):
    shapes = (
        '<polygon label="cat" points="8,4;40,4;8,20"/>'
        '<box label="dog" xtl="30" ytl="15" xbr="50" ybr="25" rotation="90"/>'
        '<mask label="dog" left="60" top="10" width="4" height="3" rle="4, 8"/>'
    )
    edit(make.cvat(tmp_path) / "annotations.xml", '<box label="dog" xtl="16" ytl="8" xbr="32" ybr="32"/>', shapes)
    expected = [("cat", 8, 4, 40, 20), ("dog", 35, 10, 45, 30), ("dog", 60, 11, 64, 13)]
    assert contents(read(tmp_path))["train"]["b"] == expected


def test_datasets_merge_by_class_name(tmp_path):
    first, second = make.voc(tmp_path / "first"), tmp_path / "second"
    for split, name in (("train", "e"), ("val", "f")):
        put(second / f"images/{split}/{name}.jpg")
        put(second / f"labels/{split}/{name}.txt", "0 .5 .5 .5 .5\n1 .5 .5 .25 .5\n")
    put(second / "classes.txt", "dog\nbird\n")
    dataset = read(first, second)
    assert (dataset.classes, dataset.about.format) == (["cat", "dog", "bird"], "voc+yolo")
    assert contents(dataset)["val"] == EXPECTED["val"] | {"f": [("bird", 30, 10, 50, 30), ("dog", 20, 10, 60, 30)]}


def test_classes_are_selected_renamed_and_merged(tmp_path):
    make.voc(tmp_path)
    merged = read(tmp_path, rename={"cat": "pet", "dog": "pet"})
    assert (merged.classes, len(merged.splits["train"].boxes)) == (["pet"], 3)
    assert contents(read(tmp_path, classes=["cat"]))["train"] == {"a": [("cat", 8, 4, 40, 20)], "b": [], "c": []}
    with pytest.raises(InputError, match="Did you mean 'cat'"):
        read(tmp_path, classes=["cats"])


def test_kittis_own_layout_with_calibration_and_unlabelled_test_images(tmp_path):
    put(make.kitti(tmp_path) / "testing/image_2/e.png")
    for file in ("train/calib/a.txt", "testing/calib/e.txt"):
        put(tmp_path / file, "P0: " + "7.07e+02 " * 12)
    assert contents(read(tmp_path)) == EXPECTED
