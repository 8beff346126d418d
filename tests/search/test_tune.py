"""Whole searches, on real Ray Tune and MLflow."""

from pathlib import Path

import pytest
from PIL import Image

import lightdet
from lightdet.jobs.records import JobFolder
from lightdet.jobs.search.log import read_log
from lightdet.registry.connection import connected
from lightdet.store import open_store
from support.commands import answer, as_flags, finished, processes_of, start, wait_for
from support.datasets import put
from support.networks import TINY

pytestmark = pytest.mark.slow


def tuning(data, *flags):
    return start("tune", *flags, "--data", data, "--name", "searched", "--json")


def ended_trials():
    logs = [read_log(folder) for folder in JobFolder.every(open_store())]
    return [trial for log in logs if log for trial in log.trials if trial.status != "running"]


def test_a_killed_search_resumes_without_repeating_a_trial_and_its_winner_can_be_trained_again(home, tmp_path):
    from lightdet.data.shapes import draw_dataset

    draw_dataset(data := tmp_path / "shapes", {"train": 64, "val": 16, "test": 9}, side=96)
    client = tuning(data, "--trials", 6, "--epochs", 12, "--size", 64, "--set", "train.threads=1")
    wait_for(lambda: len(ended_trials()) >= 2, 300)
    client.kill()
    client.communicate()
    wait_for(lambda: not processes_of(home), 30)
    before, (job,) = ended_trials(), answer("jobs", "list")
    assert (job["status"], job["kind"], len(before) < 6) == ("interrupted", "tune", True)

    tuned = lightdet.resume(job["job"])
    assert [tuned.trials[trial.number] for trial in before] == before
    assert [trial.status in ("completed", "stopped") for trial in tuned.trials] == [True] * 6
    assert (tuned.trials[0].params["train.lr"], tuned.trials[0].status) == (0.025, "completed")
    assert tuned.test.ap == pytest.approx(lightdet.evaluate(tuned.model, data, split="test").ap, abs=0.005)
    assert sorted(path.stem for path in tuned.plots if Image.open(path)) == ["effects", "importance", "progress"]
    with connected() as mlflow:
        runs = mlflow.search_runs([mlflow.get_experiment_by_name("searched").experiment_id])
    (parent,) = [run for run in runs if "mlflow.parentRunId" not in run.data.tags]
    assert (len(runs), parent.info.status, parent.data.metrics["test/ap"]) == (8, "FINISHED", tuned.test.ap)

    again = lightdet.submit(tuned.job_file, settings={"train.threads": 1})
    assert len({lightdet.show_model(each.model).files["weights.safetensors"] for each in (tuned, again)}) == 1


def test_trials_that_diverge_or_are_over_a_limit_are_recorded_and_the_search_goes_on(shapes, tmp_path):
    text = "search:\n  max_size_mb: 3\n  space:\n    train.lr: [0.025, 1.0e+30]\n"
    text += "    model.backbone: [g-ghost-regnet, se-darknet53]\n"
    flags = "--epochs", 3, "--size", 64, *as_flags(TINY), "--out", tmp_path / "out"
    tuned, messages = finished(tuning(shapes, put(tmp_path / "job.yaml", text), *flags))
    assert sorted(trial["status"] for trial in tuned["trials"]) == ["completed", "failed", "rejected", "rejected"]
    assert ("non-finite" in messages, "No trial clearly beat the default" in messages) == (True, True)
    assert (tuned["winner"], tuned["frontier"], Path(tmp_path / "out/frontier.png").is_file()) == (0, [0], True)


def test_trials_of_several_workers_take_every_core_and_do_not_deadlock(shapes):
    tuned, _ = finished(tuning(shapes, "--trials", 2, "--epochs", 3, "--workers", 2, "--size", 64, *as_flags(TINY)))
    assert [(trial["status"], trial["steps"]) for trial in tuned["trials"]] == [("completed", 8)] * 2
