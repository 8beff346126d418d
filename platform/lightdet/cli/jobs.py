"""`submit` and `jobs`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

import lightdet
from lightdet.cli.common import LAUNCHED, command, data_options, preset_option, size_option, sources_option

if TYPE_CHECKING:
    from lightdet.api.jobs import JobSummary, Trained
    from lightdet.cli.terminal import Terminal


@command()
@click.argument("file", required=False, metavar="[JOB.yaml]")
@sources_option
@click.option("--name", help="The name to register the model under.")
@preset_option
@click.option("--epochs", metavar="N", help="Train for this many epochs. Such a run repeats exactly on CPUs.")
@click.option("--time", metavar="10m", help="Or fit the whole command into this long.")
@size_option
@click.option("--workers", metavar="N", help="DDP workers. By default one for each GPU, or for every four cores.")
@click.option("--seed", metavar="N", help="Decides the starting weights, the data order and the augmentation.")
@click.option("--init", metavar="MODEL", help="Fine-tune a registered model.")
@data_options
def submit(terminal: Terminal, file: str | None, data: tuple[str], **options: Any) -> None:
    """Train a detector and register its best epoch.

    \b
    lightdet-platform submit --data my-dataset --name parts --time 10m
    lightdet-platform submit job.yaml --set train.lr=0.002
    """
    show_trained(terminal, lightdet.submit(file, data=data or None, monitor=terminal, launched=LAUNCHED, **options))


def show_trained(terminal: Terminal, trained: Trained) -> None:
    if terminal.result(trained):
        metrics = trained.metrics
        masks = "" if metrics.mask_ap is None else f", mask AP {metrics.mask_ap:.3f}"
        terminal.say(
            f"Registered {trained.model}: AP {metrics.ap:.3f}, AP50 {metrics.ap50:.3f}{masks} on val, "
            f"from epoch {trained.best_epoch} of {trained.epochs}.",
            f"Next: lightdet-platform predict {trained.model} IMAGES --save pictures",
            f"  or: lightdet-platform promote {trained.model} --fleet FLEET",
        )


@click.group()
def jobs() -> None:
    """List, inspect and resume jobs."""


def _table(terminal: Terminal, summaries: list[JobSummary]) -> None:
    rows = [(s.job, s.kind, s.status, s.epoch, s.model, f"{s.created.astimezone():%Y-%m-%d %H:%M}") for s in summaries]
    terminal.table(("job", "kind", "status", "epoch", "model", "created"), rows)


@command(jobs, "list")
def list_(terminal: Terminal) -> None:
    """List jobs, newest first."""
    if terminal.result(summaries := lightdet.list_jobs()):
        _table(terminal, summaries)


@command(jobs)
@click.argument("job")
def status(terminal: Terminal, job: str) -> None:
    """Show one job, and why it failed if it did."""
    if terminal.result(summary := lightdet.job_status(job)):
        _table(terminal, [summary])
        if summary.error:
            terminal.say(summary.error)


@command(jobs)
@click.argument("job")
def logs(terminal: Terminal, job: str) -> None:
    """Print what Ray and the workers printed."""
    log = click.unstyle(lightdet.job_log(job))
    if terminal.result({"job": job, "log": log}):
        terminal.say(log.expandtabs())


@command(jobs)
@click.argument("job")
def resume(terminal: Terminal, job: str) -> None:
    """Go on from a stopped job's last checkpoint."""
    show_trained(terminal, lightdet.resume(job, monitor=terminal, launched=LAUNCHED))
