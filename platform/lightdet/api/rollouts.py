"""Watching and steering a rollout."""

import time
from collections import Counter
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Literal, get_args

from pydantic import BaseModel

from lightdet.api.fleets import FleetSummary, summary_of
from lightdet.fleet import health, rollouts
from lightdet.fleet.fleets import Fleet, change_fleet
from lightdet.fleet.health import Decision, DeviceHealth, Health, Heard
from lightdet.fleet.state import Change, State
from lightdet.registry.promotions import point_alias
from lightdet.store import Store, Unreachable, open_store
from lightdet_edge.errors import LightdetError, listed


class FleetStatus(FleetSummary):
    stable: str | None
    """What the devices outside the rollout should run."""
    decision: Decision | None
    """What `watch` would do about the rollout now."""
    last_change: Change
    counts: dict[str, int]
    """Devices by health."""
    devices: list[DeviceHealth]
    """Worst first."""

    @property
    def running(self) -> dict[str, int]:
        """Devices by the release that they last reported."""
        return dict(Counter(device.release or "none" for device in self.devices).most_common())

    @property
    def summary(self) -> list[str]:
        rolling = "" if self.percent is None else f", at {self.percent:g}% after {self.stable or 'no release'}"
        lines = [f"Its release is {self.release} ({self.model}){rolling}." if self.release else "It has no release."]
        if decision := self.decision:
            event = Event(event=decision.action, detail=decision.reason, devices=decision.devices)
            lines.append(f"`fleet watch` would {event}")
        lines.append(f"The last change was {self.last_change.action}: {self.last_change.detail}")
        when = f"{self.expires.astimezone():%Y-%m-%d %H:%M}"
        is_expired = self.expires < datetime.now(UTC)
        lines.append(
            f"Signatures EXPIRED on {when}. Run `fleet renew`." if is_expired else f"Signatures expire on {when}."
        )
        return lines + ["This machine has no key folder for it, so none of this is verified."] * (not self.key_folder)


class Steered(FleetSummary):
    changed: bool
    detail: str


class Event(BaseModel):
    event: Literal["advance", "rollback", "wait", "renew", "idle", "error"]
    detail: str
    devices: list[str] = []

    def __str__(self) -> str:
        return f"{self.event}: {self.detail}" + f" ({listed(self.devices)})" * bool(self.devices)


def fleet_status(fleet: str) -> FleetStatus:
    """Who runs what, who failed and why, and when the signatures expire."""
    found = Fleet(fleet, open_store())
    return _status(found, health.hear(fleet, found.devices, found.store, {}))


def advance(fleet: str) -> Steered:
    """Move a rollout to its next stage, whatever its devices say."""
    store = open_store()
    return _followed(_advance(fleet, store, Fleet(fleet, store).state, "By hand."))


def rollback(fleet: str, *, to: str | None = None) -> Steered:
    """Go back to the release before, or `to` any earlier one. Repeating it changes nothing."""
    return _followed(_steer(fleet, open_store(), "rollback", lambda found: rollouts.roll_back(found.state, to)))


def watch(
    fleet: str,
    *,
    every: float = 30,
    until: Literal["once", "settled"] | None = None,
    tell: Callable[[Event], None] = print,
) -> FleetStatus:
    """Advance healthy rollouts, roll failing ones back, and renew signatures.

    Args:
        every: seconds between looks.
        until: stop after one look, or once nothing is rolling out. By default it never stops.
        tell: hears of each action, and of each new reason to wait.
    """
    store, heard, told, aliased = open_store(), dict[str, Heard](), None, 0
    Fleet(fleet, store).repository.signer()
    while True:
        status = None
        try:
            if (found := Fleet(fleet, store)).renew(if_due=True):
                tell(Event(event="renew", detail=f"The signatures now last until {found.repository.expires:%Y-%m-%d}."))
            heard = health.hear(fleet, found.devices, store, heard)
            event = _act(found, _status(found, heard).decision)
            if event.event in ("advance", "rollback"):
                found = Fleet(fleet, store)
            status = _status(found, heard)
        except Unreachable as error:
            if until == "once":
                raise
            event = Event(event="error", detail=str(error))
        if event != told:
            tell(told := event)
        if status and status.last_change.number != aliased:
            try:  # After the devices have been told, so that MLflow being down never delays a rollback.
                point_alias(fleet, status.model)
                aliased = status.last_change.number
            except LightdetError as error:
                tell(Event(event="error", detail=str(error)))
        if status and (until == "once" or (until == "settled" and status.percent is None)):
            return status
        time.sleep(every)


def _status(fleet: Fleet, heard: dict[str, Heard]) -> FleetStatus:
    devices = health.assess(fleet.state, fleet.devices, heard, fleet.store.now())
    devices.sort(key=lambda device: (get_args(Health).index(device.health), device.device))
    return FleetStatus(
        **dict(summary_of(fleet)),
        stable=fleet.state.stable,
        decision=health.decide(fleet.state, devices),
        last_change=fleet.state.change,
        counts=Counter(device.health for device in devices),
        devices=devices,
    )


def _act(fleet: Fleet, decision: Decision | None) -> Event:
    if not decision:
        return Event(event="idle", detail="Nothing is rolling out.")
    if decision.action == "wait":
        return Event(event="wait", detail=decision.reason, devices=decision.devices)
    if decision.action == "advance":
        steered = _advance(fleet.name, fleet.store, fleet.state, decision.reason)
    else:
        rollout = fleet.state.rollout

        def stop(now: Fleet) -> str | None:
            is_same = rollout and now.state.rollout and now.state.rollout.number == rollout.number
            return f"{rollouts.roll_back(now.state, None)} {decision.reason}" if is_same else None

        steered = _steer(fleet.name, fleet.store, "rollback", stop)
    return Event(event=decision.action if steered.changed else "wait", detail=steered.detail, devices=decision.devices)


def _advance(name: str, store: Store, seen: State, reason: str) -> Steered:
    """From the stage that was `seen` only, so that two operators at once move it by one stage."""

    def move(fleet: Fleet) -> str | None:
        before, now = seen.rollout, fleet.state.rollout
        if not before or not now or (before.number, before.stage) != (now.number, now.stage):
            return None
        return f"{rollouts.advance(fleet.state, fleet.devices_with_targets())} {reason}"

    return _steer(name, store, "advance", move)


def _steer(name: str, store: Store, action: str, move: Callable[[Fleet], str | None]) -> Steered:
    fleet, changed = change_fleet(name, store, action, move)
    last = fleet.state.change
    detail = (
        last.detail if changed else f"Nothing to do. The last change was {last.action}, by {last.by}: {last.detail}"
    )
    return Steered(**dict(summary_of(fleet)), changed=changed, detail=detail)


def _followed(steered: Steered) -> Steered:
    try:
        point_alias(steered.fleet, steered.model)
    except LightdetError as error:
        raise LightdetError(
            f"{steered.detail} Devices have been told, but the MLflow alias has not moved: {error}\n"
            f"`fleet watch {steered.fleet} --once` moves it."
        ) from None
    return steered
