"""A finished job's files become a model version."""

import importlib.metadata
import os
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

import lightdet_edge
from lightdet.registry.connection import connected, tracking_uri
from lightdet.registry.versions import GRAPH, LINEAGE, WEIGHTS, Lineage, cached_file, list_versions, version_tags
from lightdet.spec.settings import shared_tracking_uri
from lightdet_edge.files import write_atomically

_RUNTIME_PACKAGES = ("mlflow", "numpy", "onnxruntime", "opencv-python-headless", "pandas", "pillow", "pydantic")


def register(name: str, run_id: str, lineage: Lineage, graph: bytes, weights: bytes) -> str:
    """Register once for each job, and return `NAME/3`. It sets MLflow's global state, so only a driver calls it."""
    import mlflow
    from mlflow.exceptions import MlflowException

    if earlier := [version for version in list_versions(name) if version.job == lineage.job]:
        return earlier[0].model
    files = {GRAPH: graph, WEIGHTS: weights, LINEAGE: lineage.to_bytes()}
    with connected() as client, tempfile.TemporaryDirectory() as folder:
        for file, content in files.items():
            Path(folder, file).write_bytes(content)
        was_shared = shared_tracking_uri()
        mlflow.set_tracking_uri(tracking_uri())
        if not was_shared:  # MLflow leaves the URI there, where it would pass for a shared server's.
            os.environ.pop("MLFLOW_TRACKING_URI", None)
        mlflow.set_experiment(experiment_id=client.get_run(run_id).info.experiment_id)
        with mlflow.start_run(run_id):
            logged = mlflow.pyfunc.log_model(
                name="model",
                python_model=str(Path(__file__).with_name("pyfunc_model.py")),
                artifacts={
                    "onnx": f"{folder}/{GRAPH}",
                    "weights": f"{folder}/{WEIGHTS}",
                    "lineage": f"{folder}/{LINEAGE}",
                },
                code_paths=[str(Path(lightdet_edge.__file__).parent)],
                signature=_signature(lineage),
                pip_requirements=[f"{package}=={importlib.metadata.version(package)}" for package in _RUNTIME_PACKAGES],
            )
        try:
            client.create_registered_model(name)
        except MlflowException as error:
            if error.error_code != "RESOURCE_ALREADY_EXISTS":
                raise
        tags = version_tags(lineage, files)
        version = client.create_model_version(name, logged.model_uri, run_id, tags, model_id=logged.model_id)
    for file in (GRAPH, LINEAGE):  # So that the next commands need not start MLflow for them.
        write_atomically(cached_file(tags[f"sha256.{file}"], file), files[file])
    return f"{name}/{version.version}"


def _signature(lineage: Lineage) -> Any:
    from mlflow.models import ModelSignature
    from mlflow.types import ColSpec, DataType, ParamSchema, ParamSpec, Schema, TensorSpec
    from mlflow.types.schema import Array

    columns = [ColSpec("long", "image"), ColSpec("string", "label")]
    columns += [ColSpec("double", name) for name in ("score", "x1", "y1", "x2", "y2")]
    if lineage.blueprint.model.polygons:
        columns.append(ColSpec(Array(Array(DataType.double)), "polygon", required=False))
    return ModelSignature(
        inputs=Schema([TensorSpec(np.dtype(np.uint8), (-1, -1, -1, 3))]),
        outputs=Schema(columns),
        params=ParamSchema([ParamSpec("score", "double", lineage.blueprint.card.score)]),
    )
