"""A search's trials, as child runs."""

import time

from lightdet.evaluation.metrics import Metrics
from lightdet.registry.connection import connected, every
from lightdet.registry.runs import PARENT
from lightdet.training.reporting import Trial

_NUMBER = "lightdet.trial"
_STATUS = {"completed": "FINISHED", "failed": "FAILED"}


def logged_trials(parent: str) -> set[int]:
    with connected() as client:
        experiments = [client.get_run(parent).info.experiment_id]
        children = every(client.search_runs, experiment_ids=experiments, filter_string=f"tags.`{PARENT}` = '{parent}'")
    return {int(run.data.tags[_NUMBER]) for run in children if _NUMBER in run.data.tags}


def log_trial(parent: str, trial: Trial) -> None:
    from mlflow.entities import Metric, Param

    now = int(time.time() * 1000)
    tags = {PARENT: parent, _NUMBER: str(trial.number), "lightdet.status": trial.status}
    tags |= {"lightdet.error": trial.error[:5000]} if trial.error else {}
    figures = trial.model_dump(include={"ap", "steps", "seconds", "latency_ms", "size_mb"}, exclude_none=True)
    metrics = [Metric(name, value, now, 0) for name, value in figures.items()]
    metrics += [Metric("score", score, now, rung) for rung, score in enumerate(trial.scores, 1)]
    with connected() as client:
        experiment = client.get_run(parent).info.experiment_id
        run_id = client.create_run(experiment, tags=tags, run_name=f"trial-{trial.number}").info.run_id
        client.log_batch(run_id, metrics, [Param(key, str(value)[:6000]) for key, value in trial.params.items()])
        client.set_terminated(run_id, _STATUS.get(trial.status, "KILLED"))


def log_winner(parent: str, model: str, test: Metrics | None) -> None:
    with connected() as client:
        client.set_tag(parent, "lightdet.model", model)
        for name in ("ap", "ap50") if test else ():
            client.log_metric(parent, f"test/{name}", getattr(test, name))
