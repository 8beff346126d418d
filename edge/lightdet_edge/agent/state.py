"""What the agent remembers between passes."""

import os
from pathlib import Path

from pydantic import BaseModel

from lightdet_edge.agent.child import Board
from lightdet_edge.hosts import Host
from lightdet_edge.installed import DeviceFolder
from lightdet_edge.protocol import Plan, Report, Trouble, Usage
from lightdet_edge.stored import Stored
from lightdet_edge.usage import total_usage


class Trusted(BaseModel):
    plan: Plan
    tag: str
    """The timestamp's, in the store."""
    expires: float
    root_version: int


class AgentState(Stored):
    fleet_id: str
    trusted: Trusted | None = None
    board: Board | None = None
    failed: dict[str, str] = {}
    """Releases that are not tried again, and why."""
    failed_on: dict[str, Host] = {}
    trouble: Trouble | None = None
    reported: Report | None = None
    signature: str = ""


class DeviceStatus(BaseModel):
    fleet: str | None = None
    release: str | None = None
    model: str | None = None
    path: Path | None = None
    target: str | None = None
    precision: str | None = None
    previous: str | None = None
    usage: Usage | None = None
    trouble: Trouble | None = None


def state_file(folder: Path) -> Path:
    return folder / "state.json"


def read_state(folder: Path) -> AgentState | None:
    path = state_file(folder)
    return AgentState.parse(path.read_bytes(), path) if path.exists() else None


def device_status(root: str | os.PathLike[str], state: AgentState | None = None) -> DeviceStatus:
    """What the device runs, and what its last pass met. It needs no network."""
    folder = DeviceFolder(root)
    trouble = state.trouble if (state := state or read_state(folder.root)) else None
    if not (active := folder.active()):
        return DeviceStatus(trouble=trouble)
    current = active.current
    return DeviceStatus(
        fleet=current.manifest.fleet,
        release=current.release,
        model=current.manifest.model,
        path=folder.path(current.file),
        target=current.artifact.target,
        precision=current.artifact.precision,
        previous=active.previous.release if active.previous else None,
        usage=total_usage(folder.usage, current.stint),
        trouble=trouble,
    )
