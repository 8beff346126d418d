"""A fleet's signed documents."""

from datetime import datetime

from pydantic import BaseModel

from lightdet.spec.fleet import FleetSpec
from lightdet_edge.protocol import Offer
from lightdet_edge.release import File
from lightdet_edge.stored import Stored

STATE, ROSTER = "state.json", "devices.json"


class Device(BaseModel):
    key: str
    """The public half of the key that signs its reports."""
    target: str | None = None
    canary: bool = False


class Roster(Stored):
    devices: dict[str, Device] = {}


class Entry(Offer):
    """A release that has been promoted to the fleet."""

    model: str
    request: str
    """A hash of all that was asked for. Asking for the same again changes nothing."""
    gate: File
    unmeasured: list[str]
    """The targets whose accuracy was never measured."""
    engines: dict[str, File] = {}
    """By build key, so that no machine builds one again."""
    follows: str | None = None
    """Where a rollback leads."""


class Rollout(BaseModel):
    release: str
    number: int
    """Of the change that began it."""
    stages: list[float]
    stage: int = 0
    cutoff: float = 0.0
    early: list[str] = []
    held: bool
    """Whether it waits for a person."""

    @property
    def percent(self) -> float:
        return self.stages[self.stage]

    @property
    def reaches_all(self) -> bool:
        return self.stage == len(self.stages) - 1


class Change(BaseModel):
    """An entry in the audit history."""

    number: int
    time: datetime
    by: str
    action: str
    detail: str


class State(Stored):
    settings: FleetSpec
    change: Change
    earlier: str | None = None
    """The hash of the state before it, so that one signature vouches for the whole history."""
    releases: dict[str, Entry] = {}
    stable: str | None = None
    rollout: Rollout | None = None
    rolled_back: bool = False
    """Since the last promotion. It makes a second rollback change nothing."""

    @property
    def newest(self) -> Entry | None:
        """What devices are moving to, or have."""
        return self.releases.get((self.rollout.release if self.rollout else self.stable) or "")

    @property
    def base(self) -> Entry | None:
        """What a new promotion is judged against, and would be rolled back to."""
        return self.newest if self.rollout and self.rollout.reaches_all else self.releases.get(self.stable or "")
