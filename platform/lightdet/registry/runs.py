"""A job's MLflow run."""

import hashlib
import importlib.metadata
import platform
import re
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import lightdet_edge
from lightdet.data.dataset import Dataset
from lightdet.evaluation.metrics import Metrics
from lightdet.registry.connection import artifact_root, connected
from lightdet.spec.base import flat_settings
from lightdet.spec.documents import yaml_text
from lightdet.spec.job import JobSpec
from lightdet.training.reporting import EpochRecord

PARENT = "mlflow.parentRunId"
_PACKAGES = ("torch", "timm", "albumentations", "numpy", "ray", "mlflow", "onnx", "onnxruntime", "pillow")


def _experiment(client: Any, name: str) -> str:
    from mlflow.exceptions import MlflowException

    if (experiment := client.get_experiment_by_name(name)) is None:
        try:
            return client.create_experiment(name, artifact_root())
        except MlflowException:
            if (experiment := client.get_experiment_by_name(name)) is None:  # Unless another job has just made it.
                raise
    if experiment.lifecycle_stage == "deleted":
        client.restore_experiment(experiment.experiment_id)
    return experiment.experiment_id


def experiment_identity(name: str) -> str:
    """By this a cluster can tell that its MLflow is the client's, whatever address each knows it by."""
    with connected() as client:
        return f"{(found := client.get_experiment(_experiment(client, name))).experiment_id}-{found.creation_time}"


def open_run(job: str, spec: JobSpec, dataset: Dataset, parent: str | None = None) -> str:
    """The id of the job's one run, in the experiment named after the model. It is made if there is none yet."""
    from mlflow.entities import Param

    tags = {
        "lightdet.job": job,
        "lightdet.version": lightdet_edge.__version__,
        "lightdet.code_sha256": _code_hash(),
        "dataset.hash": dataset.content_hash,
        "dataset.format": dataset.about.format,
        "dataset.made_val": str(dataset.about.made_val).lower(),
        "version.python": platform.python_version(),
    } | {f"version.{package}": importlib.metadata.version(package) for package in _PACKAGES}
    settings = spec.model_dump(mode="json")
    with connected() as client:
        experiment = _experiment(client, spec.name)
        if earlier := client.search_runs([experiment], f"tags.`lightdet.job` = '{job}'"):
            run_id: str = earlier[0].info.run_id
            client.update_run(run_id, "RUNNING")
        else:
            run_id = client.create_run(
                experiment, tags=tags | ({PARENT: parent} if parent else {}), run_name=job
            ).info.run_id
        if not (earlier and earlier[0].data.params):
            client.log_text(run_id, yaml_text(settings), "job.yaml")
            client.log_batch(run_id, params=[Param(key, str(value)[:6000]) for key, value in flat_settings(settings)])
    return run_id


def last_logged_epoch(run_id: str) -> int:
    with connected() as client:
        return max((point.step for point in client.get_metric_history(run_id, "lr")), default=0)


def log_epochs(run_id: str, records: Sequence[EpochRecord]) -> None:
    points = []
    for record in records:
        values = {"loss": sum(record.losses.values())} | {f"loss/{name}": v for name, v in record.losses.items()}
        values |= record.model_dump(include={"lr", "images_per_second", "unmatched", "seconds"})
        values |= _metric_values(record.metrics) if record.metrics else {}
        points += [(key, value, record.epoch) for key, value in values.items()]
    _log(run_id, points)


def log_best(run_id: str, metrics: Metrics, epoch: int) -> None:
    _log(run_id, [(f"best/{key}", value, epoch) for key, value in _metric_values(metrics).items()])


def log_file(run_id: str, name: str, content: bytes) -> None:
    with connected() as client, tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, name)).write_bytes(content)
        client.log_artifact(run_id, str(path))


def set_status(run_id: str, status: str) -> None:
    """`status` is MLflow's: FINISHED, FAILED or KILLED."""
    with connected() as client:
        client.set_terminated(run_id, status)


def _log(run_id: str, points: Sequence[tuple[str, float, int]]) -> None:
    from mlflow.entities import Metric

    now = int(time.time() * 1000)
    with connected() as client:
        client.log_batch(run_id, metrics=[Metric(key, value, now, step) for key, value, step in points])


def _metric_values(metrics: Metrics) -> dict[str, float]:
    values = metrics.model_dump(exclude={"per_class", "images"}, exclude_none=True)
    for position, (name, ap) in enumerate(metrics.per_class.items()):
        # MLflow takes few characters in a key, and reads dots and slashes as a path.
        key = "class_ap/" + re.sub(r"[^\w -]", "_", name)[:200]
        if ap is not None:
            values[f"{key}_{position}" if key in values else key] = ap
    return values


def _code_hash() -> str:
    """Tells two builds apart even when their version numbers agree."""
    digest = hashlib.sha256()
    for package in (Path(__file__).parents[1], Path(lightdet_edge.__file__).parent):
        for source in sorted(package.rglob("*.py")):
            digest.update(source.read_bytes())
    return digest.hexdigest()
