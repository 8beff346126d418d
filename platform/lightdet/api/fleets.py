"""Fleets, their devices and their keys."""

from collections.abc import Sequence
from datetime import datetime
from itertools import islice
from pathlib import Path

from pydantic import BaseModel

from lightdet.fleet import enrolment, fleets
from lightdet.fleet.fleets import Fleet, change_fleet
from lightdet.fleet.state import Change
from lightdet.spec.base import Settings, flat_settings, flattened, merged
from lightdet.spec.devices import device_spec, read_devices
from lightdet.spec.documents import FilePath
from lightdet.spec.fleet import FleetSpec, fleet_spec
from lightdet.store import open_store


class FleetSummary(BaseModel):
    fleet: str
    targets: list[str]
    release: str | None
    """The newest, which may still be rolling out."""
    model: str | None
    percent: float | None
    """How far it has rolled out; None once that is over."""
    expires: datetime
    key_folder: Path | None
    """None means that this machine has none, and cannot tell that the fleet is genuine."""
    settings: FleetSpec


class Enrolled(BaseModel):
    fleet: str
    files: dict[str, Path]
    """By device."""


def summary_of(fleet: Fleet) -> FleetSummary:
    state, repository = fleet.state, fleet.repository
    return FleetSummary(
        fleet=fleet.name,
        targets=[target.name for target in state.settings.targets],
        release=state.newest.release if state.newest else None,
        model=state.newest.model if state.newest else None,
        percent=state.rollout.percent if state.rollout else None,
        expires=repository.expires,
        key_folder=repository.keyring.folder if repository.verified else None,
        settings=state.settings,
    )


def create_fleet(
    fleet: str, *, targets: str | Sequence[str] = (), file: FilePath | None = None, settings: Settings = None
) -> FleetSummary:
    """Make a fleet and its keys. Targets are `onnx-cpu` (default), `openvino-cpu`, `tensorrt-rtx` and `tensorrt`."""
    return summary_of(fleets.create_fleet(fleet_spec(fleet, flattened([targets]), file, settings), open_store()))


def update_fleet(
    fleet: str, *, targets: str | Sequence[str] = (), file: FilePath | None = None, settings: Settings = None
) -> FleetSummary:
    """Change a fleet's settings. A `file` replaces all of them; the rest change only their own."""

    def update(found: Fleet) -> str | None:
        old = found.state.settings.model_dump(mode="json")
        found.state.settings = fleet_spec(
            fleet, flattened([targets]), file, merged({} if file else old, settings or {})
        )
        new, before = (dict(flat_settings(each)) for each in (found.state.settings.model_dump(mode="json"), old))
        changed = [key for key in before | new if new.get(key) != before.get(key)]
        return ", ".join(f"{key}={new.get(key)}" for key in changed) or None

    return summary_of(change_fleet(fleet, open_store(), "update", update)[0])


def list_fleets() -> list[FleetSummary]:
    return list(map(summary_of, fleets.list_fleets(open_store())))


def fleet_history(fleet: str, last: int | None = None) -> list[Change]:
    """Who changed what, newest first."""
    return list(islice(Fleet(fleet, open_store()).history(), last))


def enroll(
    fleet: str, device: str, out: FilePath, *, target: str | None = None, canary: bool = False, replace: bool = False
) -> Enrolled:
    """Add a device, and write the file that its agent needs.

    Args:
        target: by default the device takes the best that it can run.
        canary: whether it is in the first stage of every rollout.
        replace: give an enrolled device a new file, which voids its old one.
    """
    spec = device_spec({"device": device, "target": target, "canary": canary})
    enrolment.enrol(Fleet(fleet, open_store()), {Path(out): spec}, replace=replace)
    return Enrolled(fleet=fleet, files={device: Path(out)})


def enroll_many(fleet: str, csv: FilePath, out: FilePath, *, replace: bool = False) -> Enrolled:
    """Add the devices of a CSV file with the columns `device`, `target` and `canary`. `out` is a folder."""
    wanted = {Path(out, f"{spec.device}.json"): spec for spec in read_devices(csv)}
    enrolment.enrol(Fleet(fleet, open_store()), wanted, replace=replace)
    return Enrolled(fleet=fleet, files={spec.device: path for path, spec in wanted.items()})


def retire(fleet: str, *devices: str) -> None:
    """Take devices out of a fleet. Revoke their credentials too, or they can still fetch releases."""
    enrolment.retire(fleet, open_store(), devices)


def renew(fleet: str) -> FleetSummary:
    """Sign the fleet's state again, so that it does not expire."""
    (found := Fleet(fleet, open_store())).renew()
    return summary_of(found)


def rotate_keys(fleet: str, *, root: bool = False, root_key: FilePath | None = None) -> FleetSummary:
    """Replace the signing key, and with `root` the root key too. Devices follow by themselves.

    Args:
        root_key: the root key's file, if it is kept offline.
    """
    store, kinds = open_store(), ["signing", *["root"] * root]
    Fleet(fleet, store).repository.rotate(kinds, Path(root_key) if root_key else None)
    return summary_of(change_fleet(fleet, store, "rotate", lambda _: f"New keys: {', '.join(kinds)}.")[0])
