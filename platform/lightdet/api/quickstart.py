"""The demo: the whole main line on a drawn dataset."""

import importlib.util
from pathlib import Path

from pydantic import BaseModel

from lightdet.api.fleets import create_fleet, enroll
from lightdet.api.promotion import Promoted, promote
from lightdet.api.training import Trained, submit
from lightdet.data.shapes import draw_dataset
from lightdet.reports.drawing import draw_detections, save_picture, sheet
from lightdet.spec.documents import FilePath
from lightdet.training.reporting import Monitor
from lightdet_edge import Detector
from lightdet_edge.agent.passes import Agent
from lightdet_edge.agent.state import DeviceStatus
from lightdet_edge.errors import LightdetError
from lightdet_edge.images import find_images, read_image

_IMAGES = {"train": 320, "val": 48, "test": 8}


class Demo(BaseModel):
    trained: Trained
    promoted: Promoted
    device: DeviceStatus
    picture: Path


def demo(out: FilePath = "lightdet-demo", *, monitor: Monitor | None = None) -> Demo:
    """Draw a dataset of shapes in `out`, train it on two workers, and detect with it on a device."""
    data, picture = Path(out, "shapes"), Path(out, "detections.jpg")
    draw_dataset(data, _IMAGES)
    trained = submit(
        data=data,
        name="demo-shapes",
        epochs=16,
        size=160,
        workers=2,
        settings={"train.device": "cpu"},
        monitor=monitor,
    )
    has_rtx = importlib.util.find_spec("tensorrt_rtx") is not None
    # A fleet for each run: the gate would rightly hold one short training against the last.
    fleet = f"demo-{trained.job[-4:]}"
    create_fleet(fleet, targets=["onnx-cpu", *["tensorrt-rtx"] * has_rtx])
    promoted = promote(trained.model, fleet=fleet, monitor=monitor)
    (config := Path(out, "camera-1.json")).unlink(missing_ok=True)
    enroll(fleet, "camera-1", config)
    if (device := Agent(config, Path(out, "camera-1")).sync()).trouble:
        raise LightdetError(str(device.trouble))
    photos = list(map(read_image, find_images(data / "images" / "test")))
    with Detector.follow(Path(out, "camera-1")) as detector:
        save_picture(sheet(list(map(draw_detections, photos, detector(photos, score=0.4))), columns=4), picture)
    return Demo(trained=trained, promoted=promoted, device=device, picture=picture)
