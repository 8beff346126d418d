"""A job's MLflow run."""

import hashlib
import importlib.metadata
import platform
import re
import time
from collections.abc import Sequence
from pathlib import Path

import lightdet_edge
from lightdet.data.dataset import Dataset
from lightdet.evaluation.metrics import Metrics
from lightdet.registry.connection import artifact_root, connected
from lightdet.spec.base import flat_settings
from lightdet.spec.documents import yaml_text
from lightdet.spec.job import JobSpec
from lightdet.training.reporting import EpochRecord

_PACKAGES = ("torch", "timm", "albumentations", "numpy", "ray", "mlflow", "onnx", "onnxruntime", "pillow")


def start_run(job: str, spec: JobSpec, dataset: Dataset) -> str:
    """Open a run in the experiment named after the model, and return its id."""
    from mlflow.entities import Param
    from mlflow.exceptions import MlflowException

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
        try:
            experiment_id = client.create_experiment(spec.name, artifact_root())
        except MlflowException:
            if (experiment := client.get_experiment_by_name(spec.name)) is None:
                raise
            if experiment.lifecycle_stage == "deleted":
                client.restore_experiment(experiment.experiment_id)
            experiment_id = experiment.experiment_id
        run_id: str = client.create_run(experiment_id, tags=tags, run_name=job).info.run_id
        client.log_batch(run_id, params=[Param(key, str(value)[:6000]) for key, value in flat_settings(settings)])
        client.log_text(run_id, yaml_text(settings), "job.yaml")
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


def set_status(run_id: str, status: str) -> None:
    """`status` is MLflow's: RUNNING, FINISHED, FAILED or KILLED."""
    with connected() as client:
        if status == "RUNNING":
            client.update_run(run_id, status)
        else:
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
