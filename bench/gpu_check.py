"""Runs what needs a GPU, and says which parts could not run. It uses neither Ray nor MLflow.

make gpu-check
"""

import importlib.util
import os
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import torch
from joblib import cpu_count

from lightdet.data.dataset import Dataset
from lightdet.data.shapes import draw_dataset
from lightdet.fleet.gate import judge, shown
from lightdet.jobs.launching import create_job
from lightdet.jobs.planning import plan_job
from lightdet.jobs.promotion.candidates import Candidates
from lightdet.jobs.promotion.exam import Exam
from lightdet.jobs.records import JobFolder
from lightdet.jobs.worker import work
from lightdet.registry.versions import GRAPH
from lightdet.spec.fleet import FleetSpec, TargetSpec
from lightdet.spec.loading import job_spec
from lightdet.training.group import Group
from lightdet.training.parcels import Batch
from lightdet.training.plan import resolve
from lightdet.training.reporting import Monitor
from lightdet_edge.building import compile_here, try_here
from lightdet_edge.card import ModelCard
from lightdet_edge.cuda import gpu_name
from lightdet_edge.errors import LightdetError
from steps import OurSteps, TorchvisionSteps, images_per_second

Results = Iterator[tuple[str, str, str]]
"""Each part, its outcome, and a detail."""

# From random weights, so that it needs no download.
MODEL = {"backbone": "g-ghost-regnet", "backbone_width": 0.5, "pretrained": False, "width": 32, "polygons": True}


def train(folder: Path, on_gpu: bool) -> tuple[JobFolder, Dataset, ModelCard]:
    draw_dataset(folder / "shapes", {"train": 256, "val": 64}, side=96)
    settings = {"name": "check", "data": {"sources": folder / "shapes"}, "size": 96, "workers": 1, "model": MODEL}
    spec = job_spec(settings | {"epochs": 30 if on_gpu else 1, "train": {"batch_size": 16, "threads": 2}})
    dataset, blueprint = plan_job(spec, None, Monitor())
    job = create_job(resolve(spec, 256, 2, int(on_gpu)), dataset, blueprint, time.time())
    work(job, Group(torch.device("cuda" if on_gpu else "cpu")), 0)
    return job, dataset, blueprint.card


def engine_results(flavour: str, job: JobFolder, dataset: Dataset, card: ModelCard, folder: Path) -> Results:
    if importlib.util.find_spec(flavour.replace("-", "_")) is None:
        yield flavour, "not run", "it is not installed"
        return
    graph, fleet = job.store.get(job.key(GRAPH)), FleetSpec(name="check")
    exam = Exam(graph, card.classes, dataset, set(), Monitor())
    candidates = Candidates(graph, card, lambda: dataset.splits["train"], fleet, exam, Monitor())
    for build in candidates.of(TargetSpec(kind=flavour), timed=True):
        part = f"{flavour} {build.order.precision}"
        try:
            build = compile_here(build, folder)
        except LightdetError as error:
            yield f"{part}: build", "FAILED" if gpu_name() or flavour == "tensorrt-rtx" else "not run", str(error)
            continue
        yield f"{part}: build", "passed", f"{len(build.engine):,} bytes"
        try:
            build = try_here(build, exam.split.files, own_hardware=True)
        except LightdetError as error:
            # TensorRT-RTX does not support data-centre GPUs.
            supported = gpu_name() and (flavour == "tensorrt" or "RTX" in gpu_name())
            yield f"{part}: run and score", "FAILED" if supported else "not run", str(error)
            continue
        verdict = judge(build, exam.evidence(build, None, job.store), fleet.policy)
        figures = "; ".join(f"{check.check} {shown(check.value)}" for check in verdict.checks)
        yield (
            f"{part}: run and score",
            "FAILED" if verdict.failures else "passed",
            f"{verdict.p50_ms:.2f} ms; {figures}",
        )


def throughput_results(folder: Path, device: torch.device, steps: int = 400, untimed: int = 60) -> Results:
    """At 320 px, in batches of 32. torchvision takes its batches from our loader, which is the faster."""
    draw_dataset(data := folder / "large shapes", {"train": 512, "val": 8}, side=320)

    def fed(ours: OurSteps, count: int = steps) -> Iterator[list[Batch]]:
        return ours.batches.stream(((step, False) for step in range(count)), device)

    theirs = 0.0
    for preset in ("ssdlite-mobilenetv3", "lightdet-n"):
        settings = {"preset": preset, "size": 320, "model.pretrained": False, "augment.crop": 1}
        ours = OurSteps(data, settings, device, cpu_count())
        speed = images_per_second(ours, fed(ours), device, untimed)
        unfed = images_per_second(ours, list(fed(ours, untimed)) * -(-steps // untimed), device, untimed)
        theirs = theirs or images_per_second(
            TorchvisionSteps(ours.classes, device), fed(ours, 2 * untimed), device, untimed
        )
        waiting = max(0, 1 - speed / unfed)
        yield (
            f"{preset} throughput",
            "passed" if speed >= 3 * theirs and waiting < 0.1 else "missed",
            f"{speed:,.0f} images/s, {speed / theirs:.1f} times the {theirs:,.0f} of torchvision's SSDLite (target 3); "
            f"{waiting:.0%} waiting for data (target under 10%)",
        )


def results(folder: Path) -> Results:
    on_gpu = torch.cuda.is_available()
    job, dataset, card = train(folder, on_gpu)
    if on_gpu:
        ap50 = job.outcome().metrics.ap50
        yield "mixed-precision training", "passed" if ap50 > 0.5 else "FAILED", f"AP50 {ap50:.3f}"
        yield from throughput_results(folder, torch.device("cuda"))
    else:
        yield "mixed-precision training", "not run", "torch sees no GPU"
        yield "throughput", "not run", "torch sees no GPU"
    for flavour in ("tensorrt-rtx", "tensorrt"):
        yield from engine_results(flavour, job, dataset, card, folder)


def main() -> bool:
    with tempfile.TemporaryDirectory() as folder:
        os.environ |= {"LIGHTDET_HOME": folder, "LIGHTDET_STORE": f"{folder}/store"}
        print(f"GPU: {gpu_name() or 'none'}")
        outcomes = []
        for part, outcome, detail in results(Path(folder)):
            print(f"{outcome:8} {part} ({detail})", flush=True)
            outcomes.append(outcome)
    print(", ".join(f"{outcomes.count(word)} {word.lower()}" for word in ("passed", "missed", "FAILED", "not run")))
    return "FAILED" in outcomes


if __name__ == "__main__":
    sys.exit(main())
