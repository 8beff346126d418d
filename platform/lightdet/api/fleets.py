"""Fleets and promotion."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import BaseModel

from lightdet.api.arguments import Data, Settings, dataset_to_score
from lightdet.data.dataset import Dataset
from lightdet.fleet import fleets, releases
from lightdet.fleet.gate import Verdict
from lightdet.spec.base import merged
from lightdet.spec.documents import FilePath
from lightdet.spec.fleet import FleetSpec, fleet_spec
from lightdet.store import Store, open_store
from lightdet.training.reporting import Monitor
from lightdet_edge.errors import InputError
from lightdet_edge.extras import require
from lightdet_edge.release import Artifact
from lightdet_edge.runtimes import RUNTIMES

if TYPE_CHECKING:
    from lightdet.jobs.promotion.flow import Request


class FleetSummary(BaseModel):
    fleet: str
    targets: list[str]
    release: str | None
    model: str | None
    settings: FleetSpec


class PublishedArtifact(Artifact):
    uri: str


class Promoted(BaseModel):
    release: str
    fleet: str
    model: str
    job: str | None
    """None if this was the fleet's release already."""
    manifest: str
    artifacts: list[PublishedArtifact]
    gate: list[Verdict]
    override: str | None


class Kit(BaseModel):
    kit: Path
    model: str
    targets: list[str]


def create_fleet(
    name: str, *, targets: Sequence[str] = (), file: FilePath | None = None, settings: Settings = None
) -> FleetSummary:
    """Targets are `onnx-cpu` (the default), `openvino-cpu`, `tensorrt-rtx` and `tensorrt`."""
    spec, store = fleet_spec(name, targets, file, settings), open_store()
    fleets.create_fleet(spec, store)
    return _summary(spec, store)


def update_fleet(
    name: str, *, targets: Sequence[str] = (), file: FilePath | None = None, settings: Settings = None
) -> FleetSummary:
    """Change a fleet for its next promotion. A `file` replaces all of its settings; the rest change only their own."""
    store = open_store()
    kept = {} if file else fleets.read_fleet(name, store).model_dump(mode="json")
    fleets.update_fleet(spec := fleet_spec(name, targets, file, merged(kept, settings or {})), store)
    return _summary(spec, store)


def list_fleets() -> list[FleetSummary]:
    store = open_store()
    return [_summary(spec, store) for spec in fleets.list_fleets(store)]


def promote(
    model: str,
    *,
    fleet: str,
    data: Data | None = None,
    artifacts: Sequence[FilePath] = (),
    override: str | None = None,
    settings: Settings = None,
    monitor: Monitor | None = None,
) -> Promoted:
    """Build, measure and judge a model for each of a fleet's targets, and publish it if all pass.

    Args:
        data: the dataset to score on; by default the fleet's own, or else the model's validation snapshot.
        artifacts: files that `lightdet-edge build` made on bench devices.
        override: a reason to publish even if the gate refuses. It is recorded.

    Raises:
        GateRefusal: with every check in its `verdicts`.
    """
    from lightdet.jobs.promotion.flow import promote_version

    if override is not None and not override.strip():
        raise InputError("--override needs a reason, which is recorded with the release.")
    store, monitor = open_store(), monitor or Monitor()
    request = _request(model, fleets.read_fleet(fleet, store), data, settings, monitor, artifacts, override)
    entry, job = promote_version(request, store, monitor)
    return Promoted(
        **entry.model_dump(include={"release", "fleet", "model", "gate", "override"}),
        job=job,
        manifest=store.uri(releases.manifest_key(fleet, entry.release)),
        artifacts=[
            PublishedArtifact(**dict(each), uri=store.uri(each.key))
            for each in releases.read_release(entry, store).artifacts
        ],
    )


def write_kit(
    model: str,
    out: FilePath,
    *,
    fleet: str,
    data: Data | None = None,
    settings: Settings = None,
    monitor: Monitor | None = None,
) -> Kit:
    """Save what `lightdet-edge build` needs on a bench device: prepared graphs, and the gate's images."""
    from lightdet.jobs.promotion.flow import Promoter

    if (path := Path(out)).suffix.lower() != ".zip":
        raise InputError(f"{out}: give a file name that ends in .zip.")
    store, monitor = open_store(), monitor or Monitor()
    request = _request(model, fleets.read_fleet(fleet, store), data, settings, monitor)
    return Kit(kit=path, model=request.version.model, targets=Promoter(request, store, monitor).write_kit(path))


def _request(
    model: str,
    fleet: FleetSpec,
    data: Data | None,
    settings: Settings,
    monitor: Monitor,
    artifacts: Sequence[FilePath] = (),
    override: str | None = None,
) -> "Request":
    from lightdet.jobs.promotion.flow import Request
    from lightdet.jobs.promotion.hardware import is_built_here
    from lightdet.registry.versions import find_version

    for target in fleet.targets:
        if is_built_here(target) or not RUNTIMES[target.runtime].needs_engine:
            require(RUNTIMES[target.runtime].package)
    if absent := [file for file in artifacts if not Path(file).is_file()]:
        raise InputError(f"{absent[0]}: no such file.")
    version, images = find_version(model), None
    if not data and fleet.data:
        data, settings = fleet.data.sources, {"data": fleet.data.model_dump(), **(settings or {})}
    if data:
        dataset, split = dataset_to_score(data, None, settings, monitor)
        images = Dataset(dataset.about, {"val": dataset.split(split)})
    elif settings:
        raise InputError("These settings are for --data. `fleet update` changes a fleet's own.")
    return Request(version, fleet, images, list(map(Path, artifacts)), override)


def _summary(spec: FleetSpec, store: Store) -> FleetSummary:
    current = releases.latest(spec.name, store)
    release, model = (current.release, current.model) if current else (None, None)
    return FleetSummary(
        fleet=spec.name, targets=[t.name for t in spec.targets], release=release, model=model, settings=spec
    )
