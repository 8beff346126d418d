"""Promotion."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import BaseModel

from lightdet.api.arguments import Data, dataset_to_score
from lightdet.data.dataset import Dataset
from lightdet.fleet import releases
from lightdet.fleet.fleets import Fleet
from lightdet.fleet.gate import Verdict
from lightdet.spec.base import Settings
from lightdet.spec.documents import FilePath, checked_suffix
from lightdet.spec.fleet import FleetSpec
from lightdet.spec.settings import ray_address
from lightdet.store import open_store
from lightdet.training.reporting import Monitor
from lightdet_edge.errors import InputError
from lightdet_edge.release import Artifact

if TYPE_CHECKING:
    from lightdet.jobs.promotion.building import Request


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
    percent: float | None
    """How far it has rolled out; None if it is every device's release."""


class Kit(BaseModel):
    kit: Path
    model: str
    targets: list[str]


def promote(
    model: str,
    *,
    fleet: str,
    data: Data | None = None,
    artifacts: Sequence[FilePath] = (),
    override: str | None = None,
    replace: bool = False,
    settings: Settings = None,
    monitor: Monitor | None = None,
) -> Promoted:
    """Build, measure and judge a model for each of a fleet's targets, and publish it if all pass.

    Args:
        data: the dataset to score on; by default the fleet's own, or else the model's validation snapshot.
        artifacts: files that `lightdet-edge build` made on bench devices.
        override: a reason to publish even if the gate refuses. It is recorded.
        replace: take the place of a release that is still rolling out.

    Raises:
        GateRefusal: with every check in its `verdicts`.
    """
    from lightdet.jobs.promotion import hardware
    from lightdet.jobs.promotion.flow import promote_version

    if override is not None and not override.strip():
        raise InputError("--override needs a reason, which is recorded with the release.")
    store, monitor = open_store(), monitor or Monitor()
    (found := Fleet(fleet, store)).repository.signer()
    if found.devices and not {"/", "@"} & set(model):
        raise InputError(f"{fleet} has devices, so name the very version: {model}/3 or {model}@alias.")
    for target in found.state.settings.targets:
        hardware.check_route(target)
    if not ray_address():
        hardware.require_compilers(found.state.settings.targets)
    request = _request(model, found.state.settings, data, settings, monitor, artifacts, override, replace)
    found, entry, job = promote_version(request, store, monitor)
    return Promoted(
        **dict(releases.read_promotion(entry, store)),
        job=job,
        percent=found.state.rollout.percent if found.state.rollout else None,
        manifest=store.uri(entry.manifest.key),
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
    from lightdet.jobs.promotion.building import Promoter

    path = checked_suffix(out, ".zip")
    store, monitor = open_store(), monitor or Monitor()
    request = _request(model, Fleet(fleet, store).state.settings, data, settings, monitor)
    return Kit(kit=path, model=request.version.model, targets=Promoter(request, store, monitor).write_kit(path))


def _request(
    model: str,
    fleet: FleetSpec,
    data: Data | None,
    settings: Settings,
    monitor: Monitor,
    artifacts: Sequence[FilePath] = (),
    override: str | None = None,
    replace: bool = False,
) -> "Request":
    from lightdet.jobs.promotion.building import Request
    from lightdet.registry.versions import find_version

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
    return Request(version, fleet, images, list(map(Path, artifacts)), override, replace)
