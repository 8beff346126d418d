"""`submit` and `tune`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

import lightdet
from lightdet.cli.common import (
    LAUNCHED,
    Function,
    command,
    data_options,
    html_option,
    preset_option,
    size_option,
    sources_option,
)

if TYPE_CHECKING:
    from lightdet.api.jobs import JobSummary
    from lightdet.api.training import Trained, Tuned
    from lightdet.cli.terminal import Terminal

detach_option = click.option("--detach", is_flag=True, help="Return once the job has started.")


def _job_options(function: Function) -> Function:
    options = (
        click.argument("file", required=False, metavar="[JOB.yaml]"),
        sources_option,
        click.option("--name", help="The name to register the model under."),
        preset_option,
        click.option("--epochs", metavar="N", help="Train for this many epochs. Such a run repeats exactly on CPUs."),
        click.option("--time", metavar="10m", help="Or fit the whole command into this long."),
        size_option,
        click.option("--workers", metavar="N", help="DDP workers. By default one for each GPU, or as suits the cores."),
        click.option("--seed", metavar="N", help="Decides the starting weights, the data order and the augmentation."),
        click.option("--init", metavar="MODEL", help="Fine-tune a registered model."),
        detach_option,
        data_options,
    )
    for option in reversed(options):
        function = option(function)
    return function


@command()
@_job_options
def submit(terminal: Terminal, file: str | None, data: tuple[str], **options: Any) -> None:
    """Train a detector and register its best epoch.

    \b
    lightdet-platform submit --data my-dataset --name parts --time 10m
    lightdet-platform submit job.yaml --set train.lr=0.002
    """
    show_result(terminal, lightdet.submit(file, data=data or None, monitor=terminal, launched=LAUNCHED, **options))


@command()
@click.option("--trials", metavar="N", help="The most settings to try. By default as many as the time allows.")
@click.option("--out", metavar="DIR", help="A folder for the plots and the winner's job file.")
@_job_options
@html_option
def tune(terminal: Terminal, file: str | None, data: tuple[str], **options: Any) -> None:
    """Search mining, anchors, learning rate and augmentation, then train and register the winner.

    \b
    lightdet-platform tune --data my-dataset --name parts --time 15m
    lightdet-platform tune jobs/search-ssd.yaml --data my-dataset --set search.max_latency_ms=10
    """
    if options["detach"] and (terminal.html or options["out"]):
        raise lightdet.InputError(
            "A detached search has no result yet. Once it ends, `jobs resume JOB` saves its files."
        )
    show_result(
        terminal, terminal.page(lightdet.tune(file, data=data or None, monitor=terminal, launched=LAUNCHED, **options))
    )


def show_result(terminal: Terminal, result: Trained | JobSummary) -> None:
    from lightdet.api.training import Trained, Tuned

    if not terminal.result(result):
        return
    if not isinstance(result, Trained):
        terminal.say(f"Started {result.job}.", f"Next: lightdet-platform jobs status {result.job}")
        return
    if isinstance(result, Tuned):
        _show_search(terminal, result)
    metrics = result.metrics
    masks = "" if metrics.mask_ap is None else f", mask AP {metrics.mask_ap:.3f}"
    terminal.say(
        f"Registered {result.model}: AP {metrics.ap:.3f}, AP50 {metrics.ap50:.3f}{masks} on val, "
        f"from epoch {result.best_epoch} of {result.epochs}.",
        f"Next: lightdet-platform models show {result.model} --open",
        f"  or: lightdet-platform predict {result.model} IMAGES --save pictures",
        f"  or: lightdet-platform promote {result.model} --fleet FLEET",
    )


def _show_search(terminal: Terminal, tuned: Tuned) -> None:
    from lightdet.reports.trials import leaderboard, trial_table

    terminal.table(*leaderboard(tuned.trials))
    if tuned.frontier:
        terminal.say("", "The frontier of accuracy and latency:")
        terminal.table(*trial_table([tuned.trials[number] for number in tuned.frontier]))
    terminal.say("", tuned.verdict, f"Its job file and the plots are in {tuned.job_file.parent}")
    if tuned.test:
        terminal.say(f"On test, which chose nothing: AP {tuned.test.ap:.3f}, AP50 {tuned.test.ap50:.3f}.")
