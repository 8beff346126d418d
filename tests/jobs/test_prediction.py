"""`predict`, `evaluate` and `models export` on a trained model."""

import json
import shutil

import numpy as np
import pytest
from PIL import ExifTags, Image

from lightdet import InputError
from lightdet.registry.connection import connected
from lightdet_edge import Detector
from support.commands import answer, run
from support.datasets import put, read
from support.reference import pycocotools_scores


def predictions(*arguments, status=0):
    return list(map(json.loads, run("predict", *arguments, "--json", status=status).stdout.splitlines()))


@pytest.fixture
def onnx_file(trained, tmp_path):
    return answer("models", "export", "shapes", tmp_path / "shapes.onnx")["path"]


def test_training_evaluate_and_pycocotools_agree(trained, shapes, tmp_path):
    run("data", "convert", shapes, tmp_path / "coco", "--to", "coco")
    lines = predictions("shapes", shapes / "images/val", "--score", 0.001)
    evaluated = answer("evaluate", "shapes", "--data", shapes)
    # JSON rounds the vertices, which can move a pixel of these small masks, and so one match in forty.
    for kind, keys, within in (("bbox", ["ap", "ap50"], 0.01), ("segm", ["mask_ap", "mask_ap50"], 0.04)):
        reference = pytest.approx(pycocotools_scores(tmp_path / "coco/val.json", lines, kind)[:2], abs=within)
        assert [trained.metrics[key] for key in keys] == reference
        assert [evaluated[key] for key in keys] == reference


def test_evaluate_matches_classes_by_name(trained, shapes):
    reordered = answer("evaluate", "shapes", "--data", shapes, "--set", "data.classes=[triangle, square, circle]")
    assert reordered["per_class"] == pytest.approx(trained.metrics["per_class"], abs=0.01)


def test_the_one_file_is_enough_to_predict(onnx_file, shapes, tmp_path, monkeypatch):
    file = shapes / "images/val/val-0001.jpg"
    (expected,) = predictions("shapes", file, "--score", 0.1)
    monkeypatch.setenv("LIGHTDET_HOME", str(tmp_path / "empty"))
    assert predictions(onnx_file, file, "--score", 0.1) == [expected]
    assert Detector(onnx_file)(np.asarray(Image.open(file)), score=0.1).to_json() == expected["detections"] != []
    with pytest.raises(InputError, match="uint8 RGB"):
        Detector(onnx_file)(np.zeros((8, 8)))


def test_a_sideways_photo_gives_the_upright_boxes(onnx_file, shapes, tmp_path):
    (exif := Image.Exif())[ExifTags.Base.Orientation] = 6
    Image.open(file := shapes / "images/val/val-0001.jpg").rotate(90).save(tmp_path / "turned.png", exif=exif)
    upright, turned = predictions(onnx_file, file, tmp_path / "turned.png", "--score", 0.1)
    assert upright["detections"] == turned["detections"] != []


def test_pictures_are_saved_and_never_over_the_images(onnx_file, shapes, tmp_path):
    photos = shutil.copytree(shapes / "images/val", tmp_path / "photos")
    run("predict", onnx_file, photos, "--save", tmp_path / "pictures")
    assert sorted(path.name for path in (tmp_path / "pictures").iterdir()) == sorted(p.name for p in photos.iterdir())
    assert "another folder" in run("predict", onnx_file, photos / "val-0001.jpg", "--save", photos, status=2).stderr


def test_one_bad_image_does_not_cost_the_rest(onnx_file, shapes, tmp_path):
    good = shapes / "images/val/val-0001.jpg"
    lines = predictions(onnx_file, put(tmp_path / "bad.jpg", "text"), good, status=2)
    assert [line["image"] for line in lines] == [str(good)]


@pytest.mark.parametrize("to", ["coco", "yolo"])
def test_detections_become_a_dataset(to, onnx_file, shapes, tmp_path):
    lines = predictions(onnx_file, shapes / "images/val", "--score", 0.15, "--to", to, "--save", tmp_path / "labels")
    labelled = read(tmp_path / "labels", make_val=False).splits["train"]
    assert (len(labelled), labelled.outlined.sum()) == (15, sum(len(line["detections"]) for line in lines))
    assert labelled.outlined.any()


def test_a_file_that_is_no_model(tmp_path, shapes):
    assert "not a usable ONNX" in run("predict", put(tmp_path / "x.onnx", "text"), shapes, status=2).stderr


def test_the_kept_list_of_models_sees_a_change_made_through_mlflow(trained):
    def aliases():
        return answer("models", "show", "shapes/1")["aliases"]

    for number in range(5):
        assert aliases() == aliases()
        with connected() as client:
            client.set_registered_model_alias("shapes", f"kept-{number}", 1)
            assert f"kept-{number}" in aliases()
            client.delete_registered_model_alias("shapes", f"kept-{number}")
        assert f"kept-{number}" not in aliases()
