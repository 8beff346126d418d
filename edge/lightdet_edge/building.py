"""Compiles a prepared graph and tries it out. Promotion, a Ray node and a bench device all run this."""

import hashlib
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from pydantic import BaseModel

from lightdet_edge.card import ModelCard
from lightdet_edge.checks import Checks
from lightdet_edge.compilers.tensorrt import EngineError, build_engine
from lightdet_edge.cuda import NoGpu
from lightdet_edge.detections import Detections
from lightdet_edge.detector import Detector
from lightdet_edge.files import write_atomically
from lightdet_edge.hosts import Host
from lightdet_edge.images import Pixels, read_image
from lightdet_edge.postprocess import SCORE_FLOOR
from lightdet_edge.release import Artifact, Precision
from lightdet_edge.runtimes import RUNTIMES

_TIMED_IMAGES, _TIMED_CALLS, _TIMED_SECONDS = 8, 200, 5.0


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


def engine_for(graph: bytes, options: Order | Artifact, card: ModelCard, host: Host, timings: Path) -> bytes:
    """`timings` is a folder that keeps kernel timings between builds."""
    return build_engine(
        graph,
        options.runtime,
        max_batch=options.batch * card.layout.most_views,
        workspace_mb=options.workspace_mb,
        timings=timings / f"{hashlib.sha256(host.model_dump_json().encode()).hexdigest()[:16]}.timings",
    )


def compile_here(build: Build, cache: Path, published: Callable[[str], bytes | None] = lambda key: None) -> Build:
    """An engine is built once for each key. Then it is found in `cache`, or among the `published`."""
    order, host = build.order, Host.here(build.order.runtime)
    if not RUNTIMES[order.runtime].needs_engine:
        return replace(build, host=host)
    if not (path := cache / f"{build.key(host)}.engine").exists():
        write_atomically(path, published(path.stem) or engine_for(build.graph, order, order.card, host, cache))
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
    detections = build.detections or [detector(file, score=SCORE_FLOOR) for file in images]
    if own_hardware:
        measures.p50_ms, measures.p95_ms = latencies(detector, [read_image(file) for file in images[:_TIMED_IMAGES]])
    return replace(build, measures=measures, detections=detections)


def latencies(detector: Detector, photos: Sequence[Pixels]) -> list[float]:
    """The median and the 95th percentile of a whole call, in milliseconds."""
    return np.percentile(_call_times(detector, photos), [50, 95]).tolist()


def _call_times(detector: Detector, photos: Sequence[Pixels]) -> list[float]:
    times = [0.0]
    while len(times) <= 20 or (len(times) <= _TIMED_CALLS and sum(times) < 1000 * _TIMED_SECONDS):
        began = time.perf_counter()
        detector(photos[len(times) % len(photos)])
        times.append(1000 * (time.perf_counter() - began))
    return times[1:]
