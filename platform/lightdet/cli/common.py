"""What every command shares: `--json`, exit statuses, and the flags that name data."""

import functools
import sys
import time
from collections.abc import Callable, Iterable
from typing import Any

import click

from lightdet_edge.console import INTERRUPTED, explained
from lightdet_edge.errors import InputError, LightdetError

LAUNCHED = time.time() - time.process_time()
"""When this process began, near enough: until here it has done nothing but compute."""

Function = Callable[..., Any]


def command(group: click.Group | None = None, name: str | None = None) -> Callable[[Function], click.Command]:
    """Declare a command. It gets a `Terminal` as its first argument, and may raise `LightdetError`."""

    def declare(function: Function) -> click.Command:
        @click.option("--json", "as_json", is_flag=True, help="Print only JSON on standard output.")
        @functools.wraps(function)
        def run(as_json: bool, **options: Any) -> None:
            from lightdet.cli.terminal import Terminal

            terminal = Terminal(as_json)
            try:
                function(terminal, **options)
            except BrokenPipeError:
                raise
            except (LightdetError, OSError) as error:
                terminal.fail(explained(error))
                sys.exit(getattr(error, "exit_status", 1))
            except KeyboardInterrupt:
                sys.exit(INTERRUPTED)
            finally:
                terminal.close()

        return (group.command if group else click.command)(name)(run)

    return declare


def data_options(function: Function) -> Function:
    """Add the flags on how to read a dataset, and `--set`. They reach the command as one `settings` mapping."""

    @click.option("--images", multiple=True, metavar="DIR", help="Where the images are, if apart from the labels.")
    @click.option("--format", "format_", metavar="NAME", help="The label format, if a folder holds several.")
    @click.option(
        "--unlabelled", type=click.Choice(["background", "skip"]), help="What an image with no label file is."
    )
    @click.option("--set", "pairs", multiple=True, metavar="KEY=VALUE", help="Any key of the job file.")
    @functools.wraps(function)
    def run(*args: Any, images: tuple[str], format_: str, unlabelled: str, pairs: tuple[str], **options: Any) -> None:
        flags = {"data.images": list(images), "data.format": format_, "data.unlabelled": unlabelled}
        function(*args, settings=parse_settings(pairs) | {k: v for k, v in flags.items() if v}, **options)

    return run


def html_option(function: Function) -> Function:
    """Add `--html`. The command's result goes to `terminal.page`."""

    @click.option("--html", metavar="FILE.html", help="Also write the result as a page.")
    @functools.wraps(function)
    def run(terminal: Any, html: str | None, **options: Any) -> None:
        if html:  # Before the work, which may take hours.
            from lightdet.spec.documents import checked_suffix

            terminal.html = checked_suffix(html, ".html")
        function(terminal, **options)

    return run


def parse_settings(pairs: Iterable[str]) -> dict[str, Any]:
    return dict(map(_setting, pairs))


def _setting(pair: str) -> tuple[str, Any]:
    from lightdet.spec.documents import parse_yaml

    key, equals, value = (part.strip() for part in pair.partition("="))
    if not key or not equals:
        raise InputError(f"--set {pair}: write KEY=VALUE, as train.lr=0.002.")
    return key, parse_yaml(value, f"--set {key}")


preset_option = click.option("--preset", metavar="NAME", help="The architecture and recipe; see `models presets`.")
size_option = click.option("--size", metavar="320|320x192", help="The input size in pixels.")
sources_option = click.option(
    "--data",
    multiple=True,
    metavar="DATA",
    help="A dataset's folder, YAML or JSON file, zip or s3:// URL. Repeat to merge.",
)
