"""The demo: the whole main line on a drawn dataset."""

import importlib.util
from pathlib import Path

from pydantic import BaseModel

from lightdet.api.fleets import Promoted, create_fleet, promote
from lightdet.api.jobs import Trained, submit
from lightdet.api.prediction import predict
from lightdet.data.shapes import draw_dataset
from lightdet.reports.drawing import draw_detections, save_picture, sheet
from lightdet.spec.documents import FilePath
from lightdet.training.reporting import Monitor
from lightdet_edge.images import find_images, read_image

_IMAGES = {"train": 320, "val": 48, "test": 8}


class Demo(BaseModel):
    trained: Trained
    promoted: Promoted
    picture: Path


def demo(out: FilePath = "lightdet-demo", *, monitor: Monitor | None = None) -> Demo:
    """Draw a dataset of shapes in `out`, train it on two workers, promote the model and picture its detections."""
    data, picture = Path(out, "shapes"), Path(out, "detections.jpg")
    draw_dataset(data, _IMAGES)
    trained = submit(
        data=data,
        name="demo-shapes",
        time="60s",
        size=160,
        workers=2,
        settings={"train.device": "cpu"},
        monitor=monitor,
    )
    has_rtx = importlib.util.find_spec("tensorrt_rtx") is not None
    fleet = create_fleet("demo-rtx" if has_rtx else "demo", targets=["onnx-cpu", *["tensorrt-rtx"] * has_rtx])
    promoted = promote(trained.model, fleet=fleet.fleet, monitor=monitor)
    results = predict(trained.model, *find_images(data / "images" / "test"), score=0.4)
    save_picture(sheet([draw_detections(read_image(r.image), r.detections) for r in results], columns=4), picture)
    return Demo(trained=trained, promoted=promoted, picture=picture)
