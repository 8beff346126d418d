"""Round trips through the three writers."""

import tempfile
from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pycocotools.coco import COCO

from lightdet.data.dataset import About, Dataset, Sample, Split
from lightdet.data.writers import WRITERS, write_dataset
from support import datasets as make
from support.commands import answer, run
from support.datasets import EXPECTED, contents, edit, put, read, sample_named

class_names = st.lists(
    st.one_of(st.sampled_from(["no", "007", "null", "a: b", "<&>", "#x", "1e3"]), st.text("abж猫'\"-_", min_size=1)),
    min_size=3,
    max_size=3,
    unique=True,
)
points = st.tuples(st.floats(0, make.WIDTH, width=32), st.floats(0, make.HEIGHT, width=32))
outlines = st.lists(points, min_size=2, max_size=8).map(np.float32).filter(lambda p: np.ptp(p, axis=0).min() > 1)
scenes = st.lists(st.lists(st.tuples(st.integers(0, 2), outlines), max_size=4), min_size=2, max_size=3)


def sample_of(file, objects):
    """Two points make a box, and more a polygon."""
    boxes = np.array([[*outline.min(0), *outline.max(0)] for _, outline in objects], np.float32).reshape(-1, 4)
    class_ids = np.array([class_id for class_id, _ in objects], np.int32)
    polygons = [[outline] * (len(outline) > 2) for _, outline in objects]
    return Sample(str(file), "", (make.WIDTH, make.HEIGHT), boxes, class_ids, np.zeros(len(boxes), bool), polygons)


@pytest.mark.parametrize("to", WRITERS)
@settings(max_examples=30)
@given(class_names, scenes)
def test_boxes_and_polygons_survive_a_round_trip(to, classes, scenes):
    with tempfile.TemporaryDirectory() as folder:
        samples = [sample_of(put(Path(folder, f"{n}.png")), objects) for n, objects in enumerate(scenes)]
        splits = {"train": Split.of(samples[1:]), "val": Split.of(samples[:1])}
        write_dataset(Dataset(About(format="drawn", classes=classes), splits), Path(folder, "out"), to)
        dataset = read(Path(folder, "out"))
    assert {name: len(split) for name, split in dataset.splits.items()} == {"train": len(samples) - 1, "val": 1}
    for number, sample in enumerate(samples):
        found = sample_named(dataset, str(number))
        assert [dataset.classes[i] for i in found.class_ids] == [classes[i] for i in sample.class_ids]
        np.testing.assert_allclose(found.boxes, sample.boxes, atol=0.01)
        for parts, expected in zip(found.polygons, sample.polygons, strict=True):
            np.testing.assert_allclose(parts, expected, atol=0.01)


@pytest.mark.parametrize("to", WRITERS)
def test_convert_keeps_ignored_regions_or_says_that_it_cannot(to, tmp_path):
    edit(make.voc(tmp_path / "pets") / "Annotations/b.xml", "<difficult>0", "<difficult>1")
    losses = answer("data", "convert", tmp_path / "pets", tmp_path / "out", "--to", to)["losses"]
    assert sample_named(read(tmp_path / "out"), "b").ignored.tolist() == ([] if to == "yolo" else [True])
    assert any("1 region left out" in loss for loss in losses) == (to == "yolo")


@pytest.mark.parametrize("to", WRITERS)
def test_an_object_of_two_parts_keeps_its_area(to, tmp_path):
    parts = [[8, 4, 20, 4, 8, 20], [30, 4, 40, 4, 40, 20]]
    file = make.roboflow(tmp_path / "pets") / "train/_annotations.coco.json"
    make.edit_json(file, lambda document: document["annotations"][0].update(segmentation=parts))
    run("data", "convert", tmp_path / "pets", tmp_path / "out", "--to", to)
    dataset = read(tmp_path / "out")
    assert contents(dataset) == EXPECTED
    assert sum(map(cv2.contourArea, sample_named(dataset, "a").polygons[0])) == pytest.approx(96 + 80, abs=0.1)


def test_coco_output_opens_in_pycocotools_beside_its_images(tmp_path):
    run("data", "convert", make.yolo(tmp_path / "pets"), tmp_path / "out", "--to", "coco")
    train = COCO(tmp_path / "out/train.json")
    assert (len(train.imgs), len(train.anns)) == (3, 3)
    assert all((tmp_path / "out" / image["file_name"]).is_file() for image in train.imgs.values())


@pytest.mark.parametrize("to", WRITERS)
def test_images_of_one_name_do_not_overwrite_each_other(to, tmp_path):
    root = make.yolo(tmp_path / "pets")
    for path in list(root.rglob("d.*")):
        path.rename(path.with_stem("a"))
    run("data", "convert", root, tmp_path / "out", "--to", to)
    assert read(tmp_path / "out").content_hash == read(root).content_hash


def test_convert_never_writes_into_a_folder_that_holds_files(tmp_path):
    assert "not empty" in run("data", "convert", make.yolo(tmp_path), tmp_path, "--to", "voc", status=2).stderr
