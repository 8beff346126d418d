"""Registered models: finding them and fetching their files."""

import hashlib
import re
import tempfile
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from lightdet.registry.connection import connected, embedded_stamp, every, is_untouched, shown_uri
from lightdet.spec.base import checked_name
from lightdet.spec.model import Blueprint
from lightdet.spec.settings import cache_folder
from lightdet.store import Store, blob_key, open_store
from lightdet.training.reporting import Outcome
from lightdet_edge import __version__
from lightdet_edge.errors import InputError, LightdetError, suggestion
from lightdet_edge.files import write_atomically
from lightdet_edge.stored import Stored

GRAPH, WEIGHTS, LINEAGE = "model.onnx", "weights.safetensors", "lineage.json"
REPORT = "report.html"


class Lineage(Stored):
    """Where a model came from. Stored beside its ONNX file and weights."""

    job: str
    spec: dict[str, Any]
    blueprint: Blueprint
    outcome: Outcome
    dataset_hash: str
    made_val: bool
    snapshot: str
    """The hash of its validation split and calibration sample."""
    trained_on: str
    """The hash of the list of its training images, with those of the models that it was fine-tuned from."""
    store: str
    """The store that both were put in."""


class ModelVersion(BaseModel):
    model: str
    aliases: list[str]
    created: datetime
    preset: str
    ap: float
    ap50: float
    job: str
    run_id: str
    fleets: list[str]
    """The aliases of the fleets that it has been promoted to."""
    files: dict[str, str]
    """Name → SHA-256."""

    @property
    def uri(self) -> str:
        """For `mlflow.pyfunc.load_model`."""
        return f"models:/{self.model}"


def version_tags(lineage: Lineage, files: dict[str, bytes]) -> dict[str, str]:
    metrics = lineage.outcome.metrics
    tags = {"preset": lineage.blueprint.preset, "ap": str(metrics.ap), "ap50": str(metrics.ap50), "job": lineage.job}
    return tags | {f"sha256.{name}": hashlib.sha256(content).hexdigest() for name, content in files.items()}


def _described(version: Any, aliases: dict[str, Any]) -> ModelVersion:
    return ModelVersion(
        model=f"{version.name}/{version.version}",
        aliases=sorted(alias for alias, number in aliases.items() if str(number) == str(version.version)),
        created=datetime.fromtimestamp(version.creation_timestamp // 1000, UTC),
        run_id=version.run_id,
        fleets=sorted(key.removeprefix("release.") for key in version.tags if key.startswith("release.")),
        files={key.removeprefix("sha256."): value for key, value in version.tags.items() if key.startswith("sha256.")},
        **{key: version.tags[key] for key in ("preset", "ap", "ap50", "job")},
    )


class _Listing(Stored):
    stamp: str
    versions: list[ModelVersion]


def list_versions(name: str | None = None) -> list[ModelVersion]:
    """Every version that lightdet registered, newest first. `name` must have passed `checked_name`."""
    if is_untouched():
        return []
    if not (stamp := embedded_stamp()):
        return _search_versions(name)
    # Importing MLflow takes two seconds, so its answer is kept until the registry changes.
    listing, path = None, cache_folder("registry") / f"versions-{__version__}.json"
    with suppress(FileNotFoundError, InputError):
        listing = _Listing.parse(path.read_bytes(), path)
    if not listing or listing.stamp != stamp:
        listing = _Listing(stamp=stamp, versions=_search_versions(None))
        write_atomically(path, listing.to_bytes(), durable=False)
    return [version for version in listing.versions if name in (None, version.model.partition("/")[0])]


def _search_versions(name: str | None) -> list[ModelVersion]:
    query = {"filter_string": f"name = '{name}'" if name else None}
    with connected() as client:
        aliases = {model.name: model.aliases for model in every(client.search_registered_models, **query)}
        versions = [v for v in every(client.search_model_versions, **query) if f"sha256.{LINEAGE}" in v.tags]
    versions.sort(key=lambda version: version.creation_timestamp, reverse=True)
    return [_described(version, aliases.get(version.name, {})) for version in versions]


def find_version(reference: str) -> ModelVersion:
    """Resolve `NAME/3`, `NAME@alias`, or `NAME` for the latest."""
    name, mark, choice = re.split(r"([/@]|$)", reference, maxsplit=1)
    try:
        versions = list_versions(checked_name(name))
    except ValueError:
        raise InputError(f"'{reference}' is no registered model. Write NAME, NAME/3 or NAME@alias.") from None
    if not versions:
        names = {version.model.partition("/")[0] for version in list_versions()}
        raise InputError(f"No model is named '{name}' in {shown_uri()}. {suggestion(name, names)}")
    for version in sorted(versions, key=lambda each: -int(each.model.partition("/")[2])):
        if not mark or version.model == reference or (mark == "@" and choice in version.aliases):
            return version
    known = [f"{name}@{alias}" for version in versions for alias in version.aliases] + [v.model for v in versions]
    raise InputError(f"There is no {reference}. There are: {', '.join(known[:20])}.")


def cached_file(sha256: str, file: str) -> Path:
    return cache_folder("models") / f"{sha256}{Path(file).suffix}"


def fetch(version: ModelVersion, file: str) -> Path:
    """A local copy of `GRAPH`, `WEIGHTS` or `LINEAGE`, downloaded once."""
    if not (path := cached_file(version.files[file], file)).exists():
        from mlflow.artifacts import download_artifacts

        with connected() as client, tempfile.TemporaryDirectory() as folder:
            root = client.get_model_version_download_uri(*version.model.split("/"))
            source = f"{root}/artifacts/{file}"
            content = Path(download_artifacts(source, dst_path=folder, tracking_uri=client.tracking_uri)).read_bytes()
        if hashlib.sha256(content).hexdigest() != version.files[file]:
            raise LightdetError(f"{source} is damaged: its hash is not the one that was registered.")
        write_atomically(path, content)
    return path


def fetch_report(version: ModelVersion) -> bytes:
    with connected() as client, tempfile.TemporaryDirectory() as folder:
        if REPORT not in [file.path for file in client.list_artifacts(version.run_id)]:
            raise InputError(f"The run of {version.model} has no {REPORT}. Training it again makes one.")
        return Path(client.download_artifacts(version.run_id, REPORT, folder)).read_bytes()


def snapshot_store(lineage: Lineage, store: Store) -> Store:
    """A model trained before its team moved to S3 has its snapshot in the earlier store."""
    return (
        store
        if all(store.exists(blob_key(d)) for d in (lineage.snapshot, lineage.trained_on))
        else open_store(lineage.store)
    )


def read_lineage(version: ModelVersion) -> Lineage:
    return Lineage.parse(fetch(version, LINEAGE).read_bytes(), f"The lineage of {version.model}")
