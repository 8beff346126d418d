"""Public datasets, with their real quirks, give their published counts."""

import numpy as np
import pytest

from support.commands import answer
from support.datasets import read, stem

SPELLINGS = ["pascalvoc_format", "coco_format_v1", "coco_format_v2", "yolo_format", "cvat_format", "labelme_format"]


@pytest.mark.parametrize(
    ("name", "kind", "images", "labels", "zero_sized", "classes"),
    [
        ("bccd", "voc", [205, 87, 72], 4888, 2, 3),
        ("aquarium", "yolo", [448, 127, 63], 4817, 2, 7),
        ("facades", "coco", [407, 108, 83], 19316, 0, 10),
    ],
)
def test_counts(name, kind, images, labels, zero_sized, classes, real_data):
    report = answer("data", "check", real_data / name)
    assert (report["format"], len(report["classes"]), report["labelled"]["objects"]) == (kind, classes, labels)
    assert [report["splits"][split]["images"] for split in ("train", "val", "test")] == images
    assert sum(split["objects"] for split in report["splits"].values()) == labels - zero_sized
    assert sum("zero size" in finding["message"] for finding in report["findings"]) == zero_sized


def test_bdd100k_is_counted_though_its_images_are_absent(real_data):
    report = answer("data", "check", real_data / "bdd100k", status=2)
    assert (report["format"], len(report["classes"])) == ("bdd100k", 6)
    assert report["labelled"] == {"images": 202, "objects": 3241, "ignored": 132}


def spelling(real_data, name):
    dataset = read(real_data / "voc100" / name, images=real_data / "voc100/images")
    return dataset, {stem(sample.file): sample for sample in dataset.split("all")}


@pytest.mark.parametrize("name", SPELLINGS)
def test_the_spellings_of_voc100_agree_within_a_pixel(name, real_data):
    (reference, expected), (dataset, found) = spelling(real_data, SPELLINGS[0]), spelling(real_data, name)
    assert reference.split("all").ignored.sum() == 38
    assert (len(found), len(dataset.split("all").boxes), len(dataset.classes)) == (100, 273, 20)
    assert dataset.splits["val"].digests == reference.splits["val"].digests
    for image, sample in expected.items():
        assert len(found[image].boxes) == len(sample.boxes)
        names = np.array(dataset.classes)[found[image].class_ids]
        for box, class_id in zip(sample.boxes, sample.class_ids, strict=True):
            assert np.abs(found[image].boxes[names == reference.classes[class_id]] - box).max(1).min() <= 1
