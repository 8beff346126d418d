"""Publishing: to a real S3 server, with real compilers, whole or not at all."""

import hashlib
import itertools
import sys
from pathlib import Path

import numpy as np
import pytest

import lightdet
from lightdet.data.cache import FittedImages
from lightdet.fleet import releases
from lightdet.registry.connection import connected
from lightdet.spec.fleet import fleet_spec
from lightdet_edge import Detector, building
from lightdet_edge.checks import Checks
from lightdet_edge.cuda import gpu_name
from lightdet_edge.release import Release
from lightdet_edge.store.folder import FolderStore
from support.commands import answer, run
from support.datasets import put, read
from support.releases import edited, failed, fleet, variant, whole_release

EXAMPLES = sorted((Path(__file__).parents[2] / "registry").glob("*.yaml"))


def test_three_targets_reach_s3_and_a_second_promotion_changes_nothing(trained, bucket, monkeypatch):
    def fetched(uri):
        return bucket.Object(uri.removeprefix(f"s3://{bucket.name}/")).get()["Body"].read()

    pytest.importorskip("tensorrt_rtx")
    monkeypatch.setenv("LIGHTDET_STORE", f"s3://{bucket.name}/team")
    run("fleet", "create", "lab", "--target", "onnx-cpu", "--target", "tensorrt-rtx", "--target", "openvino-cpu")
    promoted = answer("promote", "shapes", "--fleet", "lab")
    graph, engine, openvino = promoted["artifacts"]
    for artifact in promoted["artifacts"]:
        assert hashlib.sha256(fetched(artifact["uri"])).hexdigest() == artifact["sha256"]
    assert [(a["precision"], a["p95_ms"]) for a in promoted["artifacts"]] == [
        ("fp32", None),
        ("fp16", None),
        ("fp32", None),
    ]
    assert graph["sha256"] == answer("models", "show", "shapes")["files"]["model.onnx"]
    assert (graph["ap"], openvino["ap"]) == pytest.approx([trained.metrics["ap"]] * 2, abs=0.01)
    assert fetched(engine["uri"])[1:4] == b"trt"
    assert engine["ap"] is None or gpu_name()
    manifest = Release.parse(fetched(promoted["manifest"]), "The manifest")
    assert [artifact.sha256 for artifact in manifest.artifacts] == [a["sha256"] for a in promoted["artifacts"]]
    assert [(job["job"], job["status"]) for job in answer("jobs", "list")] == [(promoted["job"], "succeeded")]

    before = {item.key: item.e_tag for item in bucket.objects.all()}
    assert answer("promote", "shapes/1", "--fleet", "lab") == promoted | {"job": None}
    assert {item.key: item.e_tag for item in bucket.objects.all()} == before


def test_mlflow_and_models_show_lead_back_from_a_release(trained, store):
    fleet(name="gate.north")
    promoted = answer("promote", "shapes", "--fleet", "gate.north")
    shown = answer("models", "show", promoted["release"])
    assert (shown["model"], shown["run_id"], shown["spec"]["seed"]) == ("shapes/1", trained.run_id, 5)
    assert shown["releases"][0]["gate"] == promoted["gate"]
    assert answer("models", "show", "shapes@gate_north")["model"] == "shapes/1"
    with connected() as client:
        assert len(client.list_artifacts(trained.run_id, "promotions/gate_north")) == 1
    run("promote", other := variant(), "--fleet", "gate.north")
    assert [v["model"] for v in answer("models", "list") if "gate_north" in v["aliases"]] == [other]


def test_an_engine_is_built_once_even_with_the_cache_gone(trained, store, monkeypatch):
    pytest.importorskip("tensorrt_rtx")
    for name in ("first", "second"):
        fleet("tensorrt-rtx", name=name)
    first = lightdet.promote("shapes", fleet="first")
    for engine in trained.home.glob("cache/engines/*.engine"):
        engine.unlink()
    monkeypatch.setattr(building, "build_engine", None)
    assert lightdet.promote("shapes", fleet="second").artifacts[0].sha256 == first.artifacts[0].sha256


def test_with_no_hardware_classic_tensorrt_gets_the_prepared_graph(store):
    fleet("tensorrt")
    assert "not yet verified" in run("promote", "shapes", "--fleet", "lab").stdout
    (artifact,) = whole_release(store).artifacts
    assert (artifact.precision, artifact.ap, artifact.host, artifact.key) == ("fp16", None, None, artifact.graph.key)


def test_on_its_own_hardware_auto_takes_the_fastest_that_passes(store, monkeypatch):
    times = iter([[5.0], [4.0], [1.0]])
    monkeypatch.setattr(building, "_call_times", lambda *_: next(times))
    monkeypatch.setattr("lightdet.export.int8.SAFE_WEIGHT_LEVELS", 1)  # INT8 is the fastest, and useless.
    monkeypatch.setattr("lightdet.jobs.promotion.candidates.FLOAT_SHARES", [0])
    fleet({"kind": "onnx-cpu", "here": True})
    promoted = lightdet.promote("shapes", fleet="lab")
    assert [(v.precision, v.chosen, bool(v.failures)) for v in promoted.gate] == [
        ("fp32", False, False),
        ("fp16", True, False),
        ("int8", False, True),
    ]
    assert (promoted.artifacts[0].precision, promoted.artifacts[0].p95_ms) == ("fp16", 4)


