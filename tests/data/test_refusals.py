"""What is ambiguous or past a limit stops, with its file, its line and its cause."""

import os
import struct
import zlib

import pytest

from lightdet import InputError
from lightdet.data.checking import MAX_OBJECTS_PER_IMAGE
from lightdet.spec.documents import MAX_TEXT_BYTES
from support import datasets as make
from support.commands import answer, run
from support.datasets import EXPECTED, contents, edit, edit_json, put, read


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("0 40 20 32 16", "looks like pixels"),
        ("2 0.5 0.5 0.2 0.2", "class 2 is beyond the 2 names"),
        ("-1 0.5 0.5 0.2 0.2", "not a whole number"),
        ("0.5 0.5 0.5 0.2 0.2", "not a whole number"),
        ("0 0,5 0,5 0,2 0,2", "Use a point for decimals"),
        ("0 0.5 0.5 0.2", "4 numbers"),
        ("0 0.5 0.5 0.2 0.2 0.9", "4 numbers"),
        ("0 0.5 nan 0.2 0.2", "not a number"),
        ("0 0.5 0.5 -0.2 0.2", "negative width"),
        ("0 0.9 0.5 0.8 0.2", "outside the 80×40 image"),
    ],
)
def test_a_bad_yolo_row(row, cause, tmp_path):
    put(make.yolo(tmp_path) / "labels/train/b.txt", f"1 0.5 0.5 0.2 0.2\n\n{row}\n")
    with pytest.raises(InputError, match=rf"labels/train/b\.txt:3: .*{cause}"):
        read(tmp_path)


def test_a_size_that_contradicts_the_image(tmp_path):
    edit(make.voc(tmp_path) / "Annotations/a.xml", "<width>80", "<width>160")
    with pytest.raises(InputError, match=r"a\.xml.*160×40.*80×40"):
        read(tmp_path)


