"""Jobs on a Ray head and a second node, with PostgreSQL, SeaweedFS and the MLflow server."""

import re
import shutil
import time

import pytest

import lightdet
from lightdet.jobs import remote
from lightdet.jobs.records import PAUSE, JobFolder
from lightdet.registry.connection import connected
from lightdet.store import open_store
from support.commands import answer, as_flags, finished, run, running, start, wait_for
from support.datasets import picture
from support.devices import Camera, edge
from support.networks import TINY
from support.releases import fleet, whole_release

pytestmark = pytest.mark.stack
EPOCHS = 40
LONG = ["--size", 64, "--epochs", EPOCHS, "--workers", 2, *as_flags(TINY | {"train.validate_every": 10})]


def submitted(data, name, *flags):
    return start("submit", "--data", data, "--name", name, *flags, "--json")


def newest(name):
    return next((job for job in lightdet.list_jobs() if job.job.startswith(name)), None)


def after_epoch(name, epoch):
    job = wait_for(lambda: (job := newest(name)) and (job.epoch > epoch or job.status == "failed") and job)
    assert job.status == "running", job.error
    return job


def one_whole_run(name, result):
    with connected() as mlflow:
        (only,) = mlflow.search_runs([mlflow.get_experiment_by_name(name).experiment_id])
        steps = sorted(point.step for point in mlflow.get_metric_history(only.info.run_id, "loss"))
    assert (only.info.run_id, only.info.status, steps) == (result["run_id"], "FINISHED", list(range(1, EPOCHS + 1)))
    assert [version.model for version in lightdet.list_models() if version.model.startswith(name)] == [f"{name}/1"]


def test_submit_tune_and_promote_from_an_empty_home_reach_a_device(stack, shapes, tmp_path):
    assert {each["part"]: each["ok"] for each in answer("doctor")}.items() >= dict.fromkeys(
        ("store", "mlflow", "ray"), True
    ).items()
    data = shutil.copytree(shapes, tmp_path / "shapes")
    trained, messages = finished(submitted(data, "team", "--epochs", 8, "--size", 96, "--workers", 2))
    assert ("Uploaded 80 files" in messages, trained["metrics"]["ap50"] > 0.1) == (True, True)
    assert [len(list(stack.home(node).glob("cache/pixels-1/*/*.pack"))) for node in ("head", "node")] == [1, 1]

    picture("changed").resize((96, 96)).save(next(data.glob("images/train/*")))
    flags = "--data", data, "--name", "searched", "--trials", 3, "--epochs", 3, "--size", 96, "--json"
    tuned, messages = finished(start("tune", *flags))
    assert ("Uploaded 1 file " in messages, len(tuned["trials"]), tuned["concurrent_trials"]) == (True, 3, 2)

    shutil.rmtree(data)
    fleet({"kind": "onnx-cpu", "resource": "bench", "precision": "fp32"})
    promoted = answer("promote", "team/1", "--fleet", "lab")
    assert whole_release(stack.client["LIGHTDET_STORE"]).artifacts[0].p95_ms > 0
    camera = Camera(tmp_path, "camera")
    assert camera.sync()["release"] == promoted["release"]
    assert edge("predict", "--dir", camera.folder, next(shapes.glob("images/val/*")), "--score", 0.01)[0]["detections"]
    fleet({"kind": "onnx-cpu", "resource": "absent"}, name="absent")
    assert "has the resource 'absent'" in run("promote", "team/1", "--fleet", "absent", status=2).stderr
    fleet(name="strict", policy={"min_ap": 1})
    assert "AP is" in run("promote", "team/1", "--fleet", "strict", "--data", shapes, status=3).stderr

    assert "Started training worker group of size 2" in answer("jobs", "logs", trained["job"])["log"]
    store = open_store("s3://lightdet")
    with connected() as mlflow:
        runs = [
            each.to_dictionary()
            for name in ("team", "searched")
            for each in mlflow.search_runs([mlflow.get_experiment_by_name(name).experiment_id])
        ]
    everything = b"".join([*map(store.get, store.listing("")), stack.ray_api("/api/jobs/"), str(runs).encode()])
    assert [secret for secret in stack.secrets if secret.encode() in everything] == []

    assert answer("prune", "--older-than", "0")["uploads"] > 0
    assert not store.listing("store/uploads/")
    fleet(name="later")
    assert answer("promote", tuned["model"], "--fleet", "later")["artifacts"][0]["ap"] is not None


