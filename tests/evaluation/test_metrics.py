"""COCO metrics, against published scores and pycocotools."""

import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lightdet.data.writers import write_dataset
from lightdet.evaluation.metrics import score_detections, tally_detections
from lightdet_edge import Detections
from support import datasets as make
from support.commands import answer, run
from support.datasets import edit, put, read
from support.reference import pycocotools_scores


@pytest.mark.parametrize(
    ("kind", "published"),
    [("bbox", {"ap": 0.505, "ap50": 0.697, "ap75": 0.573}), ("segm", {"mask_ap": 0.320, "mask_ap50": 0.562})],
)
def test_published_scores(kind, published, real_data):
    truth, results = (real_data / f"coco-eval/instances_val2014_{n}.json" for n in ("100", f"fake{kind}100_results"))
    scores = answer("evaluate", "--truth", truth, "--results", results)
    assert {key: round(scores[key], 3) for key in published} == published


def detections_of(rows, classes):
    table = np.array([row[1:] for row in rows], np.float32).reshape(-1, 5)
    return Detections(table[:, 1:], table[:, 0], np.array([classes.index(row[0]) for row in rows], np.intp), classes)


@settings(max_examples=8)
@given(st.integers(0, 2**32 - 1))
def test_boxes_and_masks_agree_with_pycocotools(shapes, tmp_path, seed):
    if not (tmp_path / "coco").exists():
        write_dataset(read(shapes), tmp_path / "coco", "coco")
    dataset, rng = read(tmp_path / "coco"), np.random.default_rng(seed)
    found = []
    for sample in dataset.splits["val"]:
        chosen = rng.integers(len(sample.boxes), size=5)
        polygons = [np.float32((4 * sample.polygons[i][0] + rng.normal(0, 6, 2)).round() / 4) for i in chosen]
        boxes = np.float32([[*polygon.min(0), *polygon.max(0)] for polygon in polygons])
        class_ids = np.where(rng.random(5) < 0.8, sample.class_ids[chosen], 0)
        found.append(Detections(boxes, rng.random(5, np.float32), class_ids, dataset.classes, polygons))
    lines = [{"image": f, "detections": d.to_json()} for f, d in zip(dataset.splits["val"].files, found, strict=True)]
    ours = score_detections(dataset.splits["val"], dataset.classes, found)
    assert [ours.ap, ours.ap50, ours.ap75] == pytest.approx(
        pycocotools_scores(tmp_path / "coco/val.json", lines), abs=2e-3
    )
    masks = pycocotools_scores(tmp_path / "coco/val.json", lines, "segm")
    assert [ours.mask_ap, ours.mask_ap50] == pytest.approx(masks[:2], abs=5e-3)


@pytest.mark.parametrize(("second_label", "ap"), [("DontCare", 1), ("dog", 0.5)])
def test_a_detection_in_an_ignored_region_is_no_mistake(second_label, ap, tmp_path):
    edit(make.kitti(tmp_path) / "train/label_2/a.txt", "dog", second_label)
    dataset = read(tmp_path)
    # The model lists its classes in another order, and takes the second object for a cat.
    rows = {"a": [("cat", 0.9, 44, 12, 70, 28), ("cat", 0.8, 8, 4, 40, 20)], "b": [], "c": []}
    found = [detections_of(rows[make.stem(file)], ["dog", "cat"]) for file in dataset.splits["train"].files]
    assert score_detections(dataset.splits["train"], dataset.classes, found).per_class == pytest.approx(
        {"cat": ap, "dog": 0}
    )


def test_no_detections_score_zero(tmp_path):
    truth = put(tmp_path / "truth.json", make.coco_document("val"))
    scores = answer("evaluate", "--truth", truth, "--results", put(tmp_path / "results.json", []))
    assert (scores["ap"], scores["per_class"]) == (0, {"cat": 0, "dog": None})


@pytest.mark.parametrize(
    ("results", "cause"),
    [
        ({}, "a list of detections"),
        ([{"image_id": 7, "category_id": 1, "score": 1, "bbox": [0, 0, 1, 1]}], "image_id 7"),
        ([{"image_id": 0, "category_id": 1, "bbox": [0, 0, 1, 1]}], "needs a score"),
    ],
)
def test_unusable_results_are_explained(results, cause, tmp_path):
    files = put(tmp_path / "truth.json", make.coco_document("val")), put(tmp_path / "results.json", json.dumps(results))
    assert cause in run("evaluate", "--truth", files[0], "--results", files[1], status=2).stderr


def test_recall_and_false_positives_by_hand(tmp_path):
    edit(make.voc(tmp_path) / "Annotations/b.xml", "<difficult>0", "<difficult>1")
    dataset = read(tmp_path)
    rows = {
        "a": [
            ("cat", 0.9, 8, 4, 40, 20),
            ("cat", 0.8, 9, 4, 40, 20),
            ("dog", 0.7, 0, 0, 10, 10),
            ("dog", 0.1, 40, 10, 72, 30),
        ],
        "b": [("dog", 0.9, 16, 8, 32, 32)],
        "c": [("cat", 0.6, 0, 0, 9, 9)],
    }
    split = dataset.splits["train"]
    found = [detections_of(rows[make.stem(file)], ["cat", "dog"]).above([0.5, 0.2]) for file in split.files]
    assert tally_detections(split, dataset.classes, found) == {"cat": (1, 1, 2), "dog": (1, 0, 1)}
