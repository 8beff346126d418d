"""`fleet` and `promote`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

import lightdet
from lightdet.cli.common import command, data_options, sources_option

if TYPE_CHECKING:
    from lightdet.api.fleets import Promoted
    from lightdet.cli.terminal import Terminal


@click.group()
def fleet() -> None:
    """Create and list fleets."""


@command(fleet)
@click.argument("name", metavar="FLEET")
@click.option(
    "--target", "targets", multiple=True, help="onnx-cpu (the default), openvino-cpu, tensorrt-rtx or tensorrt."
)
@click.option("--file", metavar="FLEET.yaml", help="A file with the fleet's `targets`.")
def create(terminal: Terminal, name: str, **options: Any) -> None:
    """Create a fleet, with the targets that its devices need.

    \b
    lightdet-platform fleet create lab --target onnx-cpu --target tensorrt-rtx
    """
    if terminal.result(summary := lightdet.create_fleet(name, **options)):
        terminal.say(
            f"{name} takes {', '.join(summary.targets)}.", f"Next: lightdet-platform promote MODEL --fleet {name}"
        )


@command(fleet, "list")
def list_(terminal: Terminal) -> None:
    """List fleets and their releases."""
    if terminal.result(summaries := lightdet.list_fleets()):
        rows = [(s.fleet, ", ".join(s.targets), s.model, s.release) for s in summaries]
        terminal.table(("fleet", "targets", "model", "release"), rows)


@command()
@click.argument("model")
@click.option("--fleet", required=True)
@sources_option
@data_options
def promote(terminal: Terminal, model: str, **options: Any) -> None:
    """Build a model for each of a fleet's targets, and publish the release.

    \b
    lightdet-platform promote parts/3 --fleet lab
    """
    if terminal.result(promoted := lightdet.promote(model, monitor=terminal, **options)):
        show_release(terminal, promoted)


def show_release(terminal: Terminal, promoted: Promoted) -> None:
    rows = [
        (a.target, a.precision, f"{a.size / 1e6:.1f} MB", "not verified" if a.ap is None else a.ap, a.uri)
        for a in promoted.artifacts
    ]
    terminal.table(("target", "precision", "size", "AP", "artifact"), rows)
    terminal.say(f"{promoted.fleet} now has release {promoted.release} of {promoted.model}.")