def test_after_a_killed_worker_and_driver_and_an_outage_the_weights_are_those_of_a_job_left_alone(
    stack, shapes, tmp_path, monkeypatch
):
    finished(submitted(shapes, "calm", *LONG))
    client = submitted(data := shutil.copytree(shapes, tmp_path / "shapes"), "rough", *LONG)
    after_epoch("rough", 2)
    running(stack.home("node"), "ray::RayTrainWorker")[0].kill()
    job = after_epoch("rough", newest("rough").epoch + 3)
    running(stack.home("head"), "lightdet.jobs.driver")[0].kill()
    _, messages = finished(client, status=1)
    assert ("Restarting from epoch" in messages, "Its driver died" in messages) == (True, True)
    assert (stopped := newest("rough")).status == "interrupted"

    shutil.rmtree(data)
    monkeypatch.setenv("LIGHTDET_HOME", str(tmp_path / "another machine"))
    client = start("jobs", "resume", job.job, "--json")
    assert after_epoch("rough", stopped.epoch + 1).epoch < EPOCHS
    stack.kill("mlflow")
    stack.kill("seaweedfs")
    time.sleep(15)
    stack.start_seaweedfs()
    stack.start_mlflow()
    one_whole_run("rough", finished(client)[0])
    calm, rough = (lightdet.show_model(name).files["weights.safetensors"] for name in ("calm", "rough"))
    assert rough == calm


def test_an_elastic_job_goes_on_without_a_dead_node_and_grows_back(stack, shapes):
    client = submitted(shapes, "elastic", *LONG, "--set", "min_workers=1")
    job = after_epoch("elastic", 2)
    assert running(stack.home("node"), "ray::RayTrainWorker")
    stack.kill("node")
    try:
        after_epoch("elastic", newest("elastic").epoch + 2)
        (survivor,) = running(stack.home("head"), "ray::RayTrainWorker")
        survivor.suspend()  # Or it could end before the node is back.
    finally:
        stack.start_second_node()
    wait_for(lambda: open_store().exists(f"jobs/{job.job}/{PAUSE}"))
    survivor.resume()
    result, messages = finished(client)
    assert re.findall(r"room for (\d)", messages) == ["2", "1", "2"]
    one_whole_run("elastic", result)


def test_a_detached_job_queues_behind_another_and_both_are_cancelled(stack, shapes):
    flags = "--data", shapes, "--size", 64, "--epochs", 5000, "--workers", 2, *as_flags(TINY), "--detach"
    first = answer("submit", "--name", "first", *flags)["job"]
    after_epoch("first", 0)
    second = answer("submit", "--name", "second", *flags)["job"]
    wait_for(lambda: "resources" in str(JobFolder(open_store(), second).progress()))
    assert answer("jobs", "status", second)["status"] == "queued"
    assert "still running" in run("jobs", "resume", first, status=2).stderr
    assert [answer("jobs", "cancel", job)["status"] for job in (second, first)] == ["cancelled"] * 2
    wait_for(lambda: not running(stack.home("node"), "ray::RayTrainWorker"), 60)


def test_what_can_never_work_is_named_early(stack, shapes, monkeypatch):
    def refusal(*flags, status):
        return run("submit", "--data", shapes, "--name", "never", *as_flags(TINY), *flags, status=status).stderr

    assert "can never hold more than 2" in refusal("--workers", 3, status=2)
    assert "no node with a GPU" in refusal("--set", "train.device=gpu", status=2)
    wrong = start("submit", "--data", shapes, "--name", "never", "--json", RAY_AUTH_TOKEN="0" * 64)
    assert "RAY_AUTH_TOKEN" in finished(wrong, status=1)[0]["error"]
    with monkeypatch.context() as patch:
        patch.setattr(remote, "__version__", "0.0.1")
        assert "the client has 0.0.1" in refusal(status=1)
    stack.start_node("stranger", AWS_SECRET_ACCESS_KEY="wrong")
    assert "cannot read the job" in refusal(status=1)
    stack.kill("stranger")
    assert {job.status for job in lightdet.list_jobs() if job.job.startswith("never")} == {"failed"}
