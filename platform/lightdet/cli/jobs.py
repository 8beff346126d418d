"""`jobs`, `prune` and `doctor`."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

import lightdet
from lightdet.cli.common import LAUNCHED, command
from lightdet.cli.training import detach_option, show_result

if TYPE_CHECKING:
    from lightdet.api.jobs import JobSummary
    from lightdet.cli.terminal import Terminal


@click.group()
def jobs() -> None:
    """List, inspect, cancel and resume jobs, wherever they run."""


def _table(terminal: Terminal, summaries: list[JobSummary]) -> None:
    rows = [(s.job, s.kind, s.status, s.epoch, s.model, f"{s.created.astimezone():%Y-%m-%d %H:%M}") for s in summaries]
    terminal.table(("job", "kind", "status", "epoch", "model", "created"), rows)


@command(jobs, "list")
def list_(terminal: Terminal) -> None:
    """List jobs, newest first.

    \b
    lightdet-platform jobs list
    """
    if terminal.result(summaries := lightdet.list_jobs()):
        _table(terminal, summaries)


@command(jobs)
@click.argument("job")
def status(terminal: Terminal, job: str) -> None:
    """Show one job, and why it failed if it did.

    \b
    lightdet-platform jobs status parts-20270104-120000-1a2b
    """
    if terminal.result(summary := lightdet.job_status(job)):
        _table(terminal, [summary])
        if summary.error:
            terminal.say(summary.error)


@command(jobs)
@click.argument("job")
@click.option("--follow", "-f", is_flag=True, help="Go on printing until the job ends.")
def logs(terminal: Terminal, job: str, follow: bool) -> None:
    """Print what the driver, Ray and the workers printed.

    \b
    lightdet-platform jobs logs parts-20270104-120000-1a2b --follow
    """
    for log in map(click.unstyle, lightdet.follow_job(job) if follow else [lightdet.job_log(job)]):
        if terminal.result({"job": job, "log": log}):
            terminal.say(log.expandtabs().removesuffix("\n"))


@command(jobs)
@click.argument("job")
def cancel(terminal: Terminal, job: str) -> None:
    """Stop a job. Its last checkpoint stays.

    \b
    lightdet-platform jobs cancel parts-20270104-120000-1a2b
    """
    if terminal.result(summary := lightdet.cancel(job)):
        _table(terminal, [summary])


@command(jobs)
@click.argument("job")
@detach_option
def resume(terminal: Terminal, job: str, detach: bool) -> None:
    """Go on from a stopped job's last checkpoint or trial. For a finished job, show its result.

    \b
    lightdet-platform jobs resume parts-20270104-120000-1a2b
    """
    show_result(terminal, lightdet.resume(job, detach=detach, monitor=terminal, launched=LAUNCHED))


@command()
@click.option("--older-than", default="14d", show_default=True, help="For stopped jobs, uploads and caches.")
@click.option("--dry-run", is_flag=True, help="Only say how much it would free.")
def prune(terminal: Terminal, older_than: str, dry_run: bool) -> None:
    """Delete old checkpoints, uploads and caches. Models and releases lose nothing.

    \b
    lightdet-platform prune --older-than 7d --dry-run
    """
    if terminal.result(pruned := lightdet.prune(older_than, dry_run=dry_run)):
        sizes = ", ".join(
            f"{getattr(pruned, name) / 1e6:,.0f} MB of {name}" for name in ("checkpoints", "uploads", "caches")
        )
        terminal.say(f"{'Would free' if dry_run else 'Freed'} {sizes}.")
        if pruned.kept_caches:
            terminal.say("A job is running on this machine, so the caches stay.")


@command()
def doctor(terminal: Terminal) -> None:
    """Check each service, the credentials, the GPU and the runtimes.

    \b
    lightdet-platform doctor
    """
    if terminal.result(found := lightdet.doctor()):
        terminal.say(*map(str, found))
    if failed := [each.part for each in found if each.ok is False]:
        raise lightdet.LightdetError(f"This needs mending: {', '.join(failed)}.")
