"""Builds a model for each of a fleet's targets, measures what can run here, and publishes all or nothing."""

import hashlib
import tempfile
from collections.abc import Callable
from datetime import UTC, datetime
from functools import cache
from pathlib import Path

from lightdet.data.dataset import Dataset
from lightdet.data.snapshot import load_snapshot
from lightdet.evaluation.scoring import score_detector
from lightdet.fleet.fleets import manifest_key, publish
from lightdet.fleet.targets import TARGETS
from lightdet.registry.versions import GRAPH, Lineage, ModelVersion, fetch, read_lineage
from lightdet.spec.fleet import FleetSpec
from lightdet.store import Store, open_store
from lightdet.store.base import blob_key
from lightdet.training.reporting import Monitor, Progress
from lightdet_edge import Detector
from lightdet_edge.errors import GateRefusal
from lightdet_edge.release import Artifact, Release

MAX_AP_LOST = 0.01


def promote_version(
    version: ModelVersion, fleet: FleetSpec, store: Store, dataset: Dataset | None, monitor: Monitor
) -> Release:
    """Score on `dataset`'s val split, or else on the model's own snapshot."""
    runtimes = {name: TARGETS[name].version() for name in fleet.targets}
    inputs = f"{version.files[GRAPH]} {sorted(runtimes.items())} {dataset and dataset.content_hash}"
    name = f"{version.model.replace('/', '-')}-{hashlib.sha256(inputs.encode()).hexdigest()[:8]}"
    if built := store.read(manifest_key(fleet.name, name), Release):
        return publish(built, {}, store)

    lineage, graph = read_lineage(version), fetch(version, GRAPH).read_bytes()
    score = _scorer(lambda: dataset or _snapshot(lineage, store), monitor)
    artifacts, files = [], {}
    for target_name, runtime_version in runtimes.items():
        target, ap = TARGETS[target_name], None
        monitor.progress(Progress(activity=f"Building for {target_name}"))
        content = target.build(graph, lineage.blueprint.card)
        if not target.compiles:
            ap = score(content, target.package)
            expected = score(graph, "onnxruntime") if dataset else lineage.outcome.metrics.ap
            if ap < expected - MAX_AP_LOST:
                raise GateRefusal(
                    f"On {target_name}, {version.model} has an AP of {ap:.3f}, not {expected:.3f}. "
                    f"At most {MAX_AP_LOST} may be lost, so nothing was published."
                )
        digest = hashlib.sha256(content).hexdigest()
        files[key := f"fleets/{fleet.name}/artifacts/{digest}{target.suffix}"] = content
        artifacts.append(
            Artifact(
                target=target_name,
                runtime_version=runtime_version,
                precision="fp32",
                key=key,
                sha256=digest,
                size=len(content),
                ap=ap,
            )
        )
    release = Release(
        release=name,
        fleet=fleet.name,
        model=version.model,
        model_sha256=version.files[GRAPH],
        created=datetime.now(UTC),
        card=lineage.blueprint.card,
        artifacts=artifacts,
    )
    return publish(release, files, store)


def _snapshot(lineage: Lineage, store: Store) -> Dataset:
    # A model trained before the team moved to S3 has its snapshot in the earlier store.
    holder = store if store.exists(blob_key(lineage.snapshot)) else open_store(lineage.store)
    return load_snapshot(lineage.snapshot, holder, "val")


def _scorer(open_images: Callable[[], Dataset], monitor: Monitor) -> Callable[[bytes, str], float]:
    images = cache(open_images)

    @cache
    def score(content: bytes, runtime: str) -> float:
        with tempfile.TemporaryDirectory() as folder:
            (path := Path(folder, GRAPH)).write_bytes(content)
            return score_detector(Detector(path, runtime=runtime), images(), "val", monitor.counted).ap

    return score
