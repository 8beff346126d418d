"""The images that the gate scores on, and the evidence that it gathers from them."""

import hashlib
import tempfile
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from lightdet.data.dataset import Dataset, Split
from lightdet.data.findings import count
from lightdet.data.snapshot import load_training_list
from lightdet.evaluation.metrics import Metrics, score_detections, tally_detections
from lightdet.evaluation.scoring import check_classes, detect_all
from lightdet.fleet.gate import Evidence, Incumbent
from lightdet.fleet.releases import fetch_file
from lightdet.store import Store
from lightdet.training.reporting import Monitor
from lightdet_edge import Detections, Detector
from lightdet_edge.building import Build
from lightdet_edge.errors import InputError
from lightdet_edge.release import Release
from lightdet_edge.runtimes import RUNTIMES


class Exam:
    """Holds the `split` to score on: `dataset`'s val split, less any image in `trained_on`."""

    def __init__(
        self, registered: bytes, classes: list[str], dataset: Dataset, trained_on: set[str], monitor: Monitor
    ) -> None:
        check_classes(dataset, classes)
        given = dataset.splits["val"]
        self.split = Split.of(sample for sample in given if sample.digest not in trained_on)
        if self.split.ignored.all():
            raise InputError("The gate has no labelled image that the model did not train on. Give some with --data.")
        if seen := len(given) - len(self.split):
            monitor.note(f"The gate leaves out {count(seen, 'image')} that the model trained on.")
        self._registered, self._classes, self._monitor = registered, dataset.classes, monitor
        self._found: dict[tuple[str, bytes], list[Detections]] = {}

    def detections(self, graph: bytes, runtime: str) -> list[Detections]:
        """Of a graph on this machine. One meant for an engine is simulated on ONNX Runtime."""
        runtime = "reference" if RUNTIMES[runtime].needs_engine else runtime
        if (key := (runtime, hashlib.sha256(graph).digest())) not in self._found:
            with tempfile.TemporaryDirectory() as folder:
                (path := Path(folder, "model.onnx")).write_bytes(graph)
                self._found[key] = detect_all(Detector(path, runtime=runtime), self.split, self._monitor.counted)
        return self._found[key]

    def metrics(self, detections: list[Detections]) -> Metrics:
        return score_detections(self.split, self._classes, detections)

    @cached_property
    def registered(self) -> Metrics:
        return self.metrics(self.detections(self._registered, "onnxruntime"))

    def evidence(self, build: Build, current: Release | None, store: Store) -> Evidence:
        found = build.detections or self.detections(build.graph, build.order.runtime)
        shipped = [each.above(build.order.card.thresholds) for each in found]
        evidence = Evidence(
            self.metrics(found), self.registered, tally_detections(self.split, self._classes, shipped), None
        )
        return replace(evidence, incumbent=self._incumbent(build, found, current, store)) if current else evidence

    def _incumbent(self, build: Build, found: list[Detections], current: Release, store: Store) -> Incumbent:
        trained_on = load_training_list(current.trained_on, store)
        fresh = [index for index, digest in enumerate(self.split.digests) if digest not in trained_on]
        split = Split.of(self.split[index] for index in fresh)
        if split.ignored.all():
            return Incumbent(current.card.classes, None)
        artifact = next((a for a in current.artifacts if a.target == build.order.target), None)
        runtime = artifact.runtime if artifact and artifact.runtime == build.order.runtime else "reference"
        theirs = self.detections(fetch_file((artifact or current.artifacts[0]).graph, store), runtime)
        old, new = (
            score_detections(split, self._classes, [each[index] for index in fresh]) for each in (theirs, found)
        )
        return Incumbent(current.card.classes, (old, new))
