"""Accuracy against time and against latency."""

from statistics import median
from typing import Any

from common import CORES, latencies, submit
from contest import Contest
from lightdet.jobs.records import JobFolder
from lightdet.models.pretrained import weights_file
from lightdet.registry.versions import find_version, read_lineage
from lightdet.spec.model import ModelSpec
from lightdet.store import open_store
from watching import watched

FULL_SECONDS = 600
BUDGETS = (60, 120, 200)
"""Tried in turn until one reaches the peer's AP. The schedule fits the budget, so each is a job of its own."""
BEST = ("lightdet-m", "30m", ["size=640"])
TIMED = {
    "lightdet-n at 224x160": ("lightdet-n", "size=224x160"),
    "lightdet-n": ("lightdet-n",),
    "lightdet-s": ("lightdet-s",),
}
_OUR_SECONDS, _PEER_SECONDS = 60, 270
"""Of training, before a model is timed. From random weights, YOLO26n would learn nothing in our time."""
_PEER_START_SECONDS = 15
"""Its `time` leaves out its start and its last validation."""


def _ours(contest: Contest, dataset: str, preset: str, budget: str, *settings: str) -> dict[str, Any]:
    with watched() as watch:
        trained = submit(
            str(contest.datasets / dataset), "bench", "--preset", preset, "--time", budget, settings=settings
        )
    outcome = (folder := JobFolder(open_store(), trained["job"])).outcome()
    assert outcome
    began, ended = (
        folder.record().launched + at for at in (outcome.first_step_seconds, folder.epochs_after(0)[-1].seconds)
    )
    return {
        "model": trained["model"],
        "seconds": round(trained["seconds"], 1),
        "first_step_seconds": round(outcome.first_step_seconds, 1),
        "steps": outcome.steps,
        "between_steps_seconds": round(ended - began - outcome.step_seconds, 1),
        "beside_seconds": round(watch.cpu_beside(folder.record().spec.workers or 1, began, ended) / CORES, 1),
        "val": contest.score_ours(trained["model"], dataset, "val"),
    }


def _peer(contest: Contest, dataset: str, model: str, seconds: int, **settings: Any) -> dict[str, Any]:
    trained = contest.train_peer(model, dataset, time=(seconds - _PEER_START_SECONDS) / 3600, **settings)
    scores = contest.score_peer(trained["weights"], dataset, "val")
    return {
        "model": trained["weights"],
        "seconds": round(trained["seconds"], 1),
        "epochs": trained["epochs"],
        "val": scores,
    }


def _race(contest: Contest, dataset: str) -> dict[str, Any]:
    peer = _peer(contest, dataset, "yolo11n.yaml", FULL_SECONDS, backbone=str(weights_file(ModelSpec())))
    peer["test"] = contest.score_peer(peer.pop("model"), dataset, "test")
    ours = []
    for budget in BUDGETS:
        ours.append(_ours(contest, dataset, "lightdet-n", f"{budget}s"))
        if ours[-1]["val"]["ap"] >= peer["val"]["ap"]:
            break
    ours.append(_ours(contest, dataset, "lightdet-n", f"{FULL_SECONDS}s"))
    ours[-1]["test"] = contest.score_ours(ours[-1]["model"], dataset, "test")
    return {"peer": peer, "ours": ours}


def bccd(contest: Contest) -> dict[str, Any]:
    return _race(contest, "bccd")


def aquarium(contest: Contest) -> dict[str, Any]:
    return _race(contest, "aquarium")


def best_preset(contest: Contest) -> dict[str, Any]:
    preset, budget, settings = BEST
    run = _ours(contest, "aquarium", preset, budget, *settings)
    return run | {"preset": preset, "settings": settings, "test": contest.score_ours(run["model"], "aquarium", "test")}


def latency(contest: Contest, dataset: str = "bccd", rounds: int = 3) -> dict[str, Any]:
    """The peer is exported at our default input's shape, with no extra padding."""
    data, files = str(contest.datasets / dataset), contest.files(dataset, "val")[:12]
    runs = {name: _ours(contest, dataset, preset, f"{_OUR_SECONDS}s", *more) for name, (preset, *more) in TIMED.items()}
    models = {name: run["model"] for name, run in runs.items()}
    runs["YOLO26n"] = _peer(contest, dataset, "yolo26n.yaml", _PEER_SECONDS)
    size = read_lineage(find_version(models["lightdet-n"])).blueprint.card.layout.size
    weights = runs["YOLO26n"].pop("model")
    exports = {
        runtime: contest.peer("export", weights=weights, size=size, format=kind)
        for runtime, kind in (("onnxruntime", "onnx"), ("openvino", "openvino"))
    }
    for runtime, exported in exports.items():
        turns = []
        for _ in range(rounds):
            ours = latencies(list(models.values()), data, runtime, rounds=5)
            theirs = {"call": contest.peer("latency", exported=exported, files=files, size=size, calls=200)}
            turns.append({name: ours[model] for name, model in models.items()} | {"YOLO26n": theirs})
        for name, run in runs.items():
            run[runtime] = {part: round(median(turn[name][part] for turn in turns), 2) for part in turns[0][name]}
    return runs
