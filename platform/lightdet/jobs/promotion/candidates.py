"""A registered graph becomes a prepared one for each precision that a target might ship."""

import hashlib
import json
from collections.abc import Callable
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from lightdet.data.cache import FittedImages
from lightdet.data.dataset import Split
from lightdet.data.shapes import draw_image
from lightdet.export.editing import with_card
from lightdet.export.half import to_fp16
from lightdet.export.int8 import Quantiser
from lightdet.fleet.gate import loss_checks
from lightdet.jobs.promotion.exam import Exam
from lightdet.spec.fleet import FleetSpec, TargetSpec
from lightdet.spec.settings import cache_folder
from lightdet.training.reporting import Monitor, Progress
from lightdet_edge import __version__
from lightdet_edge.building import Build, Order
from lightdet_edge.card import ModelCard
from lightdet_edge.checks import Checks
from lightdet_edge.files import write_atomically
from lightdet_edge.preprocess import resized
from lightdet_edge.release import Precision
from lightdet_edge.runtimes import RUNTIMES
from lightdet_edge.runtimes.onnx_runtime import Session

FLOAT_SHARES = (0, 0.05, 0.1, 0.2, 0.3, 0.45, 0.6, 0.8)
"""Of the convolutions, most sensitive first. The first share that passes is taken."""
_CHECK_INPUTS, _CHECK_SEED = 3, 2027
_CALIBRATION_INPUTS = 128


def default_precision(target: TargetSpec) -> Precision:
    if target.precision != "auto":
        return target.precision
    return "fp16" if RUNTIMES[target.runtime].needs_engine else "fp32"


class Candidates:
    def __init__(
        self,
        registered: bytes,
        card: ModelCard,
        calibration: Callable[[], Split],
        fleet: FleetSpec,
        exam: Exam,
        monitor: Monitor,
    ) -> None:
        self._sha256, self._graph, self._card = (
            hashlib.sha256(registered).hexdigest(),
            with_card(registered, card),
            card,
        )
        self._calibration, self._fleet, self._exam, self._monitor = calibration, fleet, exam, monitor
        self._quantisers: dict[bool, Quantiser] = {}

    def of(self, target: TargetSpec, *, timed: bool) -> list[Build]:
        """`auto` has a choice to make only where the candidates will be `timed`."""
        precisions: list[Precision] = [default_precision(target)]
        if timed and target.precision == "auto":
            precisions = ["fp32", "fp16", "int8"]
        return [self._prepared(target, precision) for precision in precisions]

    def _prepared(self, target: TargetSpec, precision: Precision) -> Build:
        self._monitor.progress(Progress(activity=f"Preparing {target.name} in {precision}"))
        graph, float_layers = to_fp16(self._graph) if precision == "fp16" else self._graph, 0
        if precision == "int8":
            graph, float_layers = self._mixed(target.runtime)
        order = Order(
            **target.model_dump(include={"threads", "workspace_mb", "batch"}),
            target=target.name,
            runtime=target.runtime,
            model_sha256=self._sha256,
            card=self._card,
            precision=precision,
            float_layers=float_layers,
        )
        checks = Checks.record(Session(graph, None, integer_kernels=False), self._check_inputs, precision)
        return Build(order, graph, checks.to_bytes())

    def _mixed(self, runtime: str) -> tuple[bytes, int]:
        """INT8 with as few layers in float as the policy allows. If none passes, the last tried."""
        symmetric = RUNTIMES[runtime].needs_engine
        if symmetric not in self._quantisers:
            self._quantisers[symmetric] = Quantiser(self._graph, self._training_inputs, symmetric=symmetric)
        quantiser = self._quantisers[symmetric]
        for kept in dict.fromkeys(round(share * len(quantiser.layers)) for share in FLOAT_SHARES):
            graph = quantiser.graph(self._ranking(symmetric)[kept:] if kept else quantiser.layers)
            metrics = self._exam.metrics(self._exam.detections(graph, runtime))
            if all(check.passed for check in loss_checks(metrics, self._exam.registered, self._fleet.policy)):
                break
        return graph, kept

    def _ranking(self, symmetric: bool) -> list[str]:
        path = cache_folder("rankings") / f"{self._sha256}-{symmetric}-{__version__}.json"
        if not path.exists():
            self._monitor.progress(Progress(activity="Finding the layers that INT8 harms most"))
            write_atomically(path, json.dumps(self._quantisers[symmetric].most_sensitive_first()).encode())
        return json.loads(path.read_bytes())

    @cached_property
    def _training_inputs(self) -> NDArray[np.uint8]:
        return FittedImages(self._calibration(), self._card.layout, {}).inputs(_CALIBRATION_INPUTS)

    @cached_property
    def _check_inputs(self) -> NDArray[np.uint8]:
        if self._fleet.share_images:
            return self._training_inputs[:_CHECK_INPUTS]
        rng, size = np.random.default_rng(_CHECK_SEED), self._card.layout.size
        return np.stack([resized(draw_image(max(size), rng)[0], size) for _ in range(_CHECK_INPUTS)])
