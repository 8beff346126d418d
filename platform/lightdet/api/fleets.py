"""Fleets and promotion."""

from collections.abc import Sequence

from pydantic import BaseModel

from lightdet.api.arguments import Data, Settings, dataset_to_score
from lightdet.data.dataset import Dataset
from lightdet.fleet import fleets
from lightdet.fleet.targets import TARGETS
from lightdet.jobs.promotion import promote_version
from lightdet.registry.versions import find_version
from lightdet.spec.documents import FilePath
from lightdet.spec.fleet import FleetSpec, fleet_spec
from lightdet.store import Store, open_store
from lightdet.training.reporting import Monitor
from lightdet_edge.extras import require
from lightdet_edge.release import Artifact


class FleetSummary(BaseModel):
    fleet: str
    targets: list[str]
    release: str | None
    model: str | None


class PublishedArtifact(Artifact):
    uri: str


class Promoted(BaseModel):
    release: str
    fleet: str
    model: str
    manifest: str
    artifacts: list[PublishedArtifact]


def create_fleet(name: str, *, targets: Sequence[str] = (), file: FilePath | None = None) -> FleetSummary:
    """Targets are `onnx-cpu` (the default), `openvino-cpu`, `tensorrt-rtx` and `tensorrt`."""
    spec, store = fleet_spec(name, targets, file), open_store()
    fleets.create_fleet(spec, store)
    return _summary(spec, store)


def list_fleets() -> list[FleetSummary]:
    store = open_store()
    return [_summary(spec, store) for spec in fleets.list_fleets(store)]


def promote(
    model: str, *, fleet: str, data: Data | None = None, settings: Settings = None, monitor: Monitor | None = None
) -> Promoted:
    """Build a registered model for each of a fleet's targets, and make that the fleet's release.

    Args:
        data: the dataset to score the artifacts on; by default the model's own validation snapshot.
    """
    store, monitor = open_store(), monitor or Monitor()
    spec = fleets.read_fleet(fleet, store)
    for target in spec.targets:
        require(TARGETS[target].package)
    version, images = find_version(model), None
    if data:
        dataset, split = dataset_to_score(data, None, settings, monitor)
        images = Dataset(dataset.about, {"val": dataset.split(split)})
    release = promote_version(version, spec, store, images, monitor)
    return Promoted(
        **release.model_dump(include={"release", "fleet", "model"}),
        manifest=store.uri(fleets.manifest_key(fleet, release.release)),
        artifacts=[PublishedArtifact(**dict(each), uri=store.uri(each.key)) for each in release.artifacts],
    )


def _summary(spec: FleetSpec, store: Store) -> FleetSummary:
    current = fleets.current_release(spec.name, store)
    release, model = (current.release, current.model) if current else (None, None)
    return FleetSummary(fleet=spec.name, targets=list(spec.targets), release=release, model=model)
