"""A team's work from end to end, by the Python API."""

import pytest

import lightdet
from lightdet_edge import Detector
from support.devices import Camera

pytestmark = pytest.mark.slow
NARROW = {"train.threads": 1}


def test_train_roll_out_retrain_with_a_new_class_compare_and_roll_back(shapes, tmp_path):
    photo, two_classes = next(shapes.glob("images/val/*")), {"data.classes": ["circle", "square"]}
    assert lightdet.check_data(shapes).ok
    first = lightdet.submit(data=shapes, name="parts", epochs=8, size=96, settings=two_classes | NARROW)
    lightdet.create_fleet("line", settings={"rollout.healthy_for": "0.001s"})
    lightdet.promote(first.model, fleet="line")
    cameras = [Camera(tmp_path, name, "line") for name in ("in", "out")]

    def classes():
        for camera in cameras:
            camera.sync()
            with Detector.follow(camera.folder) as detector:
                yield len(detector(photo).classes)
            camera.sync()

    assert list(classes()) == [2, 2]
    second = lightdet.submit(data=shapes, name="parts", epochs=8, init=first.model, settings=NARROW)
    assert lightdet.compare_models([first.model, second.model]).per_class["triangle"][1].verdict == "better"
    with pytest.raises(lightdet.GateRefusal, match=r"\+triangle.*same_classes"):
        lightdet.promote(second.model, fleet="line")
    lightdet.update_fleet("line", settings={"policy.same_classes": False})
    assert (lightdet.promote(second.model, fleet="line").percent, sorted(classes())) == (5, [2, 3])
    assert (lightdet.watch("line", until="once").percent, list(classes())) == (100, [3, 3])
    assert (lightdet.rollback("line").model, list(classes())) == (first.model, [2, 2])
    assert lightdet.show_model("parts@line").model == first.model