@pytest.mark.parametrize("layout", [make.yolo, make.kitti])
def test_a_truncated_image(layout, tmp_path):
    image = next(layout(tmp_path).rglob("a.[jp][pn]g"))
    image.write_bytes(image.read_bytes()[: image.stat().st_size * 3 // 4])
    with pytest.raises(InputError, match=rf"{image.name}: .*truncated"):
        read(tmp_path)
    assert set(contents(read(tmp_path, skip_invalid=True))["train"]) == {"b", "c"}


@pytest.mark.parametrize("layout", make.LAYOUTS)
def test_labels_with_no_image(layout, tmp_path):
    next(layout(tmp_path).rglob("b.[jp][pn]g")).unlink()
    with pytest.raises(InputError, match="cannot be found"):
        read(tmp_path)


@pytest.mark.parametrize("layout", [make.yolo, make.darknet, make.voc, make.kitti, make.labelme])
def test_an_image_with_no_label_file_needs_a_decision(layout, tmp_path):
    next(layout(tmp_path).rglob("c.[tx][xm][tl]"), tmp_path / "train/c.json").unlink()
    with pytest.raises(InputError, match=r"c\.(jpg|png): .*--unlabelled background"):
        read(tmp_path)
    assert contents(read(tmp_path, unlabelled="background")) == EXPECTED
    assert set(contents(read(tmp_path, unlabelled="skip"))["train"]) == {"a", "b"}


def test_zero_sizes_are_dropped_and_small_overshoots_clipped(tmp_path):
    put(make.yolo(tmp_path) / "labels/train/b.txt", "1 0.5 0.5 0 0.2\n1 0.91 0.5 0.2 0.5\n")
    dataset = read(tmp_path)
    assert contents(dataset)["train"]["b"] == [("dog", 64.8, 10, 80, 30)]
    dropped, clipped = dataset.about.findings
    assert ("zero size" in dropped.message, dropped.line, "1 box clipped" in clipped.message) == (True, 1, True)


@pytest.mark.parametrize(
    ("layout", "file", "text", "cause"),
    [
        (make.voc, "Annotations/a.xml", "<annotation>\n<object>", r"a\.xml:2: not valid XML"),
        (make.labelme, "train/a.json", '{"shapes":\n[', r"a\.json:2: not valid JSON"),
        (make.roboflow, "valid/_annotations.coco.json", '{"images": [', r"coco\.json:1: not valid JSON"),
        (make.roboflow, "valid/_annotations.coco.json", "[" * 100_000, "nesting over the limit"),
        (make.voc, "Annotations/a.xml", "<annotation>" + "<a>" * 100_000, r"a\.xml.*depth"),
        (make.yolo, "data.yaml", "names: [cat, dog\nnc: 2\n", r"data\.yaml:2: not valid YAML"),
        (make.yolo, "data.yaml", "", r"data\.yaml: the file is empty"),
        (
            make.coco,
            "annotations/instances_val2017.json",
            make.coco_document("val", [("cat", 1), (None, 2)]),
            "no name",
        ),
        (make.yolo, "data.yaml", "names: [cat, dog]\nnc: 3\n", "declares 3 classes and names 2"),
        (make.yolo, "labels/val/d.txt", "0 .5 .5 .2 .2\n" * (MAX_OBJECTS_PER_IMAGE + 1), "objects, over the limit"),
    ],
    ids=range(10),
)
def test_a_broken_or_excessive_file(layout, file, text, cause, tmp_path):
    put(layout(tmp_path) / file, text)
    with pytest.raises(InputError, match=cause):
        read(tmp_path)


def test_a_coco_annotation_of_an_unknown_category(tmp_path):
    file = make.roboflow(tmp_path) / "train/_annotations.coco.json"
    edit_json(file, lambda document: document["annotations"][1].update(category_id=9))
    with pytest.raises(InputError, match="annotation 2: category id 9"):
        read(tmp_path)


def test_xml_entities_are_not_expanded(tmp_path):
    secret = put(tmp_path / "secret", "hunter2")
    file = make.voc(tmp_path / "pets") / "Annotations/a.xml"
    put(file, f'<!DOCTYPE a [<!ENTITY e SYSTEM "{secret.as_uri()}">]>' + file.read_text().replace("cat", "&e;"))
    output = run("data", "check", tmp_path / "pets", status=2).output
    assert "entities are not expanded" in output
    assert "hunter2" not in output


def test_a_label_file_past_the_size_limit(tmp_path):
    os.truncate(make.voc(tmp_path) / "Annotations/a.xml", MAX_TEXT_BYTES + 1)
    with pytest.raises(InputError, match=r"a\.xml.*over the limit of 256 MB"):
        read(tmp_path)


def test_an_image_past_the_pixel_limit_is_refused_by_its_header(tmp_path):
    image = make.kitti(tmp_path) / "train/image_2/a.png"
    content = image.read_bytes()
    header = b"IHDR" + struct.pack(">II", 60_000, 60_000) + content[24:29]
    image.write_bytes(content[:12] + header + struct.pack(">I", zlib.crc32(header)) + content[33:])
    with pytest.raises(InputError, match=r"a\.png.*170,000,000 pixels"):
        read(tmp_path)


def test_check_lists_every_error_and_submit_stops_on_the_same(tmp_path):
    root = make.yolo(tmp_path)
    put(root / "labels/train/a.txt", "0 40 20 32 16\n")
    put(root / "labels/train/b.txt", "7 .5 .5 .2 .2\n")
    errors = [f for f in answer("data", "check", root, status=2)["findings"] if f["severity"] == "error"]
    assert [finding["file"] for finding in errors] == [str(root / f"labels/train/{name}.txt") for name in "ab"]
    refusal = run("submit", "--data", root, "--name", "pets", status=2).stderr
    assert all(finding["message"] in refusal for finding in errors)
    assert answer("jobs", "list") == []


@pytest.mark.parametrize(("place", "cause"), [("nowhere", "no such file"), (".", "no known labels")])
def test_no_dataset_at_all(place, cause, tmp_path):
    assert cause in answer("data", "check", tmp_path / place, status=2)["error"]
