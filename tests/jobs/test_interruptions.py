"""However a job stops, it leaves no process, says so, and can go on."""

import json
import shutil
import signal
import subprocess
from contextlib import suppress

import psutil
import pytest

from lightdet.registry.connection import connected
from support.commands import answer, as_flags, finished, processes_of, run, running, start, wait_for
from support.datasets import put
from support.networks import TINY

EPOCHS = 16


def submitted(data, home, *flags):
    return start(
        "submit",
        "--data",
        data,
        "--name",
        "stopped",
        "--size",
        64,
        *as_flags(TINY | {"train.threads": 1}),
        *flags,
        LIGHTDET_HOME=home,
    )


def saved_epoch():
    return sum(job["epoch"] for job in answer("jobs", "list"))


def test_ctrl_c_then_resume(shapes, home, tmp_path):
    data = shutil.copytree(shapes, tmp_path / "shapes")
    client = submitted(data, home, "--epochs", EPOCHS)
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


@pytest.mark.slow
def test_two_detached_jobs_at_once_register_under_one_name_and_a_third_is_cancelled(shapes, home):
    def ended():
        return [job["status"] for job in answer("jobs", "list") if job["status"] != "running"]

    flags = "--detach", "--json"
    clients = [submitted(shapes, home, "--epochs", epochs, *flags) for epochs in (2, 2)]
    assert [finished(client)[0]["status"] for client in clients] == ["running"] * 2
    assert wait_for(lambda: len(ended()) == 2 and ended(), 300) == ["succeeded"] * 2
    assert sorted(version["model"] for version in answer("models", "list")) == ["stopped/1", "stopped/2"]
    job = finished(submitted(shapes, home, "--epochs", 5000, *flags))[0]["job"]
    wait_for(lambda: answer("jobs", "status", job)["epoch"])
    assert answer("jobs", "cancel", job)["status"] == "cancelled"
    assert wait_for(lambda: not processes_of(home), 30)
    assert "Started training" in run("jobs", "logs", job, "--follow").stdout


@pytest.mark.slow
def test_a_worker_that_is_killed_again_and_again_ends_with_advice_and_a_checkpoint(shapes, home):
    def kill_workers():
        for worker in running(home, "ray::RayTrainWorker"):
            with suppress(psutil.Error):
                worker.kill()
        return client.poll() is not None

    client = submitted(shapes, home, "--epochs", 5000, "--json")
    wait_for(saved_epoch)
    wait_for(kill_workers, 300)
    message = finished(client, status=1)[0]["error"]
    assert ("lack of memory" in message, f"checkpoint of epoch {saved_epoch()} is kept" in message) == (True, True)


@pytest.mark.slow
def test_a_full_disk_ends_with_a_message_and_a_checkpoint_that_resumes(shapes, home, tmp_path, monkeypatch):
    (disk := tmp_path / "disk").mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=64m", "tmpfs", disk], capture_output=True).returncode:
        pytest.skip("It needs the right to mount a small disk.")
    try:
        monkeypatch.setenv("LIGHTDET_STORE", str(disk))
        client = submitted(shapes, home, "--epochs", 20, "--json")
        wait_for(saved_epoch)
        with (disk / "filler").open("wb", buffering=0) as filler, suppress(OSError):
            while True:
                filler.write(bytes(1 << 20))
        assert "The disk is full" in finished(client, status=1)[0]["error"]
        (disk / "filler").unlink()
        (job,) = answer("jobs", "list")
        assert (job["status"], 0 < job["epoch"] < 20, answer("jobs", "resume", job["job"])["epochs"]) == (
            "failed",
            True,
            20,
        )
    finally:
        subprocess.run(["umount", "--lazy", disk], check=True)
