"""Registered models and presets."""

import socket
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from lightdet.evaluation.metrics import Metrics
from lightdet.fleet.fleets import list_fleets
from lightdet.fleet.releases import Promotion, read_promotion
from lightdet.jobs.processes import own_session
from lightdet.registry.connection import shown_uri
from lightdet.registry.ui import server_command
from lightdet.registry.versions import (
    GRAPH,
    ModelVersion,
    fetch,
    fetch_report,
    find_version,
    list_versions,
    read_lineage,
)
from lightdet.spec.documents import FilePath, checked_suffix
from lightdet.spec.model import Blueprint, ModelSpec
from lightdet.spec.presets import PRESETS
from lightdet.spec.settings import cache_folder, home
from lightdet.store import open_store
from lightdet_edge.card import Layout, ModelCard, Size
from lightdet_edge.errors import InputError, LightdetError
from lightdet_edge.files import write_atomically


class ModelDetails(ModelVersion):
    classes: list[str]
    size: Size
    score: float
    """The default threshold."""
    metrics: Metrics
    best_epoch: int
    dataset_hash: str
    made_val: bool
    snapshot: str
    spec: dict[str, Any]
    tracking_uri: str
    model_uri: str
    releases: list[Promotion]
    """Each time that it was promoted, with the gate's report."""


class PresetSummary(BaseModel):
    preset: str
    backbone: str
    size: int
    parameters: int
    multiply_adds: int
    polygons: bool
    pretrained: bool


def list_models() -> list[ModelVersion]:
    """Every version, newest first."""
    return list_versions()


def show_model(model: str) -> ModelDetails:
    """A model's scores, and where it came from. `model` may also be the name of a release."""
    store = open_store()
    promotions = [entry for fleet in list_fleets(store) for entry in fleet.state.releases.values()]
    version = find_version(next((entry.model for entry in promotions if entry.release == model), model))
    lineage = read_lineage(version)
    return ModelDetails(
        **dict(version),
        **lineage.model_dump(include={"dataset_hash", "made_val", "snapshot", "spec"}),
        classes=lineage.blueprint.card.classes,
        size=lineage.blueprint.card.layout.size,
        score=lineage.blueprint.card.score,
        metrics=lineage.outcome.metrics,
        best_epoch=lineage.outcome.best_epoch,
        tracking_uri=shown_uri(),
        model_uri=version.uri,
        releases=[read_promotion(entry, store) for entry in promotions if entry.model == version.model],
    )


def export_model(model: str, out: FilePath) -> Path:
    """Save a model's ONNX file, which is all that `lightdet_edge.Detector` needs."""
    write_atomically(path := checked_suffix(out, ".onnx"), fetch(find_version(model), GRAPH).read_bytes())
    return path


def save_report(model: str, out: FilePath | None = None) -> Path:
    """Save a model's HTML report: by default in the cache."""
    version = find_version(model)
    path = checked_suffix(out or cache_folder("reports") / f"{version.job}.html", ".html")
    write_atomically(path, fetch_report(version))
    return path


def list_presets(classes: int = 80) -> list[PresetSummary]:
    """Each preset's size and work for a number of classes, on a square input."""
    from lightdet.models.cost import cost_of

    summaries = []
    for name, (side, settings) in PRESETS.items():
        model = ModelSpec(**settings.get("model", {}))
        card = ModelCard(classes=list(map(str, range(classes))), layout=Layout(size=(side, side)))
        anchors = [[(side / 2, side / 2)] * count for count in model.anchor_counts]
        parameters, multiply_adds = cost_of(Blueprint(preset=name, model=model, card=card, anchors=anchors))
        summaries.append(
            PresetSummary(
                preset=name,
                size=side,
                parameters=parameters,
                multiply_adds=multiply_adds,
                **model.model_dump(include={"backbone", "polygons", "pretrained"}),
            )
        )
    return summaries


def serve_ui(port: int = 5000, ready: Callable[[str], None] = print) -> None:
    """Serve MLflow's interface on loopback until interrupted. `ready` gets its address, or a shared server's."""
    if shown_uri().startswith("http"):
        return ready(shown_uri())
    if _answers(port):
        raise InputError(f"Port {port} is in use. Choose another with --port.")
    command, environment = server_command(port)
    log = home() / "logs" / "ui.log"
    log.parent.mkdir(parents=True, exist_ok=True)
    with (
        log.open("wb") as output,
        own_session(command, env=environment, stdout=output, stderr=subprocess.STDOUT) as server,
    ):
        while server.poll() is None and not _answers(port):
            time.sleep(0.2)
        if server.poll() is None:
            ready(f"http://127.0.0.1:{port}")
        server.wait()
    raise LightdetError(f"MLflow's server stopped. Its log is in {log}")


def _answers(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
