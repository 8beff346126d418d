"""`models` and `ui`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

import lightdet
from lightdet.cli.common import command, data_options, html_option, sources_option

if TYPE_CHECKING:
    from lightdet.cli.terminal import Terminal


@click.group()
def models() -> None:
    """List, inspect, compare and export models."""


@command(models, "list")
def list_(terminal: Terminal) -> None:
    """List registered models, newest first.

    \b
    lightdet-platform models list
    """
    if terminal.result(versions := lightdet.list_models()):
        rows = [
            (v.model, v.preset, v.ap, v.ap50, f"{v.created.astimezone():%Y-%m-%d %H:%M}", ", ".join(v.aliases))
            for v in versions
        ]
        terminal.table(("model", "preset", "AP", "AP50", "created", "aliases"), rows)


@command(models)
@click.argument("model")
@click.option("--open", "in_browser", is_flag=True, help="Open its report in a browser.")
@click.option("--html", metavar="FILE.html", help="Save its report.")
def show(terminal: Terminal, model: str, in_browser: bool, html: str | None) -> None:
    """Show a model's scores and where it came from. MODEL is NAME, NAME/3, NAME@alias or a release.

    \b
    lightdet-platform models show parts/3 --open
    """
    details = lightdet.show_model(model)
    if in_browser or html:
        import webbrowser

        terminal.note(f"Wrote {(report := lightdet.save_report(details.model, html))}")
        if in_browser:
            webbrowser.open(report.absolute().as_uri())
    if terminal.result(details):
        made = "; val was held out by lightdet" * details.made_val
        terminal.say(
            f"{details.model}: {details.preset} at {details.size[0]}x{details.size[1]}",
            f"scores   AP {details.ap:.3f}, AP50 {details.ap50:.3f} on {details.metrics.images:,} val images",
            f"default  a score threshold of {details.score:g}",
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
@click.argument("names", nargs=-1, required=True, metavar="MODEL...")
@sources_option
@click.option("--split", help="train, val (the default), test or all.")
@click.option("--csv", metavar="FILE.csv", help="Also write the table for a spreadsheet.")
@data_options
@html_option
def compare(terminal: Terminal, names: tuple[str], csv: str | None, **options: Any) -> None:
    """Set models side by side on the same images, class by class, with a 95% interval on each difference.

    \b
    lightdet-platform models compare parts/1 parts/2
    lightdet-platform models compare parts/1 other.onnx --data my-dataset --split test
    """
    compared = terminal.page(lightdet.compare_models(*names, monitor=terminal, **options))
    if csv:
        compared.write_csv(csv)
    if terminal.result(compared):
        terminal.table(("AP", *compared.models), [(name, first.ap, *rest) for name, (first, *rest) in compared.rows])
        terminal.say(f"On {compared.images:,} images. The intervals cover the choice of images, and not of seeds.")


@command(models)
@click.argument("model")
@click.argument("out", metavar="OUT.onnx")
def export(terminal: Terminal, model: str, out: str) -> None:
    """Save a model's ONNX file, which is all that a device needs.

    \b
    lightdet-platform models export parts/3 parts.onnx
    """
    if terminal.result({"model": model, "path": (path := lightdet.export_model(model, out))}):
        terminal.say(f"Saved {path}")


@command(models)
@click.option("--classes", default=80, type=click.IntRange(1, 2000), show_default=True, help="Count for this many.")
def presets(terminal: Terminal, classes: int) -> None:
    """List the presets, with their parameters, multiply-adds and input size.

    \b
    lightdet-platform models presets --classes 3
    """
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
    """Serve MLflow's web interface on this machine, until Ctrl-C.

    \b
    lightdet-platform ui --port 5001
    """

    def ready(url: str) -> None:
        if terminal.result({"url": url}):
            terminal.say(f"MLflow is at {url}")

    lightdet.serve_ui(port, ready)