def test_the_fleets_thresholds_ship_in_the_artifact(store, shapes):
    fleet(score=0.05, class_scores={"circle": 1})
    (artifact,) = lightdet.promote("shapes", fleet="lab").artifacts
    found = [result.detections for result in lightdet.predict(artifact.uri, shapes / "images/val")]
    assert {label for each in found for label in each.labels} == {"square", "triangle"}
    assert 0.05 <= min(score for each in found for score in each.scores) < 0.1


@pytest.mark.parametrize("shared", [False, True])
def test_training_images_reach_devices_only_if_the_fleet_allows_it(shared, store, shapes):
    fleet(share_images=shared)
    (artifact,) = lightdet.promote("shapes", fleet="lab").artifacts
    checks, detector = Checks.from_bytes((store / artifact.checks.key).read_bytes()), Detector(artifact.uri)
    images = FittedImages(read(shapes).split("all"), detector.card.layout, {}).inputs(100).astype(int)
    assert [np.abs(images - pixels).mean((1, 2, 3)).min() < 5 for pixels in checks.inputs] == [shared] * 3
    assert checks.error(detector.graph) < 0.1


class Killed(BaseException):
    pass


def test_a_promotion_killed_at_any_write_leaves_one_whole_release(store, monkeypatch):
    fleet()
    old = lightdet.promote("shapes", fleet="lab").release
    lightdet.update_fleet("lab", settings={"score": 0.3})
    for allowed in itertools.count():
        writes = itertools.count()

        def dying(write, allowed=allowed, writes=writes):
            def attempt(*arguments):
                if next(writes) >= allowed:
                    raise Killed
                return write(*arguments)

            return attempt

        with monkeypatch.context() as patch, pytest.raises(Killed):
            for name in ("put", "create", "swap"):
                patch.setattr(FolderStore, name, dying(getattr(FolderStore, name)))
            lightdet.promote("shapes", fleet="lab")
        if whole_release(store).release != old:
            break
    assert allowed >= 3
    finished = lightdet.promote("shapes", fleet="lab")
    assert (finished.job, finished.release, whole_release(store).card.score) == (
        None,
        whole_release(store).release,
        0.3,
    )


@pytest.mark.parametrize("loser", ["the same", "as good", "worse"])
def test_the_loser_of_a_race_is_judged_against_the_winner(loser, store, graph, monkeypatch):
    publish = releases.write_release

    def overtaken(*arguments, **terms):
        monkeypatch.setattr(releases, "write_release", publish)
        lightdet.promote("shapes", fleet="lab")
        return publish(*arguments, **terms)

    fleet()
    blunted = edited(graph, "head.offsets", np.zeros_like) if loser == "worse" else None
    model = "shapes/1" if loser == "the same" else variant(blunted)
    monkeypatch.setattr(releases, "write_release", overtaken)
    result = answer("promote", model, "--fleet", "lab", status=3 if loser == "worse" else 0)
    assert whole_release(store).model == (model if loser == "as good" else "shapes/1")
    assert len(lightdet.fleet_history("lab")) == 2 + (loser == "as good")
    assert ("AP below the current release" in failed(result)) == (loser == "worse")


def test_a_missing_extra_is_named_before_any_work(monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorrt_rtx", None)
    run("fleet", "create", "lab", "--target", "tensorrt-rtx")
    assert "pip install '.[tensorrt-rtx]'" in run("promote", "absent", "--fleet", "lab", status=2).stderr


def test_fleets_are_created_updated_and_explained(tmp_path):
    file = put(tmp_path / "fleet.yaml", "targets: [openvino-cpu]\npolicy:\n  max_class_ap_lost: null\n")
    assert answer("fleet", "create", "lab", "--file", file)["targets"] == ["openvino-cpu"]
    policy = answer("fleet", "update", "lab", "--set", "policy.min_ap=0.5")["settings"]["policy"]
    assert (policy["min_ap"], policy["max_class_ap_lost"], answer("fleet", "list")[0]["targets"]) == (
        0.5,
        None,
        ["openvino-cpu"],
    )
    assert "fleet update" in run("fleet", "create", "lab", status=2).stderr
    assert "Did you mean 'onnx-cpu'" in run("fleet", "create", "other", "--target", "onnx", status=2).stderr
    assert "Did you mean 'lab'" in run("promote", "shapes", "--fleet", "labs", status=2).stderr
    assert "key: value" in run("fleet", "update", "lab", "--file", put(file, ""), status=2).stderr
    put(file, "targets: [{kind: tensorrt, precison: int8}]\nmin_ap: 0.5\n")
    message = run("fleet", "create", "other", "--file", file, status=2).stderr
    assert ("Did you mean 'precision'" in message, "Did you mean 'policy.min_ap'" in message) == (True, True)


@pytest.mark.parametrize("file", EXAMPLES, ids=lambda file: file.name)
def test_the_example_fleets_are_valid(file):
    assert fleet_spec("example", file=file).policy.model_fields_set
