"""A fleet in the store: its verified state, and changes to it."""

import getpass
import socket
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import cached_property

from lightdet.fleet import health, rollouts
from lightdet.fleet.repository import Repository
from lightdet.fleet.state import ROSTER, STATE, Change, Device, Roster, State
from lightdet.spec.fleet import FleetSpec
from lightdet.spec.job import seconds
from lightdet.store import Store
from lightdet_edge.errors import InputError, suggestion
from lightdet_edge.protocol import PLAN, signed_key


class Fleet:
    """As it stood when it was opened."""

    def __init__(self, name: str, store: Store) -> None:
        if name not in (names := store.children("fleets")) or not _exists(name, store):
            raise InputError(
                f"There is no fleet '{name}' in {store.uri('')}. {suggestion(name, set(names) - {name})} "
                "Make one with `lightdet-platform fleet create`."
            )
        self.name, self.store, self.repository = name, store, Repository(name, store)
        self.state = State.parse(self.repository.read(STATE), f"The state of {name}")

    @cached_property
    def devices(self) -> dict[str, Device]:
        return Roster.parse(self.repository.read(ROSTER), f"The device list of {self.name}").devices

    def devices_with_targets(self) -> rollouts.Devices:
        targets = self.state.settings.targets
        if len(targets) == 1:
            return {name: each.model_copy(update={"target": targets[0].name}) for name, each in self.devices.items()}
        undecided = {name: device for name, device in self.devices.items() if not device.target}
        return health.with_reported_targets(self.devices, health.hear(self.name, undecided, self.store, {}))

    def history(self) -> Iterator[Change]:
        """Newest first."""
        yield (state := self.state).change
        while state.earlier:
            yield (state := State.parse(self.repository.read(STATE, state.earlier), "The history")).change

    def renew(self, *, if_due: bool = False) -> bool:
        """Sign the same state again, and say whether this call did. It also finishes a killed operator's change."""
        life = _life(self.state.settings)
        if if_due and not self.repository.is_due(life):
            self.repository.announce()
            return False
        while not self.repository.commit({}, life):
            self.repository = Repository(self.name, self.store)
        return True


def change_fleet(name: str, store: Store, action: str, move: Callable[[Fleet], str | None]) -> tuple[Fleet, bool]:
    """Apply a move, and sign what it changed. Should another operator come first, it is applied again after theirs.

    Args:
        move: changes the fleet's `state` or `devices` in place, and says what it did; None if nothing.
    """
    while True:
        fleet = Fleet(name, store)
        fleet.repository.signer()
        state, last, devices = fleet.state, fleet.state.change, dict(fleet.devices)
        state.change = _change(last.number + 1, action)
        if (detail := move(fleet)) is None:
            state.change = last
            fleet.renew(if_due=True)
            return fleet, False
        state.change.detail, state.earlier = detail, fleet.repository.hash_of(STATE)
        roster = {ROSTER: Roster(devices=fleet.devices).model_dump_json().encode()} if fleet.devices != devices else {}
        if fleet.repository.commit(_files(state) | roster, _life(state.settings)):
            return fleet, True


def create_fleet(spec: FleetSpec, store: Store) -> Fleet:
    """Creating the same fleet again changes nothing, and makes no keys."""
    if not _exists(spec.name, store):
        state = State(settings=spec, change=_change(1, "create", f"For {', '.join(t.name for t in spec.targets)}."))
        Repository.create(spec.name, store, _files(state) | {ROSTER: Roster().to_bytes()}, _life(spec))
    if (fleet := Fleet(spec.name, store)).state.settings != spec:
        raise InputError(f"The fleet '{spec.name}' exists, with other settings. `fleet update` changes them.")
    if fleet.repository.verified:
        fleet.renew(if_due=True)
    return fleet


def list_fleets(store: Store) -> list[Fleet]:
    return [Fleet(name, store) for name in store.children("fleets") if _exists(name, store)]


def _exists(name: str, store: Store) -> bool:
    return store.exists(signed_key(name, "1.root.json"))


def _files(state: State) -> dict[str, bytes]:
    return {STATE: state.to_bytes(), PLAN: rollouts.plan_of(state).to_bytes()}


def _life(settings: FleetSpec) -> timedelta:
    return timedelta(seconds=seconds(settings.signatures_last))


def _change(number: int, action: str, detail: str = "") -> Change:
    user = "unknown"
    with suppress(KeyError, OSError):  # A container's user may have no name.
        user = getpass.getuser()
    by = f"{user}@{socket.gethostname()}"
    return Change(number=number, time=datetime.now(UTC), by=by, action=action, detail=detail)
