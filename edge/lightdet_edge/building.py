"""Compiles a prepared graph and tries it out. Promotion, a Ray node and a bench device all run this."""

import hashlib
import platform
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import BaseModel

from lightdet_edge.card import ModelCard
from lightdet_edge.checks import Checks
from lightdet_edge.compilers.tensorrt import EngineError, build_engine
from lightdet_edge.cuda import NoGpu, gpu_name
from lightdet_edge.detections import Detections
from lightdet_edge.detector import Detector
from lightdet_edge.extras import import_extra
from lightdet_edge.files import write_atomically
from lightdet_edge.images import read_image
from lightdet_edge.postprocess import SCORE_FLOOR
from lightdet_edge.runtimes import RUNTIMES

Precision = Literal["fp32", "fp16", "int8"]

_TIMED_IMAGES, _TIMED_CALLS, _TIMED_SECONDS = 8, 200, 5.0


class Host(BaseModel):
    """What an engine is tied to."""

    runtime_version: str
    platform: str
    gpu: str | None

    @classmethod
    def here(cls, runtime: str) -> "Host":
        return cls(
            runtime_version=import_extra(RUNTIMES[runtime].package).__version__,
            platform=f"{platform.system()}-{platform.machine()}".lower(),
            gpu=gpu_name() if RUNTIMES[runtime].needs_engine else None,
        )


class Order(BaseModel):
    """What to make of a prepared graph."""

    target: str
    runtime: str
    model_sha256: str
    card: ModelCard
    precision: Precision
    float_layers: int = 0
    """Convolutions that an INT8 graph leaves in float."""
    threads: int | None = None
    workspace_mb: int = 1024
    batch: int = 1
    """The most images in one call."""


class Measures(BaseModel):
    checks_error: float
    """Up to 1 passes."""
    p50_ms: float | None = None
    """Of a whole call on a decoded image. Known only on the target's own hardware."""
    p95_ms: float | None = None


@dataclass(frozen=True)
class Build:
    """An order with its graph and check inputs; then, once built, the artifact; then, once run, what it did."""

    order: Order
    graph: bytes
    checks: bytes
    host: Host | None = None
    engine: bytes | None = None
    measures: Measures | None = None
    detections: list[Detections] | None = None

    @property
    def artifact(self) -> bytes:
        return self.engine or self.graph

    def key(self, host: Host) -> str:
        """Equal keys mean equal artifacts."""
        options = self.order.model_dump_json(include={"runtime", "model_sha256", "precision", "workspace_mb", "batch"})
        return hashlib.sha256((options + host.model_dump_json()).encode() + self.graph).hexdigest()


def compile_here(build: Build, cache: Path) -> Build:
    """An engine is built once for each key, and then found in `cache`."""
    order, host = build.order, Host.here(build.order.runtime)
    if not RUNTIMES[order.runtime].needs_engine:
        return replace(build, host=host)
    if not (path := cache / f"{build.key(host)}.engine").exists():
        timings = cache / f"{hashlib.sha256(host.model_dump_json().encode()).hexdigest()[:16]}.timings"
        most = order.batch * order.card.layout.most_views
        engine = build_engine(
            build.graph, order.runtime, max_batch=most, workspace_mb=order.workspace_mb, timings=timings
        )
        write_atomically(path, engine)
    return replace(build, host=host, engine=path.read_bytes())


def try_here(build: Build, images: Sequence[str], *, own_hardware: bool) -> Build:
    """Run the artifact on image files. Off the target's own hardware, an engine that cannot run is left untried."""
    order = build.order
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "artifact.engine" if build.engine else "artifact.onnx")).write_bytes(build.artifact)
        try:
            detector = Detector(path, runtime=order.runtime, threads=order.threads, card=order.card)
        except (NoGpu, EngineError):
            if own_hardware:
                raise
            return build
    measures = Measures(checks_error=min(Checks.from_bytes(build.checks).error(detector.graph), 1e9))
    detections = [detector(file, score=SCORE_FLOOR) for file in images]
    if own_hardware:
        measures.p50_ms, measures.p95_ms = np.percentile(_call_times(detector, images), [50, 95]).tolist()
    return replace(build, measures=measures, detections=detections)


def _call_times(detector: Detector, images: Sequence[str]) -> list[float]:
    photos, times = [read_image(file) for file in images[:_TIMED_IMAGES]], [0.0]
    while len(times) <= 20 or (len(times) <= _TIMED_CALLS and sum(times) < 1000 * _TIMED_SECONDS):
        began = time.perf_counter()
        detector(photos[len(times) % len(photos)])
        times.append(1000 * (time.perf_counter() - began))
    return times[1:]
