"""`demo`."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

import lightdet
from lightdet.cli.common import command
from lightdet.cli.promotion import show_release

if TYPE_CHECKING:
    from lightdet.cli.terminal import Terminal


@command()
@click.option("--out", default="lightdet-demo", show_default=True, help="A folder for the dataset and the picture.")
def demo(terminal: Terminal, out: str) -> None:
    """Draw a dataset of shapes, train on it, promote the model to a device and picture its detections.

    \b
    lightdet-platform demo
    """
    if terminal.result(result := lightdet.demo(out, monitor=terminal)):
        terminal.say(f"Registered {result.trained.model}: AP {result.trained.metrics.ap:.3f} on val.")
        show_release(terminal, result.promoted)
        terminal.say(
            f"A device has installed it, in {out}/camera-1. Its detections are in {result.picture}",
            "Next: lightdet-platform submit --data YOUR-DATASET --name NAME --time 10m",
        )
