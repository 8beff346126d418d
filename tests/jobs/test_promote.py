"""Promotion to a real S3 server, with real compilers."""

import hashlib
import json
import sys

import pytest

from lightdet.fleet.targets import Target
from lightdet_edge.release import Release
from support.commands import answer, run
from support.datasets import put


@pytest.fixture
def in_s3(trained, bucket, monkeypatch):
    monkeypatch.setenv("LIGHTDET_STORE", f"s3://{bucket.name}/team")
    return lambda uri: bucket.Object(uri.removeprefix(f"s3://{bucket.name}/")).get()["Body"].read()


def test_an_onnx_file_and_an_engine_reach_s3(trained, in_s3):
    pytest.importorskip("tensorrt_rtx")
    run("fleet", "create", "lab", "--target", "onnx-cpu", "--target", "tensorrt-rtx", "--target", "openvino-cpu")
    promoted = answer("promote", "shapes", "--fleet", "lab")
    graph, engine, openvino = promoted["artifacts"]
    for artifact in promoted["artifacts"]:
        assert hashlib.sha256(in_s3(artifact["uri"])).hexdigest() == artifact["sha256"]
    assert graph["sha256"] == answer("models", "show", "shapes")["files"]["model.onnx"]
    assert in_s3(engine["uri"])[1:4] == b"trt"
    assert (graph["ap"], engine["ap"], openvino["ap"]) == pytest.approx(
        (trained.metrics["ap"], None, graph["ap"]), abs=0.01
    )

    manifest = Release.parse(in_s3(promoted["manifest"]), "The manifest")
    assert [artifact.sha256 for artifact in manifest.artifacts] == [a["sha256"] for a in promoted["artifacts"]]
    assert answer("fleet", "list")[0]["release"] == promoted["release"]
    assert answer("promote", "shapes/1", "--fleet", "lab") == promoted


def test_the_embedded_store_and_other_data(trained, shapes):
    run("fleet", "create", "local")
    (artifact,) = answer("promote", "shapes", "--fleet", "local", "--data", shapes)["artifacts"]
    assert answer("evaluate", artifact["uri"], "--data", shapes)["ap"] == artifact["ap"]


def test_an_artifact_that_lost_its_accuracy_is_refused(in_s3, bucket, monkeypatch):
    def swapping_classes(target, graph, card):
        names = json.dumps(card.classes, separators=(",", ":")), json.dumps(card.classes[::-1], separators=(",", ":"))
        return graph.replace(*(text.encode() for text in names))

    monkeypatch.setattr(Target, "build", swapping_classes)
    run("fleet", "create", "lab")
    assert "nothing was published" in run("promote", "shapes", "--fleet", "lab", status=3).stderr
    assert [item.key for item in bucket.objects.all()] == ["team/fleets/lab/fleet.json"]


def test_a_missing_extra_is_named_before_any_work(monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorrt_rtx", None)
    run("fleet", "create", "lab", "--target", "tensorrt-rtx")
    assert "pip install '.[tensorrt-rtx]'" in run("promote", "absent", "--fleet", "lab", status=2).stderr


def test_fleet_mistakes_are_explained(tmp_path):
    file = put(tmp_path / "fleet.yaml", "targets: [openvino-cpu]\n")
    assert answer("fleet", "create", "lab", "--file", file)["targets"] == ["openvino-cpu"]
    assert "exists" in run("fleet", "create", "lab", status=2).stderr
    assert "Did you mean 'onnx-cpu'" in run("fleet", "create", "other", "--target", "onnx", status=2).stderr
    assert "Did you mean 'lab'" in run("promote", "shapes", "--fleet", "labs", status=2).stderr
