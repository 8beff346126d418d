"""Training steps without Ray: lightdet's, and torchvision's SSDLite in a plain eager loop."""

import time
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import torch

from lightdet.data.cache import open_cache
from lightdet.jobs.networks import starting_network
from lightdet.jobs.planning import plan_job
from lightdet.spec.loading import gather_settings, job_spec
from lightdet.training.batches import Batches
from lightdet.training.group import Group, tune_process
from lightdet.training.learner import Learner
from lightdet.training.parcels import Batch
from lightdet.training.plan import resolve
from lightdet.training.reporting import Monitor

_LR = 1e-3


class OurSteps:
    def __init__(self, data: Path, settings: Mapping[str, Any], device: torch.device, threads: int) -> None:
        spec = job_spec(gather_settings(None, {"name": "bench", "data": str(data), "workers": 1, **settings}))
        dataset, blueprint = plan_job(spec, None, Monitor())
        train, group = dataset.splits["train"], Group(device)
        spec = resolve(spec, len(train), threads, int(device.type == "cuda"))
        tune_process(threads)
        self.classes, self.batches = (
            len(dataset.classes),
            Batches(*open_cache([train], blueprint.card.layout), spec, group),
        )
        self._learner = Learner(starting_network(spec, blueprint), spec.train, group, backbone_lr=1)

    def __call__(self, passes: list[Batch]) -> None:
        self._learner.backward(passes)
        self._learner.update(_LR, 0)


class TorchvisionSteps:
    def __init__(self, classes: int, device: torch.device, *, channels_last: bool = False, mixed: bool = False) -> None:
        from torchvision.models.detection import ssdlite320_mobilenet_v3_large

        self._model = ssdlite320_mobilenet_v3_large(num_classes=classes + 1, weights_backbone=None).to(device)
        self._mixed = mixed
        if channels_last:
            self._model.to(memory_format=torch.channels_last)
        self._optimiser = torch.optim.SGD(self._model.parameters(), _LR, momentum=0.9)

    def __call__(self, passes: list[Batch]) -> None:
        ((images, targets),) = passes
        wanted = [
            {"boxes": boxes[valid], "labels": class_ids[valid] + 1}
            for boxes, class_ids, valid in zip(targets.boxes, targets.class_ids, targets.valid, strict=True)
        ]
        with torch.autocast(images.device.type, enabled=self._mixed):
            losses = self._model(list(images.permute(0, 3, 1, 2) / 255), wanted)
        sum(losses.values()).backward()
        self._optimiser.step()
        self._optimiser.zero_grad()


def images_per_second(
    step: Callable[[list[Batch]], None], batches: Iterable[list[Batch]], device: torch.device, untimed: int = 1
) -> float:
    wait, images, began = torch.get_device_module(device).synchronize, 0, 0.0
    for number, passes in enumerate(batches):
        if number == untimed:
            wait()
            images, began = 0, time.perf_counter()
        step(passes)
        images += sum(len(pixels) for pixels, _ in passes)
    wait()
    return images / (time.perf_counter() - began)
