"""`data check`, `data preview` and `data anchors`, and the geometry behind them."""

import re

import numpy as np
import pytest
from PIL import Image

from lightdet.data.geometry import best_possible_recall, kmeans
from support import datasets as make
from support.commands import answer, run
from support.datasets import picture, put


def test_check_reports_counts_sizes_and_rare_classes(tmp_path):
    report = answer("data", "check", make.yolo(tmp_path))
    train = report["splits"]["train"]
    assert (train["images"], train["objects"], train["backgrounds"]) == (3, 3, 1)
    assert train["per_class"] == {"cat": 1, "dog": 2}
    assert (report["size"], report["object_sides"]["p50"]) == ([320, 160], 64)
    assert sum("is rare" in finding["message"] for finding in report["findings"]) == 2
    assert "Training can go ahead" in run("data", "check", tmp_path).stdout


def test_the_advice_for_tiny_objects_works(tmp_path):
    for name in range(12):
        put(tmp_path / f"{name}.txt", "0 .5 .5 .006 .01\n" * 2)
        picture(name, (1920, 1080)).save(tmp_path / f"{name}.jpg")

    def warnings(*flags):
        return [f["message"] for f in answer("data", "check", tmp_path, *flags)["findings"] if "4 px" in f["message"]]

    (warning,) = warnings()
    for flags in re.search(r"(--size \d+) or (--size \S+ --set \S+)", warning).groups():
        assert warnings(*flags.split()) == []


def test_class_names_cannot_steer_the_terminal(tmp_path):
    put(make.yolo(tmp_path) / "data.yaml", 'names: ["\\e[2Jcat", "[bold]dog"]')
    output = run("data", "check", tmp_path).output
    assert "\N{REPLACEMENT CHARACTER}[2Jcat" in output
    assert "[bold]dog" in output


@pytest.mark.parametrize("flags", [[], ["--augment"], ["--augment", "--set", "model.polygons=true"]], ids=str)
def test_preview_saves_a_sheet(flags, shapes, tmp_path):
    run("data", "preview", shapes, "--count", 4, "--out", tmp_path / "sheet.png", *flags)
    side = 192 if flags else 480
    assert Image.open(tmp_path / "sheet.png").size == (2 * side + 4, 2 * side + 4)


def test_anchors_are_fitted_scaled_and_drawn(shapes, tmp_path):
    command = "data", "anchors", shapes, "--preset", "yolov3", "--out", tmp_path / "anchors.png"
    report = answer(*command)
    anchors = np.array([level["anchors"] for level in report["levels"]])
    assert ([level["stride"] for level in report["levels"]], anchors.shape) == ([8, 16, 32], (3, 3, 2))
    assert (np.diff(anchors.prod(2).ravel()) > 0).all()
    assert (report["best_possible_recall"], report["mean_iou"] > 0.8) == (1, True)
    assert Image.open(report["picture"]).width > 3 * 416
    assert answer(*command, "--set", "model.anchors.scale=0.05")["best_possible_recall"] == 0


def test_kmeans_finds_planted_sizes():
    planted = np.array([[8, 12], [50, 20], [90, 120]])
    sizes = planted.repeat(100, 0) * np.random.default_rng(0).uniform(0.9, 1.1, (300, 2))
    np.testing.assert_allclose(kmeans(sizes, 3), planted, rtol=0.03)


def test_best_possible_recall_counts_sides_within_a_factor_of_four():
    assert best_possible_recall(np.array([[10, 10], [39, 3], [41, 10], [10, 2]]), np.array([[10, 10]])) == 0.5
