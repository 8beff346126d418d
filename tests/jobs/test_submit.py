"""What a whole job leaves: in the terminal, in MLflow and on the network."""

import ipaddress
import re
import signal
import socket
import urllib.request

import mlflow
import numpy as np
import pytest

import lightdet
from lightdet.registry.connection import connected, tracking_uri
from lightdet_edge.images import read_image
from support.commands import answer, processes_of, run, start, wait_for
from support.datasets import read


def test_it_learns_and_registers_its_best_epoch(trained):
    assert (trained.model, trained.epochs) == ("shapes/1", 14)
    assert trained.metrics["ap50"] > 0.4
    assert trained.metrics["images"] == 15
    job = answer("jobs", "list")[-1]
    assert (job["job"], job["status"], job["epoch"]) == (trained.job, "succeeded", 14)
    assert "shapes/1" in run("models", "list").stdout
    assert answer("models", "show", "shapes/1")["metrics"] == trained.metrics


def test_it_leaves_no_process(trained):
    assert trained.left == []


def test_progress_is_plain_lines_without_rays_noise(trained):
    assert re.search(r"^epoch 14  loss [\d.]+  AP [\d.]+", trained.progress, re.MULTILINE)
    assert not re.search(r"\x1b|pid=|INFO|WARNING|Warning", trained.progress)


def test_it_neither_calls_nor_listens_beyond_loopback(trained):
    if not trained.trace.exists():
        pytest.skip("strace is not installed.")
    found = re.findall(r'(\w+)\(.*(?:inet_addr\(|AF_INET6, )"([^"]+)"', trained.trace.read_text())
    addresses = {(call, ipaddress.ip_address(address.removeprefix("::ffff:"))) for call, address in found}
    assert "connect" in dict(addresses)
    assert {(call, address) for call, address in addresses if not address.is_loopback} == set()


def test_mlflow_has_the_spec_the_metrics_and_the_lineage(trained, shapes):
    with connected() as client:
        logged, history = client.get_run(trained.run_id), client.get_metric_history(trained.run_id, "ap")
        assert "job.yaml" in [artifact.path for artifact in client.list_artifacts(trained.run_id)]
    params, metrics, tags = logged.data.params, logged.data.metrics, logged.data.tags
    assert logged.info.status == "FINISHED"
    assert (params["seed"], params["workers"], params["train.batch_size"]) == ("5", "2", "8")
    assert sorted(point.step for point in history) == list(range(1, 15))
    assert metrics["best/class_ap/circle"] == trained.metrics["per_class"]["circle"]
    assert tags["dataset.hash"] == read(shapes).content_hash
    assert tags["lightdet.version"] == lightdet.__version__
    assert {"version.torch", "lightdet.code_sha256"} <= tags.keys()


def test_the_mlflow_model_detects_as_predict_does(trained, shapes):
    file = shapes / "images/val/val-0000.jpg"
    mlflow.set_tracking_uri(tracking_uri())
    table = mlflow.pyfunc.load_model("models:/shapes/1").predict(read_image(file)[None], params={"score": 0.1})
    (expected,) = lightdet.predict("shapes/1", [file], score=0.1)
    assert table["label"].tolist() == expected.detections.labels != []
    np.testing.assert_allclose(table[["x1", "y1", "x2", "y2"]], expected.detections.boxes, atol=0.01)
    assert list(trained.home.rglob("*.pkl")) == []


def test_models_are_found_by_version_alias_or_name(trained):
    with connected() as client:
        client.set_registered_model_alias("shapes", "best", "1")
    assert {answer("models", "show", name)["job"] for name in ("shapes", "shapes/1", "shapes@best")} == {trained.job}
    for name, hint in {"shape": "Did you mean 'shapes'", "shapes/9": "shapes/1", "x' or 1": "Write NAME"}.items():
        assert hint in run("models", "show", name, status=2).stderr


@pytest.mark.slow
def test_fine_tuning_starts_from_the_parents_skill(trained, shapes):
    settings = {"data.classes": ["triangle", "circle", "square"], "train.lr": 1e-5}
    tuned = lightdet.submit(data=shapes, name="tuned", init="shapes", epochs=1, settings=settings)
    assert tuned.metrics.per_class == pytest.approx(trained.metrics["per_class"], abs=0.08)


@pytest.mark.slow
def test_the_ui_serves_the_registry_until_interrupted(trained):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    server = start("ui", "--port", port)
    try:
        url = server.stdout.readline().split()[-1]
        with urllib.request.urlopen(f"{url}/api/2.0/mlflow/registered-models/search", timeout=120) as reply:
            assert b'"shapes"' in reply.read()
    finally:
        server.send_signal(signal.SIGINT)
        server.communicate(timeout=60)
    assert wait_for(lambda: not processes_of(trained.home), 10)
