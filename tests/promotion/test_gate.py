"""What the gate refuses."""

import numpy as np
import pytest

import lightdet
from lightdet.data.shapes import draw_dataset
from lightdet.export.editing import with_card
from lightdet.export.int8 import Quantiser
from lightdet.jobs.promotion import candidates
from lightdet.registry.versions import find_version, read_lineage
from support.commands import answer, run
from support.datasets import read
from support.releases import checks_of, edited, failed, fleet, variant, whole_release


def fleet_files(store):
    return {path: path.stat().st_mtime_ns for path in store.glob("fleets/**/*.*")}


def refusal(model, store, *flags):
    before, aliases = fleet_files(store), answer("models", "list")
    result = answer("promote", model, "--fleet", "lab", *flags, status=3)
    assert (fleet_files(store), answer("models", "list")) == (before, aliases)
    return result


@pytest.mark.parametrize("target", ["onnx-cpu", "tensorrt"])
def test_a_worse_model_needs_a_recorded_override(target, store, graph):
    fleet(target)
    run("promote", "shapes", "--fleet", "lab")
    worse = variant(edited(graph, "head.offsets", np.zeros_like))
    assert failed(refusal(worse, store)) == {"AP below the current release", "mask AP below the current release"}
    table = run("promote", worse, "--fleet", "lab", status=3).stdout
    assert any(line.split()[-3:] == ["<=", "0.01", "FAILED"] for line in table.splitlines())
    assert answer("jobs", "list")[0]["status"] == "failed"
    assert "needs a reason" in run("promote", worse, "--fleet", "lab", "--override", " ", status=2).stderr
    run("promote", worse, "--fleet", "lab", "--override", "A drill")
    assert (whole_release(store).model, answer("models", "show", worse)["releases"][0]["override"]) == (
        worse,
        "A drill",
    )


def test_one_wrecked_quantisation_stops_every_target(store, monkeypatch):
    grid = Quantiser._grid
    monkeypatch.setattr(Quantiser, "_grid", lambda *arguments: (100 * grid(*arguments)[0], grid(*arguments)[1]))
    monkeypatch.setattr(candidates, "FLOAT_SHARES", [0])
    fleet("openvino-cpu", {"kind": "onnx-cpu", "precision": "int8"})
    assert {"AP lost", "AP lost in the worst class"} <= failed(refusal("shapes", store))


def test_an_artifact_whose_classes_were_swapped_on_the_way(store, monkeypatch):
    card = read_lineage(find_version("shapes/1")).blueprint.card
    swapped = card.model_copy(update={"classes": card.classes[::-1]})
    monkeypatch.setattr(candidates, "with_card", lambda graph, _: with_card(graph, swapped))
    fleet()
    assert "AP lost" in failed(refusal("shapes", store))


def test_a_model_whose_classes_are_in_another_order(store, graph):
    fleet()
    run("promote", "shapes", "--fleet", "lab")
    reordered = variant(
        edited(graph, "head.logits", lambda values: values[::-1]), classes=["triangle", "square", "circle"]
    )
    result = refusal(reordered, store)
    assert (failed(result), checks_of(result)["the class list"]["value"]) == ({"the class list"}, "reordered")
    run("fleet", "update", "lab", "--set", "policy.same_classes=false")
    run("promote", reordered, "--fleet", "lab")


def test_each_limit_of_the_policy(store):
    limits = {
        "min_ap": 0.99,
        "min_recall": {"circle": 0.5},
        "max_false_positives": 0.5,
        "max_p95_ms": 1e-3,
        "max_size_mb": 1,
    }
    fleet(
        {"kind": "onnx-cpu", "here": True, "precision": "fp32"}, policy=limits, score=0.01, class_scores={"circle": 1}
    )
    expected = {"AP", "recall of circle", "false positives per image", "p95 latency, ms", "size, MB"}
    assert failed(refusal("shapes", store)) == expected


def test_a_latency_limit_is_not_judged_on_other_hardware(store):
    fleet(policy={"max_p95_ms": 1e-3})
    latency = checks_of(answer("promote", "shapes", "--fleet", "lab"))["p95 latency, ms"]
    assert (latency["value"], latency["passed"]) == (None, None)


def test_a_limit_for_an_unknown_class_is_no_silent_pass(store):
    fleet(policy={"max_false_positives": {"circles": 0}})
    assert "Did you mean 'circle'" in run("promote", "shapes", "--fleet", "lab", status=2).stderr


def test_images_that_either_model_trained_on_are_left_out(store, shapes, tmp_path):
    fleet()
    seen = read(shapes).splits["val"].digests
    half = answer("promote", variant(trained_on=seen[:7]), "--fleet", "lab")
    assert half["artifacts"][0]["ap"] != pytest.approx(lightdet.evaluate("shapes", shapes).ap, abs=1e-6)
    other_half = variant(trained_on=seen[7:])
    assert failed(refusal(other_half, store)) == {"the number of labelled images that neither model trained on"}

    draw_dataset(tmp_path / "fresh", {"test": 10}, side=96, seed=1)
    run("fleet", "update", "lab", "--set", f"data={tmp_path / 'fresh'}")
    (artifact,) = answer("promote", other_half, "--fleet", "lab")["artifacts"]
    assert artifact["ap"] == pytest.approx(lightdet.evaluate(artifact["uri"], tmp_path / "fresh").ap)
    (artifact,) = answer(
        "promote", other_half, "--fleet", "lab", "--data", shapes / "images/../data.yaml", "--override", "None left"
    )["artifacts"]
    assert artifact["ap"] != pytest.approx(lightdet.evaluate(artifact["uri"], tmp_path / "fresh").ap)
