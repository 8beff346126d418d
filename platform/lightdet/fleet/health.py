"""Devices' reports, which are untrusted input, and what they say about a rollout."""

import math
from collections import defaultdict
from collections.abc import Mapping
from typing import Literal, NamedTuple

from pydantic import BaseModel

from lightdet.fleet.rollouts import Devices, plan_of
from lightdet.fleet.state import State
from lightdet.spec.fleet import RolloutSpec
from lightdet.spec.job import seconds
from lightdet.store import Store
from lightdet_edge.errors import InputError
from lightdet_edge.protocol import MAX_REPORT_BYTES, Report, Usage, report_key

Health = Literal["failed", "blocked", "silent", "updating", "settling", "healthy"]
"""Worst first."""
_FRAMES_COMPARED = 200
_DETECTIONS_EXPECTED = 100
"""Below these counts, a change in latency or detection rate may be chance."""


class Heard(NamedTuple):
    report: Report | str
    """Or why it is refused."""
    written: float
    version: tuple[str, str]


class DeviceHealth(BaseModel):
    device: str
    health: Health
    reason: str | None = None
    release: str | None = None
    target: str | None = None
    in_rollout: bool
    age_seconds: float | None = None
    usage: Usage | None = None


class Decision(BaseModel):
    action: Literal["advance", "rollback", "wait"]
    reason: str
    devices: list[str] = []
    """Those that failed, or that stall the stage."""


def hear(fleet: str, devices: Devices, store: Store, known: Mapping[str, Heard]) -> dict[str, Heard]:
    """Each enrolled device's report. Only those that have changed since `known` are fetched."""
    listing, heard, wanted = store.listing(report_key(fleet, "")), {}, {}
    for name, device in devices.items():
        if listed := listing.get(report_key(fleet, name)):
            heard[name] = Heard("Its report is over the limit of 8 KB.", listed.modified, (listed.tag, device.key))
            if name in known and known[name].version == heard[name].version:
                heard[name] = known[name]
            elif listed.size <= MAX_REPORT_BYTES:
                wanted[name] = report_key(fleet, name)
    for name, content in zip(wanted, store.get_many(list(wanted.values()), MAX_REPORT_BYTES), strict=True):
        try:
            report = Report.verified(content or b"", devices[name].key)
            is_own = (report.fleet, report.device) == (fleet, name)
            heard[name] = heard[name]._replace(report=report if is_own else "Its report is another device's.")
        except InputError as error:
            heard[name] = heard[name]._replace(report=str(error))
    return heard


def with_reported_targets(devices: Devices, heard: Mapping[str, Heard]) -> Devices:
    """Devices that choose their own target say which in their reports."""
    reported = {name: each.report.target for name, each in heard.items() if isinstance(each.report, Report)}
    return {
        name: device.model_copy(update={"target": reported[name]}) if not device.target and name in reported else device
        for name, device in devices.items()
    }


def assess(state: State, devices: Devices, heard: Mapping[str, Heard], now: float) -> list[DeviceHealth]:
    plan, rules, found = plan_of(state), state.settings.rollout, []
    silent_after = seconds(rules.silent_after)
    for name, device in with_reported_targets(devices, heard).items():
        own = DeviceHealth(device=name, health="silent", target=device.target, in_rollout=plan.includes(name))
        found.append(own)
        report, written, _ = heard.get(name) or ("It has never reported.", 0, None)
        if isinstance(report, str):
            own.reason = report
            continue
        own.release, own.usage, own.age_seconds = report.release, report.usage, max(0, now - min(written, report.time))
        own.health, own.reason = _judged(report, state, own.in_rollout)
        if own.age_seconds > silent_after and own.health != "failed":  # A release may be why it fell silent.
            own.health, own.reason = "silent", f"Its last report is {own.age_seconds / 60:,.0f} minutes old."
    return found


def _judged(report: Report, state: State, in_rollout: bool) -> tuple[Health, str | None]:
    rollout, rules, trouble = state.rollout if in_rollout else None, state.settings.rollout, report.trouble
    wanted = rollout.release if rollout else state.stable
    if trouble and trouble.kind == "blocked" and report.release != wanted:
        return "blocked", trouble.message
    if rollout and report.plan < rollout.number:  # Or a report from an earlier rollout could be replayed.
        return "updating", f"It has not seen {wanted} yet."
    if trouble and trouble.kind == "failed" and trouble.release == wanted:
        return "failed", trouble.message
    if report.release != wanted:
        return "updating", f"It has not installed {wanted} yet." if wanted else "No release is offered to it yet."
    usage = report.usage or Usage()
    if fault := _fault(usage, report.before if rollout else None, rules):
        return "failed", fault
    if trouble and trouble.kind == "blocked":
        return "blocked", trouble.message
    if rollout and usage.frames < (least := max(rules.min_frames, report.before is not None)):
        return "settling", f"Its application has run {usage.frames:,} of {least:,} frames on it."
    if rollout and report.time - (report.since or 0) < seconds(rules.healthy_for):
        return "settling", f"It has not run it for {rules.healthy_for} yet."
    return "healthy", None


def _fault(usage: Usage, before: Usage | None, rules: RolloutSpec) -> str | None:
    if usage.errors > rules.max_error_rate * (usage.frames + usage.errors):
        return f"Its application had {usage.errors:,} errors in {usage.frames:,} frames: {usage.last_error}"
    if not before or min(usage.frames, before.frames) < _FRAMES_COMPARED:
        return None
    if rules.max_slowdown and usage.p50_ms and before.p50_ms and usage.p50_ms > rules.max_slowdown * before.p50_ms:
        return f"A frame takes {usage.p50_ms:.1f} ms, and took {before.p50_ms:.1f} ms."
    expected = before.detections / before.frames * usage.frames
    low, high = sorted([expected, usage.detections])
    # Where there was nothing to see before, there is nothing to compare with.
    if expected and high >= _DETECTIONS_EXPECTED and high > (rules.max_detection_change or math.inf) * max(low, 1e-9):
        now, then = usage.detections / usage.frames, before.detections / before.frames
        return f"It finds {now:.2g} objects in a frame, and found {then:.2g}."
    return None


def decide(state: State, devices: list[DeviceHealth]) -> Decision | None:
    """Each target counts on its own, so that a rare one cannot fail unnoticed. None if nothing is rolling out."""
    if not (rollout := state.rollout):
        return None
    rules, by_target, stalling = state.settings.rollout, defaultdict(list), []
    for device in devices:
        if device.in_rollout:
            by_target[device.target].append(device)
    for group in by_target.values():
        if len(failed := [each for each in group if each.health == "failed"]) > rules.max_failed * len(group) + 1e-9:
            reason = f"{len(failed):,} of {len(group):,} devices failed. {failed[0].device}: {failed[0].reason}"
            return Decision(action="rollback", reason=reason, devices=[each.device for each in failed])
        others = [each.device for each in group if each.health != "healthy"]
        if len(group) - len(others) < math.ceil(rules.min_healthy * len(group) - 1e-9):
            stalling += others
    if stalling or not by_target:
        return Decision(action="wait", reason="Too few of the stage's devices are healthy yet.", devices=stalling)
    if rollout.held:
        targets = ", ".join(state.releases[rollout.release].unmeasured)
        return Decision(action="wait", reason=f"Its accuracy on {targets} was never measured. `fleet advance` goes on.")
    healthy = sum(each.in_rollout and each.health == "healthy" for each in devices)
    return Decision(
        action="advance", reason=f"{healthy:,} of {sum(map(len, by_target.values())):,} devices are healthy."
    )
