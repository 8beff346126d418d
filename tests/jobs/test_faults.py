"""Outages, dead owners, pruning and placement, without Ray."""

import os
import shutil
import subprocess
import sys
import threading
import time

import pytest

import lightdet
from lightdet.jobs import records
from lightdet.jobs.cluster import Cluster, Nodes
from lightdet.jobs.environment import cluster_environment, redacted
from lightdet.registry.connection import connected
from lightdet.store import Unreachable, patient
from lightdet.training.learner import Learner
from lightdet.training.outbox import Outbox
from support.commands import answer, run, wait_for
from support.networks import TINY, new_job, spec_of, train
from support.releases import fleet

QUICK = TINY | {"size": 64, "epochs": 4, "train.batch_size": 16}


def test_training_goes_on_through_an_outage_of_the_store_and_loses_no_metrics(shapes, monkeypatch):
    folder = new_job(shapes, QUICK)

    def put(key, content, put=folder.store.put):
        if 2 <= len(steps) < 16:
            refused.append(key)
            raise Unreachable("The store is down until the last step.")
        put(key, content)

    steps, refused, update = [], [], Learner.update
    monkeypatch.setattr(Learner, "update", lambda *arguments: steps.append(update(*arguments)))
    folder.store.put = put
    patient(folder.store)
    assert [record.epoch for record in train(folder).epochs_after(0)] == [1, 2, 3, 4]
    assert (folder.saved_epoch(), bool(refused)) == (4, True)


def test_the_outbox_keeps_order_drops_what_is_outdated_and_raises():
    outbox, gate, written = Outbox(), threading.Event(), []
    outbox.post("first", gate.wait)
    for slot, name in (("checkpoint", "c1"), ("epoch 2", "e2"), ("checkpoint", "c2")):
        outbox.post(slot, lambda name=name: written.append(name))
    outbox.post("bad", lambda: 1 / 0)
    outbox.post("never", lambda: written.append("never"))
    gate.set()
    with pytest.raises(ZeroDivisionError):
        outbox.flush()
    assert written == ["e2", "c2"]


def test_a_job_on_another_machine_is_interrupted_once_its_heartbeat_stops(shapes):
    folder = new_job(shapes, QUICK)
    folder.update(owner=folder.record().owner.model_copy(update={"host": "elsewhere"}))
    assert answer("jobs", "list")[0]["status"] == "running"
    old = time.time() - records.SILENT_SECONDS - 1
    os.utime(folder.store.uri(folder.key("signals/heartbeat")), (old, old))
    assert answer("jobs", "list")[0]["status"] == "interrupted"
    assert answer("jobs", "cancel", folder.job)["status"] == "cancelled"


def test_prune_spares_live_jobs_recent_ones_and_all_that_a_model_needs(trained, shapes, tmp_path, monkeypatch):
    monkeypatch.setenv("LIGHTDET_STORE", str(shutil.copytree(trained.home / "store", tmp_path / "store")))
    live = train(new_job(shapes, QUICK | {"epochs": 1}))
    assert answer("prune", "--dry-run")["checkpoints"] == answer("prune")["checkpoints"] > 0
    assert answer("prune", "--older-than", 0)["kept_caches"]
    live.update(status="failed")
    assert (answer("prune")["checkpoints"], bool(live.checkpoints.tensors(live.checkpoints.state()))) == (0, True)
    assert answer("prune", "--older-than", 0)["checkpoints"] > 0
    assert not list(trained.home.glob("cache/*/*"))
    assert (live.checkpoints.state(), lightdet.job_status(trained.job).epoch) == (None, 14)
    fleet(name="pruned")
    assert answer("promote", "shapes/1", "--fleet", "pruned")["artifacts"][0]["ap"] > 0


def test_no_credential_goes_to_a_cluster_or_a_log(monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "https://user:hunter2hunter2@mlflow.test")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "hunter2hunter2")
    assert "hunter2" not in str(cluster_environment()) + redacted("key hunter2hunter2 at https://me:hunter2@host/")


def test_a_cluster_needs_shared_services(shapes, monkeypatch):
    monkeypatch.setenv("RAY_ADDRESS", "http://127.0.0.1:9")
    assert "Set LIGHTDET_STORE too" in run("submit", "--data", shapes, "--name", "a", status=2).stderr
    monkeypatch.setenv("LIGHTDET_STORE", "s3://absent")
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")
    monkeypatch.setattr("lightdet.jobs.doctor.examine_runtimes", list)
    assert [each["part"] for each in answer("doctor", status=1) if each["ok"] is False] == ["store", "ray"]


@pytest.mark.parametrize(
    ("settings", "placed"),
    [
        ({}, ("gpu", 4, 8)),
        ({"workers": 8}, ("gpu", 8, 8)),
        ({"workers": 12, "min_workers": 4}, ("gpu", 12, 8)),
        ({"train.device": "cpu"}, ("cpu", 16, 4)),
        ({"workers": 9}, "never hold more than 8"),
        ({"train.threads": 100, "workers": 1}, "never hold more than 0"),
    ],
)
def test_a_job_takes_one_node_unless_it_asks_for_more(settings, placed):
    cluster = Cluster([Nodes(cpus=64), *[Nodes(cpus=32, gpus=4)] * 2], shared=True)
    if isinstance(placed, str):
        with pytest.raises(lightdet.InputError, match=placed):
            cluster.place(spec_of(settings), 50_000)
    else:
        spec = cluster.place(spec_of(settings), 50_000)
        assert (spec.train.device, spec.workers, spec.train.threads) == placed


def test_a_kill_while_the_registry_is_first_made_leaves_one_that_opens(home):
    code = "from lightdet.registry.connection import connected\nwith connected(): pass"
    with subprocess.Popen([sys.executable, "-c", code]) as first:
        wait_for(lambda: any(path.stat().st_size > 200_000 for path in home.glob("mlflow/*.db")))
        first.kill()
    with connected() as client:
        assert client.create_experiment("works")
    assert [path.name for path in home.glob("mlflow/*.db*")] == ["mlflow.db"]
