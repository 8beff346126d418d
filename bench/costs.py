"""What training costs: images a second, in the whole step and in its parts, and memory."""

import time
from functools import partial
from statistics import median
from typing import Any

import torch

from common import CORES, submit
from contest import Contest
from lightdet.data.shapes import draw_dataset
from lightdet.jobs.records import JobFolder
from lightdet.store import open_store
from lightdet.training.learner import half_precision
from lightdet.training.plan import CPU_BATCH, SHORT_SECONDS, WINDOW_WORKERS
from steps import OurSteps, TorchvisionSteps, images_per_second
from watching import watched

WHOLE_IMAGES = {"size": 320, "augment.crop": 1}
CPU = torch.device("cpu")


def throughput(contest: Contest) -> dict[str, float]:
    """On whole 320 px images for both, with loading, without validation, and with the backbone learning."""
    settings = [f"{key}={value}" for key, value in (WHOLE_IMAGES | {"train.backbone_hold": 0}).items()]
    # As in a default job of the usual length.
    flags = "--epochs", 5, "--workers", WINDOW_WORKERS, "--set", f"train.batch_size={WINDOW_WORKERS * CPU_BATCH}"
    trained = submit(str(contest.datasets / "aquarium"), "bench", *flags, settings=settings)
    epochs = JobFolder(open_store(), trained["job"]).epochs_after(0)
    peer = contest.train_peer("yolo11n.yaml", "aquarium", epochs=2, close_mosaic=0)
    return {"ours": median(epoch.images_per_second for epoch in epochs), "peer": peer["images_per_second"]}


def loading(contest: Contest, rounds: int = 3, batches: int = 40) -> dict[str, float]:
    settings = WHOLE_IMAGES | {"augment.mosaic": 1, "train.batch_size": 16}
    loader = OurSteps(contest.datasets / "aquarium", settings, CPU, threads=1).batches
    data, ours, peer = str(contest.converted("aquarium", "yolo") / "data.yaml"), [], []
    for _ in range(rounds):
        for step in range(batches):
            began = time.perf_counter()
            loader[step, False]
            ours.append(loader.per_step / (time.perf_counter() - began))
        peer.append(contest.peer("loader", data=data, batches=batches))
    return {"ours": median(ours), "peer": median(peer)}


def ssdlite_step(contest: Contest, rounds: int = 4) -> dict[str, float]:
    """The same batches for all, made beforehand. The preset keeps its first layers fixed, and torchvision does not."""
    settings, data = {"preset": "ssdlite-mobilenetv3", "size": 320}, contest.datasets / "bccd"
    ours, unfrozen = (OurSteps(data, settings | more, CPU, threads=CORES) for more in ({}, {"model.freeze": 0}))
    peer = partial(TorchvisionSteps, ours.classes, CPU)
    steps = {"ours": ours, "ours_unfrozen": unfrozen, "peer": peer(), "peer_channels_last": peer(channels_last=True)}
    if half_precision(CPU):
        steps["peer_mixed"] = peer(channels_last=True, mixed=True)
    batches = [ours.batches[step, False] for step in range(5)]
    turns = [{name: images_per_second(each, batches, CPU) for name, each in steps.items()} for _ in range(rounds)]
    return {name: median(turn[name] for turn in turns) for name in steps}


def memory(contest: Contest) -> dict[str, Any]:
    peaks = {}
    for images in (2_000, 20_000):
        draw_dataset(
            data := contest.folder / f"drawn-{images}", {"train": images * 9 // 10, "val": images // 10}, side=160
        )
        with watched(memory=True) as watch:
            submit(str(data), "memory", "--time", f"{SHORT_SECONDS}s")  # A shorter job would have fewer workers.
        peaks[str(images)] = round(watch.peak_bytes / 1e9, 2)
    return peaks
