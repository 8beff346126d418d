"""Ultralytics through its public API, in the peers' environment: `python yolo.py COMMAND '{"argument": ...}'`.

The answer is JSON, on the last line of standard output.
"""

import json
import os
import sys
import time
from statistics import median
from typing import Any

os.environ |= {"YOLO_OFFLINE": "1", "YOLO_AUTOINSTALL": "false", "YOLO_VERBOSE": "false"}

import cv2
import timm
import torch
import ultralytics
from ultralytics import YOLO
from ultralytics.cfg import get_cfg
from ultralytics.data import build_yolo_dataset
from ultralytics.data.utils import check_det_dataset
from ultralytics.nn import tasks
from ultralytics.utils import USER_CONFIG_DIR, YAML

SIDE, BATCH = 320, 16
_MAP_CHANNELS = 24, 48, 576


class ImageNetMaps(torch.nn.Module):
    """MobileNetV3-Small's maps at strides 8, 16 and 32, from RGB between 0 and 1."""

    def __init__(self, weights: str) -> None:
        super().__init__()
        self.body = timm.create_model(
            "mobilenetv3_small_100",
            pretrained=True,
            pretrained_cfg_overlay={"file": weights},
            features_only=True,
            out_indices=(2, 3, 4),
        )
        for name in ("mean", "std"):
            self.register_buffer(name, torch.tensor(self.body.pretrained_cfg[name]).view(3, 1, 1))

    def forward(self, images: torch.Tensor) -> list[torch.Tensor]:
        return self.body((images - self.mean) / self.std)


def on_imagenet_backbone(weights: str, folder: str) -> str:
    """Write the description of YOLO11n's neck and head on those maps, and return its path."""
    model = tasks.yaml_model_load("yolo11n.yaml")
    maps = [[0, 1, "Index", [channels, index]] for index, channels in enumerate(_MAP_CHANNELS)]
    backbone = [[-1, 1, "TorchVision", [_MAP_CHANNELS[-1], repr(weights)]], *maps, [-1, 1, "SPPF", [1024, 5]]]
    shift = len(model["backbone"]) - len(backbone)
    taps = {-1: -1, 4: 1, 6: 2}
    for layer in model["head"]:
        if isinstance(layer[0], list):
            layer[0] = [taps.get(source, source - shift) for source in layer[0]]
    YAML.save(path := f"{folder}/yolo11n-imagenet.yaml", model | {"backbone": backbone})
    return path


def train(model: str, data: str, folder: str, backbone: str | None = None, **settings: Any) -> dict[str, Any]:
    """With a `backbone` file, `model` is put on it."""
    yolo, epochs = YOLO(on_imagenet_backbone(backbone, folder) if backbone else model), []
    # Left alone it trains on one core fewer than there are.
    yolo.add_callback("on_train_start", lambda _: torch.set_num_threads(int(os.environ["OMP_NUM_THREADS"])))
    yolo.add_callback("on_train_epoch_start", lambda _: epochs.append(-time.perf_counter()))
    yolo.add_callback("on_train_epoch_end", lambda _: epochs.append(epochs.pop() + time.perf_counter()))
    # No accumulation and one validation: both serve a short run better than the defaults do.
    fair = {"imgsz": SIDE, "batch": BATCH, "nbs": BATCH, "cache": "ram", "val": False, "plots": False}
    yolo.train(data=data, project=folder, device="cpu", deterministic=False, **fair | settings)
    images = len(yolo.trainer.train_loader.dataset)
    return {"weights": str(yolo.trainer.best), "epochs": len(epochs), "images_per_second": images / median(epochs)}


def predict(weights: str, files: list[str], **settings: Any) -> list[dict[str, Any]]:
    """In the shape of `lightdet-platform predict --json`."""
    yolo, lines = YOLO(weights), []
    for file in files:
        result = yolo.predict(file, imgsz=SIDE, conf=0.001, **settings)[0]
        rows = result.boxes.data.tolist()
        found = [{"box": row[:4], "score": row[4], "label": result.names[int(row[5])]} for row in rows]
        lines.append({"image": file, "detections": found})
    return lines


def export(weights: str, size: list[int], **settings: Any) -> str:
    torch.jit.trace = torch.jit._trace.trace  # Its OpenVINO export needs this name, which torch has dropped.
    return str(YOLO(weights).export(imgsz=size[::-1], **settings))


def latency(exported: str, files: list[str], size: list[int], calls: int) -> float:
    """The median milliseconds from a decoded image to its boxes."""
    yolo, photos, samples = YOLO(exported, task="detect"), [cv2.imread(file) for file in files], []
    for call in range(calls):
        began = time.perf_counter()
        yolo.predict(photos[call % len(photos)], imgsz=size[::-1], verbose=False)
        samples.append(1000 * (time.perf_counter() - began))
    return median(samples)


def loader(data: str, batches: int) -> float:
    """Images a second on one core, every one a mosaic."""
    torch.set_num_threads(1)
    described, settings = check_det_dataset(data), get_cfg(overrides={"imgsz": SIDE, "cache": "ram"})
    dataset, samples = build_yolo_dataset(settings, described["train"], BATCH, described), []
    for batch in range(batches):
        began = time.perf_counter()
        dataset.collate_fn([dataset[(batch * BATCH + place) % len(dataset)] for place in range(BATCH)])
        samples.append(time.perf_counter() - began)
    return BATCH / median(samples)


if __name__ == "__main__":
    ultralytics.settings.update(sync=False)
    (USER_CONFIG_DIR / "Arial.ttf").touch()  # Or it downloads one, for plots that are turned off.
    tasks.TorchVision = ImageNetMaps
    commands = {command.__name__: command for command in (train, predict, export, latency, loader)}
    print("\n" + json.dumps(commands[sys.argv[1]](**json.loads(sys.argv[2]))))
