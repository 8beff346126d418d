"""The rollout's state machine. Each move changes a `State` in place, and says what it did; None if nothing."""

import math
from collections import defaultdict
from collections.abc import Collection, Mapping

from lightdet.fleet.state import Device, Entry, Rollout, State
from lightdet.spec.job import seconds
from lightdet_edge.errors import InputError, suggestion
from lightdet_edge.protocol import Offer, Plan, place_in_line

Devices = Mapping[str, Device]
_HEARTBEATS_BEFORE_SILENT = 4


def plan_of(state: State) -> Plan:
    def offer(release: str | None) -> Offer | None:
        return Offer(release=release, manifest=state.releases[release].manifest) if release else None

    rollout, rules = state.rollout, state.settings.rollout
    heartbeat = seconds(rules.silent_after) / _HEARTBEATS_BEFORE_SILENT
    return Plan(
        fleet=state.settings.name,
        number=state.change.number,
        issued=state.change.time.timestamp(),
        stable=offer(state.stable),
        candidate=offer(rollout.release if rollout else None),
        **(rollout.model_dump(include={"cutoff", "early"}) if rollout else {}),
        heartbeat=heartbeat,
        candidate_heartbeat=min(heartbeat, seconds(rules.healthy_for) / 2),
    )


def members(state: State, devices: Devices) -> list[str]:
    """The devices that the rollout has reached."""
    return list(filter(plan_of(state).includes, devices))


def check_start(state: State, *, replace: bool) -> None:
    if (rollout := state.rollout) and not rollout.reaches_all and not replace:
        raise InputError(
            f"{rollout.release} is rolling out to {state.settings.name}, at {rollout.percent:g}%. "
            "Finish it with `fleet advance`, stop it with `fleet rollback`, or add --replace."
        )


def start(state: State, devices: Devices, entry: Entry, *, replace: bool) -> str:
    check_start(state, replace=replace)
    state.stable, state.rolled_back = state.base.release if state.base else None, False
    follows = state.releases[entry.release].follows if state.stable == entry.release else state.stable
    state.releases[entry.release] = entry.model_copy(update={"follows": follows})
    if not devices:
        state.stable, state.rollout = entry.release, None
        return f"{entry.release} is the fleet's release."
    state.rollout = Rollout(
        release=entry.release,
        number=state.change.number,
        stages=state.settings.rollout.stages,
        held=bool(entry.unmeasured),
    )
    return _enter_stage(state, devices)


def advance(state: State, devices: Devices) -> str | None:
    """To the next stage that adds a device. After the last, the rollout is over."""
    if not (rollout := state.rollout):
        return None
    if rollout.reaches_all:
        state.stable, state.rollout = rollout.release, None
        return f"{rollout.release} is the fleet's release."
    reached, rollout.held = len(members(state, devices)), False
    while True:
        rollout.stage += 1
        said = _enter_stage(state, devices)
        if rollout.reaches_all or len(members(state, devices)) > reached:
            return said


def roll_back(state: State, to: str | None) -> str | None:
    """`to` is a release, or a model for the last release that was made of it."""
    if to and to not in state.releases:
        to = next((each.release for each in reversed(state.releases.values()) if each.model == to), to)
    if to and to not in state.releases:
        raise InputError(f"{state.settings.name} has had no release '{to}'. {suggestion(to, state.releases)}")
    if not state.newest or ((to == state.stable and not state.rollout) if to else state.rolled_back):
        return None
    left, to = state.newest.release, to or (state.stable if state.rollout else state.newest.follows)
    if not to and not state.rollout:
        raise InputError(f"{left} is the first release of {state.settings.name}, so there is none to go back to.")
    state.stable, state.rollout, state.rolled_back = to, None, True
    return f"From {left} back to {to}." if to else f"{left} is withdrawn. There is no earlier release to go back to."


def cover(state: State, devices: Devices, reached: Collection[str]) -> None:
    """Take in the stage's share, the canaries and a device of each target. Those `reached` already never drop out."""
    if not (rollout := state.rollout):
        return
    place = {name: place_in_line(state.settings.name, name) for name in devices}
    line = sorted(devices, key=place.__getitem__)
    canaries = {name for name in line if devices[name].canary}
    # Canaries count towards the share, or a small fleet could lose its first stage.
    wanted = max(0, math.ceil(len(line) * rollout.percent / 100) - len(canaries))
    taken = [place[name] for name in line if name not in canaries][:wanted]
    rollout.cutoff = 1.0 if rollout.reaches_all else max(taken, default=0.0)
    early = canaries | (devices.keys() & reached)
    by_target = defaultdict(list)
    for name in line:
        by_target[devices[name].target].append(name)
    early |= {names[0] for names in by_target.values() if early.isdisjoint(names)}
    rollout.early = sorted(name for name in early if place[name] > rollout.cutoff)


def _enter_stage(state: State, devices: Devices) -> str:
    rollout = state.rollout
    assert rollout
    cover(state, devices, members(state, devices) if rollout.stage else [])
    if not rollout.held and len(members(state, devices)) == len(devices):
        rollout.stage = len(rollout.stages) - 1
        cover(state, devices, [])
    reached = len(members(state, devices))
    return f"{rollout.release} is at {rollout.percent:g}%: {reached:,} of {len(devices):,} devices."
