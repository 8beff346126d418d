"""`data`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

import lightdet
from lightdet.cli.common import command, data_options, html_option, preset_option, size_option

if TYPE_CHECKING:
    from lightdet.cli.terminal import Terminal

_FINDINGS_SHOWN = 40


@click.group()
def data() -> None:
    """Check, look at and convert datasets."""


def _with(settings: dict[str, Any], **flags: Any) -> dict[str, Any]:
    return settings | {key: value for key, value in flags.items() if value is not None}


@command(data)
@click.argument("sources", nargs=-1, required=True, metavar="DATA...")
@preset_option
@size_option
@data_options
@html_option
def check(terminal: Terminal, sources: tuple[str], settings: dict[str, Any], **flags: Any) -> None:
    """Say what a dataset holds and what is wrong with it. Exits 0 when training can go ahead.

    \b
    lightdet-platform data check my-dataset
    lightdet-platform data check labels.json --images photos --size 640
    """
    report = lightdet.check_data(sources, settings=_with(settings, **flags), monitor=terminal)
    if terminal.result(terminal.page(report)):
        splits, held = report.splits, report.labelled
        terminal.say(
            f"{report.format}: {held.objects:,} labels of {len(report.classes)} classes, for {held.images:,} images."
        )
        if splits:
            totals = ("images", "backgrounds", "objects", "polygons", "ignored")
            rows = [[total, *(getattr(split, total) for split in splits.values())] for total in totals]
            rows += [[f"  {name}", *(split.per_class[name] for split in splits.values())] for name in report.classes]
            terminal.table(["", *splits], rows[:3] + rows[len(totals) :] + rows[3 : len(totals)])
        if sides := report.object_sides:
            terminal.say(
                f"At {report.size[0]}x{report.size[1]}, an object's shorter side is typically {sides['p50']:g} px; "
                f"nine in ten are from {sides['p5']:g} to {sides['p95']:g} px."
            )
        for finding in report.findings[:_FINDINGS_SHOWN]:
            terminal.say(f"{finding.severity}: {finding}")
        if len(report.findings) > _FINDINGS_SHOWN:
            terminal.say(f"... and {len(report.findings) - _FINDINGS_SHOWN:,} more, which --json lists.")
        if report.ok:
            terminal.say("Training can go ahead.")
    if not report.ok:
        first = next(finding for finding in report.findings if finding.severity == "error")
        raise lightdet.InputError(f"Training cannot go ahead. The first error: {first}")


@command(data)
@click.argument("sources", nargs=-1, required=True, metavar="DATA...")
@click.argument("out")
@click.option("--to", required=True, type=click.Choice(["coco", "voc", "yolo"]))
@data_options
def convert(terminal: Terminal, sources: tuple[str], out: str, **options: Any) -> None:
    """Write a dataset in another format, into a new folder.

    \b
    lightdet-platform data convert my-dataset my-dataset-coco --to coco
    """
    if terminal.result(converted := lightdet.convert_data(sources, out, monitor=terminal, **options)):
        counts = ", ".join(f"{number:,} in {name}" for name, number in converted.images.items())
        terminal.say(*converted.losses, f"Wrote {converted.out} as {converted.format}. Images: {counts}.")


@command(data)
@click.argument("sources", nargs=-1, required=True, metavar="DATA...")
@click.option("--out", default="preview.jpg", show_default=True, help="The picture to save.")
@click.option("--split", default="train", show_default=True)
@click.option("--count", default=16, type=click.IntRange(1, 100), show_default=True, help="Images on the sheet.")
@click.option("--augment", is_flag=True, help="Show them as training sees them.")
@preset_option
@size_option
@data_options
def preview(
    terminal: Terminal, sources: tuple[str], settings: dict[str, Any], preset: str, size: str, **options: Any
) -> None:
    """Save a sheet of labelled images.

    \b
    lightdet-platform data preview my-dataset --augment
    """
    path = lightdet.preview_data(
        sources, settings=_with(settings, preset=preset, size=size), monitor=terminal, **options
    )
    if terminal.result({"picture": path}):
        terminal.say(f"Saved {path}")


@command(data)
@click.argument("sources", nargs=-1, required=True, metavar="DATA...")
@click.option("--out", default="anchors.jpg", show_default=True, help="The picture to save.")
@preset_option
@size_option
@data_options
def anchors(terminal: Terminal, sources: tuple[str], out: str, settings: dict[str, Any], **flags: Any) -> None:
    """Fit a preset's anchors to a dataset, and draw them with each level's grid.

    \b
    lightdet-platform data anchors my-dataset --preset yolov3
    """
    if terminal.result(
        report := lightdet.fit_anchors(sources, out, settings=_with(settings, **flags), monitor=terminal)
    ):
        rows = [(level.stride, "  ".join(f"{w:.0f}x{h:.0f}" for w, h in level.anchors)) for level in report.levels]
        terminal.table(("stride", f"anchors at {report.size[0]}x{report.size[1]}"), rows)
        terminal.say(
            f"Best possible recall {report.best_possible_recall:.3f}; "
            f"mean IoU with the best anchor {report.mean_iou:.3f}.",
            f"Saved {report.picture}",
        )
