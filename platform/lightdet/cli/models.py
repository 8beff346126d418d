"""`models` and `ui`."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

import lightdet
from lightdet.cli.common import command

if TYPE_CHECKING:
    from lightdet.cli.terminal import Terminal


@click.group()
def models() -> None:
    """List, inspect and export models."""


@command(models, "list")
def list_(terminal: Terminal) -> None:
    """List registered models, newest first."""
    if terminal.result(versions := lightdet.list_models()):
        rows = [
            (v.model, v.preset, v.ap, v.ap50, f"{v.created.astimezone():%Y-%m-%d %H:%M}", ", ".join(v.aliases))
            for v in versions
        ]
        terminal.table(("model", "preset", "AP", "AP50", "created", "aliases"), rows)


@command(models)
@click.argument("model")
def show(terminal: Terminal, model: str) -> None:
    """Show a model's scores and where it came from. MODEL is NAME, NAME/3, NAME@alias or a release."""
    if terminal.result(details := lightdet.show_model(model)):
        made = "; val was held out by lightdet" * details.made_val
        terminal.say(
            f"{details.model}: {details.preset} at {details.size[0]}x{details.size[1]}",
            f"scores   AP {details.ap:.3f}, AP50 {details.ap50:.3f} on {details.metrics.images:,} val images",
            f"job      {details.job}, epoch {details.best_epoch}, seed {details.spec['seed']}",
            f"dataset  {', '.join(details.spec['data']['sources'])} (hash {details.dataset_hash[:12]}{made})",
            f"MLflow   {details.model_uri} from run {details.run_id} at {details.tracking_uri}",
        )
        for entry in details.releases:
            overridden = f"; gate overridden: {entry.override}" if entry.override else ""
            terminal.say(
                f"release  {entry.release} to {entry.fleet}, {entry.created.astimezone():%Y-%m-%d %H:%M}{overridden}"
            )
        terminal.table(("class", "AP"), details.metrics.per_class.items())


@command(models)
@click.argument("model")
@click.argument("out", metavar="OUT.onnx")
def export(terminal: Terminal, model: str, out: str) -> None:
    """Save a model's ONNX file, which is all that a device needs."""
    if terminal.result({"model": model, "path": (path := lightdet.export_model(model, out))}):
        terminal.say(f"Saved {path}")


@command(models)
@click.option("--classes", default=80, type=click.IntRange(1, 2000), show_default=True, help="Count for this many.")
def presets(terminal: Terminal, classes: int) -> None:
    """List the presets, with their parameters, multiply-adds and input size."""
    if terminal.result(summaries := lightdet.list_presets(classes)):
        rows = [
            (
                s.preset,
                s.size,
                f"{s.parameters / 1e6:.2f} M",
                f"{s.multiply_adds / 1e9:.2f} G",
                "polygons" if s.polygons else "boxes",
                s.backbone + " (no published weights)" * (not s.pretrained),
            )
            for s in summaries
        ]
        terminal.table(("preset", "size", "parameters", "multiply-adds", "predicts", "backbone"), rows)


@command()
@click.option("--port", default=5000, type=click.IntRange(1, 65535), show_default=True)
def ui(terminal: Terminal, port: int) -> None:
    """Serve MLflow's web interface on this machine, until Ctrl-C."""

    def ready(url: str) -> None:
        if terminal.result({"url": url}):
            terminal.say(f"MLflow is at {url}")

    lightdet.serve_ui(port, ready)
