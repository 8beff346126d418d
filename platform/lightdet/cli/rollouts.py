"""The `fleet` commands that watch and steer a rollout."""

from __future__ import annotations

from collections import Counter
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Literal

import click

import lightdet
from lightdet.cli.common import command, html_option
from lightdet.cli.fleets import fleet, fleet_argument

if TYPE_CHECKING:
    from lightdet.api.rollouts import Event, FleetStatus
    from lightdet.cli.terminal import Terminal

_DEVICES_SHOWN = 40


@command(fleet)
@fleet_argument
@html_option
def status(terminal: Terminal, name: str) -> None:
    """Show who runs what, who failed and why, and when the signatures expire.

    \b
    lightdet-platform fleet status lab
    """
    if terminal.result(found := terminal.page(lightdet.fleet_status(name))):
        _show_status(terminal, found)


def _show_status(terminal: Terminal, found: FleetStatus) -> None:
    terminal.say(*found.summary, "")
    devices = found.devices
    if len(devices) > _DEVICES_SHOWN:
        groups = Counter((each.release, each.health) for each in devices)
        terminal.table(("release", "health", "devices"), [(*group, f"{number:,}") for group, number in groups.items()])
        terminal.say("", f"The first {_DEVICES_SHOWN}, worst first. --json has them all.")
    rows = [
        (
            each.device + " *" * each.in_rollout,
            each.health,
            each.release,
            each.target,
            None if each.age_seconds is None else f"{timedelta(seconds=round(each.age_seconds))} ago",
            each.usage and each.usage.p50_ms and f"{each.usage.p50_ms:.1f} ms",
            each.reason or "",
        )
        for each in devices[:_DEVICES_SHOWN]
    ]
    if rows:
        first = "device" + " (* in the rollout)" * bool(found.decision)
        terminal.table((first, "health", "release", "target", "reported", "a frame", ""), rows)
    else:
        terminal.say(f"No devices. Next: lightdet-platform fleet enroll {found.fleet} DEVICE --out FILE")


@command(fleet)
@fleet_argument
def advance(terminal: Terminal, name: str) -> None:
    """Move a rollout to its next stage, whatever its devices say.

    \b
    lightdet-platform fleet advance lab
    """
    if terminal.result(steered := lightdet.advance(name)):
        terminal.say(steered.detail)


@command(fleet)
@fleet_argument
@click.option("--to", metavar="RELEASE", help="Any of the fleet's releases, or its model. By default the one before.")
def rollback(terminal: Terminal, name: str, to: str | None) -> None:
    """Send every device back to an earlier release. It is safe to repeat.

    \b
    lightdet-platform fleet rollback lab
    """
    if terminal.result(steered := lightdet.rollback(name, to=to)):
        terminal.say(steered.detail)


@command(fleet)
@fleet_argument
@click.option("--every", default=30.0, type=click.FloatRange(0.05), show_default=True, help="Seconds between looks.")
@click.option("--once", "until", flag_value="once", help="Look once, as from cron.")
@click.option("--until-settled", "until", flag_value="settled", help="Stop when nothing is rolling out.")
def watch(terminal: Terminal, name: str, every: float, until: Literal["once", "settled"] | None) -> None:
    """Advance healthy rollouts, roll failing ones back, and renew signatures, until stopped.

    \b
    lightdet-platform fleet watch lab --until-settled
    """

    def tell(event: Event) -> None:
        if terminal.result(event):
            terminal.say(f"{datetime.now():%H:%M:%S} {event}")

    lightdet.watch(name, every=every, until=until or None, tell=tell)
