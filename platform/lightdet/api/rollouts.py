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
            lines.append(f"`fleet watch` would {decision.action}: {decision.reason} {listed(decision.devices)}".strip())
        lines.append(f"Last change: {self.last_change.action}. {self.last_change.detail}")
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


def fleet_status(name: str) -> FleetStatus:
    """Who runs what, who failed and why, and when the signatures expire."""
    fleet = Fleet(name, open_store())
    return _status(fleet, health.hear(name, fleet.devices, fleet.store, {}))


def advance(name: str) -> Steered:
    """Move a rollout to its next stage, whatever its devices say."""
    store = open_store()
    return _followed(_advance(name, store, Fleet(name, store).state, "By hand."))


def rollback(name: str, *, to: str | None = None) -> Steered:
    """Go back to the release before, or `to` any earlier one. Repeating it changes nothing."""
    return _followed(_steer(name, open_store(), "rollback", lambda fleet: rollouts.roll_back(fleet.state, to)))


def watch(
    name: str,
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
    Fleet(name, store).repository.signer()
    while True:
        status = None
        try:
            if (fleet := Fleet(name, store)).renew(if_due=True):
                tell(Event(event="renew", detail=f"The signatures now last until {fleet.repository.expires:%Y-%m-%d}."))
            heard = health.hear(name, fleet.devices, store, heard)
            event = _act(fleet, _status(fleet, heard).decision)
            if event.event in ("advance", "rollback"):
                fleet = Fleet(name, store)
            status = _status(fleet, heard)
        except Unreachable as error:
            if until == "once":
                raise
            event = Event(event="error", detail=str(error))
        if event != told:
            tell(told := event)
        if status and status.last_change.number != aliased:
            try:  # After the devices have been told, so that MLflow being down never delays a rollback.
                point_alias(name, status.model)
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
