"""`lightdet-platform`."""

import click

import lightdet
from lightdet.cli import data, editors, jobs, models, prediction, promotion, quickstart, rollouts, training
from lightdet_edge.console import stop_as_on_ctrl_c


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(lightdet.__version__, prog_name="lightdet-platform")
def cli() -> None:
    """Train small object detectors, track them, compile them for edge devices and roll them out.

    \b
    lightdet-platform demo
    lightdet-platform submit --data my-dataset --name parts --time 10m
    """


for _command in (
    quickstart.demo,
    training.submit,
    training.tune,
    jobs.prune,
    jobs.doctor,
    jobs.jobs,
    data.data,
    prediction.predict,
    prediction.evaluate,
    models.models,
    models.ui,
    rollouts.fleet,
    promotion.promote,
    editors.completion,
    editors.schema,
):
    cli.add_command(_command)
editors.add_completions(cli)


def main() -> None:
    stop_as_on_ctrl_c()
    cli()
