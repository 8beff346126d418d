"""`lightdet-platform`."""

import signal

import click

import lightdet
from lightdet.cli import data, fleets, jobs, models, prediction, quickstart


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(lightdet.__version__, prog_name="lightdet-platform")
def cli() -> None:
    """Train small object detectors, track them, and compile them for edge devices.

    \b
    lightdet-platform demo
    lightdet-platform submit --data my-dataset --name parts --time 10m
    """


for _command in (
    quickstart.demo,
    jobs.submit,
    jobs.jobs,
    data.data,
    prediction.predict,
    prediction.evaluate,
    models.models,
    models.ui,
    fleets.fleet,
    fleets.promote,
):
    cli.add_command(_command)


def main() -> None:
    # Being told to stop, or losing the terminal, cleans up as Ctrl-C does. Under nohup a hang-up stays ignored.
    for stop in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(stop) != signal.SIG_IGN:
            signal.signal(stop, signal.default_int_handler)
    cli()
