"""Devices join a fleet, each with a file of its own, and leave it."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from lightdet.fleet import rollouts
from lightdet.fleet.fleets import Fleet, change_fleet
from lightdet.fleet.state import Device
from lightdet.spec.devices import DeviceSpec
from lightdet.store import Store
from lightdet_edge.errors import InputError, listed, refuse, suggestion
from lightdet_edge.files import write_atomically
from lightdet_edge.protocol import Enrolment, new_report_keys, report_key

MAX_CANARIES = 1000


def enrol(fleet: Fleet, wanted: Mapping[Path, DeviceSpec], *, replace: bool) -> None:
    """All of them or none. The files come first, so that no enrolled device is ever without its key."""
    fleet.repository.signer()
    _check(fleet, wanted, replace)
    if taken := [
        f"{path} exists, and is not this device's."
        for path in wanted
        if path.is_dir() or (path.exists() and not _is_for(path, fleet, wanted))
    ]:
        raise refuse("The enrolment", taken)
    shared = {"fleet": fleet.name, "fleet_id": fleet.repository.id, "store": fleet.store.uri(""), **fleet.store.address}
    root, joining = fleet.repository.root.to_bytes().decode(), {}
    for path, spec in wanted.items():
        private, public = new_report_keys()
        file = Enrolment(**shared, device=spec.device, target=spec.target, root=root, report_key=private)
        write_atomically(path, file.to_bytes(), secret=True, durable=len(wanted) == 1)
        joining[spec.device] = Device(key=public, target=spec.target, canary=spec.canary)
    if len(wanted) > 1:
        os.sync()

    def join(current: Fleet) -> str:
        _check(current, wanted, replace)
        reached = rollouts.members(current.state, current.devices)
        current.devices.update(joining)
        _cover(current, reached)
        return f"{listed(list(joining))}."

    change_fleet(fleet.name, fleet.store, "enroll", join)


def retire(name: str, store: Store, devices: Sequence[str]) -> None:
    def leave(fleet: Fleet) -> str:
        for device in dict.fromkeys(devices):
            if not fleet.devices.pop(device, None):
                raise InputError(f"{name} has no device '{device}'. {suggestion(device, fleet.devices)}")
        _cover(fleet, rollouts.members(fleet.state, fleet.devices))
        return f"{listed(devices)}."

    change_fleet(name, store, "retire", leave)
    for device in devices:
        store.delete(report_key(name, device))


def _is_for(path: Path, fleet: Fleet, wanted: Mapping[Path, DeviceSpec]) -> bool:
    """Whether a file is this very device's earlier one, and so may be written over."""
    try:
        earlier = Enrolment.parse(path.read_bytes(), path)
    except InputError:
        return False
    return (earlier.fleet_id, earlier.device) == (fleet.repository.id, wanted[path].device)


def _check(fleet: Fleet, wanted: Mapping[Path, DeviceSpec], replace: bool) -> None:
    targets, problems = [target.name for target in fleet.state.settings.targets], []
    for spec in wanted.values():
        if spec.device in fleet.devices and not replace:
            problems.append(f"{spec.device} is enrolled already. --replace gives it a new file, and voids its old one.")
        if spec.target and spec.target not in targets:
            problems.append(
                f"{spec.device}: the fleet has no target '{spec.target}'. {suggestion(spec.target, targets)}"
            )
    if sum(each.canary for group in (wanted, fleet.devices) for each in group.values()) > MAX_CANARIES:
        problems.append(f"A fleet may have up to {MAX_CANARIES:,} named canaries.")
    if problems:
        raise refuse("The enrolment", problems)


def _cover(fleet: Fleet, reached: list[str]) -> None:
    if fleet.state.rollout:
        rollouts.cover(fleet.state, fleet.devices_with_targets(), reached)
