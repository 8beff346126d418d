"""However a job stops, it leaves no process, says so, and can go on."""

import json
import shutil
import signal

import pytest

from lightdet.registry.connection import connected
from support.commands import answer, processes_of, run, start, wait_for
from support.datasets import put
from support.networks import TINY

EPOCHS = 16


def submitted(data, home, *flags):
    settings = [word for key, value in TINY.items() for word in ("--set", f"{key}={value}")]
    return start("submit", "--data", data, "--name", "stopped", "--size", 64, *settings, *flags, LIGHTDET_HOME=home)


def saved_epoch():
    return sum(job["epoch"] for job in answer("jobs", "list"))


def test_ctrl_c_then_resume(shapes, home, tmp_path):
    data = shutil.copytree(shapes, tmp_path / "shapes")
    client = submitted(data, home, "--epochs", EPOCHS, "--set", "train.threads=1")
    wait_for(saved_epoch)
    assert len(processes_of(home)) > 4
    client.send_signal(signal.SIGINT)
    _, messages = client.communicate(timeout=60)
    (job,) = answer("jobs", "list")
    assert (client.returncode, job["status"], processes_of(home)) == (130, "cancelled", [])
    assert f"jobs resume {job['job']}" in messages
    assert "Traceback" not in messages

    label = data / "labels/val/val-0000.txt"
    original = label.read_text()
    put(label, "")
    assert "dataset has changed" in run("jobs", "resume", job["job"], status=2).stderr
    put(label, original)
    resumed = answer("jobs", "resume", job["job"])
    with connected() as mlflow:
        steps = sorted(point.step for point in mlflow.get_metric_history(resumed["run_id"], "loss"))
    assert (resumed["model"], steps) == ("stopped/1", list(range(1, EPOCHS + 1)))


@pytest.mark.slow
@pytest.mark.parametrize("moment", ["starting", "training"])
def test_a_killed_client_takes_its_job_with_it(moment, shapes, home):
    client = submitted(shapes, home, "--epochs", 1000)
    wait_for(saved_epoch if moment == "training" else lambda: len(processes_of(home)) > 2)
    client.kill()
    client.communicate(timeout=60)
    assert answer("jobs", "list")[0]["status"] == "interrupted"
    assert wait_for(lambda: not processes_of(home), 30)


@pytest.mark.slow
def test_a_workers_failure_reaches_the_user_as_its_cause(shapes, home):
    client = submitted(shapes, home, "--epochs", 5, "--workers", 2, "--set", "train.lr=1e30", "--json")
    output, messages = client.communicate(timeout=300)
    assert (client.returncode, "Traceback" in messages, processes_of(home)) == (1, False, [])
    assert "non-finite" in json.loads(output)["error"]
    assert (answer("jobs", "list")[0]["status"], answer("models", "list")) == ("failed", [])
