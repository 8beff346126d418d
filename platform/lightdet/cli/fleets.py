"""`fleet`: its settings, devices and keys."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

import lightdet
from lightdet.cli.common import Function, command, parse_settings

if TYPE_CHECKING:
    from lightdet.cli.terminal import Terminal


@click.group()
def fleet() -> None:
    """Create fleets, enrol their devices, and steer their rollouts."""


fleet_argument = click.argument("name", metavar="FLEET")


def _fleet_options(function: Function) -> Function:
    for option in (
        click.option("--set", "pairs", multiple=True, metavar="KEY=VALUE", help="Any key of the fleet file."),
        click.option("--file", metavar="FLEET.yaml", help="The fleet's targets, thresholds and policy."),
        click.option("--target", "targets", multiple=True, help="onnx-cpu, openvino-cpu, tensorrt-rtx or tensorrt."),
        fleet_argument,
    ):
        function = option(function)
    return function


@command(fleet)
@_fleet_options
def create(terminal: Terminal, name: str, pairs: tuple[str], **options: Any) -> None:
    """Create a fleet, with the targets that its devices need. The default is onnx-cpu.

    \b
    lightdet-platform fleet create lab --target onnx-cpu --target tensorrt-rtx
    lightdet-platform fleet create gates --file registry/jetson-orin.yaml
    """
    if terminal.result(summary := lightdet.create_fleet(name, settings=parse_settings(pairs), **options)):
        terminal.say(
            f"Created {name}, for {', '.join(summary.targets)}.",
            f"Its keys are in {summary.key_folder}. Back them up."
            if summary.key_folder
            else "Its keys are on another machine.",
            f"Next: lightdet-platform promote MODEL --fleet {name}",
        )


@command(fleet)
@_fleet_options
def update(terminal: Terminal, name: str, pairs: tuple[str], **options: Any) -> None:
    """Change a fleet. --file replaces all of its settings.

    \b
    lightdet-platform fleet update lab --set policy.min_ap=0.5
    """
    if terminal.result(summary := lightdet.update_fleet(name, settings=parse_settings(pairs), **options)):
        terminal.say(f"Updated {name}, for {', '.join(summary.targets)}.")


@command(fleet, "list")
def list_(terminal: Terminal) -> None:
    """List fleets and their releases.

    \b
    lightdet-platform fleet list
    """
    if terminal.result(summaries := lightdet.list_fleets()):
        rows = [(s.fleet, ", ".join(s.targets), s.model, s.release, s.percent and f"{s.percent:g}%") for s in summaries]
        terminal.table(("fleet", "targets", "model", "release", "rolling out"), rows)


@command(fleet)
@fleet_argument
@click.argument("device", required=False)
@click.option("--out", required=True, metavar="FILE", help="The device's file to write; with --csv, a folder.")
@click.option("--csv", metavar="DEVICES.csv", help="Many at once, under the columns device, target and canary.")
@click.option("--target", help="By default the device takes the best of the fleet's that it can run.")
@click.option("--canary", is_flag=True, help="Put it in the first stage of every rollout.")
@click.option("--replace", is_flag=True, help="Give an enrolled device a new file, which voids its old one.")
def enroll(terminal: Terminal, name: str, device: str, out: str, csv: str, replace: bool, **options: Any) -> None:
    """Add a device to a fleet, and write the file that its agent needs.

    \b
    lightdet-platform fleet enroll lab camera-1 --out camera-1.json
    lightdet-platform fleet enroll lab --csv devices.csv --out device-files
    """
    if bool(device) == bool(csv) or (csv and any(options.values())):
        raise lightdet.InputError("Give DEVICE, or else --csv, which has its own target and canary columns.")
    if csv:
        enrolled = lightdet.enroll_many(name, csv, out, replace=replace)
    else:
        enrolled = lightdet.enroll(name, device, out, replace=replace, **options)
    if terminal.result(enrolled):
        terminal.say(
            f"Enrolled {device or f'{len(enrolled.files):,} devices'}. Each file holds its device's own key.",
            f"Next, on the device: lightdet-edge sync --config {next(iter(enrolled.files.values()))} --dir models",
        )


@command(fleet)
@fleet_argument
@click.argument("devices", nargs=-1, required=True, metavar="DEVICE...")
def retire(terminal: Terminal, name: str, devices: tuple[str]) -> None:
    """Take devices out of a fleet.

    \b
    lightdet-platform fleet retire lab camera-1
    """
    lightdet.retire(name, *devices)
    if terminal.result({"fleet": name, "retired": devices}):
        terminal.say(
            f"Retired {', '.join(devices)}. Revoke their S3 credentials too, or they can still fetch releases."
        )


@command(fleet)
@fleet_argument
@click.option("--last", default=30, type=click.IntRange(1), show_default=True, help="How many changes to show.")
def history(terminal: Terminal, name: str, last: int) -> None:
    """Show who changed what, newest first.

    \b
    lightdet-platform fleet history lab --last 100
    """
    if terminal.result(changes := lightdet.fleet_history(name, last)):
        rows = [(c.number, f"{c.time.astimezone():%Y-%m-%d %H:%M}", c.by, c.action, c.detail) for c in changes]
        terminal.table(("", "time", "by", "change", ""), rows)


@command(fleet)
@fleet_argument
def renew(terminal: Terminal, name: str) -> None:
    """Sign a fleet's state again, so that it does not expire. Run it from cron, or keep `fleet watch` running.

    \b
    lightdet-platform fleet renew lab
    """
    if terminal.result(summary := lightdet.renew(name)):
        terminal.say(f"The signatures of {name} now last until {summary.expires.astimezone():%Y-%m-%d %H:%M}.")


@command(fleet)
@fleet_argument
@click.option("--root", is_flag=True, help="Replace the root key too.")
@click.option("--root-key", metavar="FILE", help="The root key, if it is kept offline.")
def rotate(terminal: Terminal, name: str, **options: Any) -> None:
    """Replace a fleet's signing key. Devices follow by themselves.

    \b
    lightdet-platform fleet rotate lab --root-key /media/safe/root-1a2b3c4d.pem
    """
    if terminal.result(summary := lightdet.rotate_keys(name, **options)):
        terminal.say(f"The new keys are in {summary.key_folder}. Back them up, and give them to the other operators.")
