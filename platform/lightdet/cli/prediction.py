"""`predict` and `evaluate`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

import lightdet
from lightdet.cli.common import command, data_options, sources_option

if TYPE_CHECKING:
    from lightdet.cli.terminal import Terminal
    from lightdet_edge.sources import Prediction


@command()
@click.argument("model")
@click.argument("sources", nargs=-1, required=True, metavar="SOURCE...")
@click.option("--score", type=click.FloatRange(0, 1), help="The lowest score to keep. By default the model's own.")
@click.option("--save", metavar="DIR", help="Draw the detections into this folder.")
@click.option("--to", type=click.Choice(["coco", "yolo", "voc"]), help="Save labels for people to correct instead.")
@click.option("--frames", type=click.IntRange(1), help="Stop each video or stream after this many.")
def predict(terminal: Terminal, model: str, sources: tuple[str], **options: Any) -> None:
    """Detect objects in images, folders, videos and streams. MODEL is NAME, NAME/3, NAME@alias or an .onnx file.

    \b
    lightdet-platform predict parts photos --save pictures
    lightdet-platform predict parts.onnx rtsp://camera.local/live --frames 100
    """

    def show(result: Prediction) -> None:
        if terminal.result(result.to_json()):
            terminal.say(str(result))

    lightdet.predict(model, *sources, each=show, **options)
    if options["save"]:
        terminal.note(f"Saved {'model-labelled data' if options['to'] else 'pictures'} in {options['save']}")


@command()
@click.argument("model", required=False)
@sources_option
@click.option("--split", help="train, val (the default), test or all.")
@click.option("--truth", metavar="GT.json", help="COCO truth, to score a results file with no model.")
@click.option("--results", metavar="RESULTS.json", help="COCO results.")
@data_options
def evaluate(terminal: Terminal, model: str, data: tuple[str], truth: str, results: str, **options: Any) -> None:
    """Give the COCO metrics of a model on a dataset, or of a results file.

    \b
    lightdet-platform evaluate parts --data my-dataset --split test
    lightdet-platform evaluate --truth truth.json --results results.json
    """
    if model and data and not (truth or results):
        metrics = lightdet.evaluate(model, data, monitor=terminal, **options)
    elif truth and results and not (model or data):
        metrics = lightdet.evaluate_results(truth, results)
    else:
        raise lightdet.InputError("Give MODEL and --data, or else --truth and --results.")
    if terminal.result(metrics.model_dump(exclude={"mask_ap", "mask_ap50"} if metrics.mask_ap is None else None)):
        terminal.table(("class", "AP"), metrics.per_class.items())
        terminal.say(
            f"AP {metrics.ap:.3f}, AP50 {metrics.ap50:.3f}, AP75 {metrics.ap75:.3f} on {metrics.images:,} images."
        )
        if metrics.mask_ap is not None:
            terminal.say(f"Mask AP {metrics.mask_ap:.3f}, mask AP50 {metrics.mask_ap50:.3f}.")
