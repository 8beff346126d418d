"""`completion` and `schema`, for shells and editors."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

import click
from click.shell_completion import CompletionItem, get_completion_class

from lightdet.cli.common import command

if TYPE_CHECKING:
    from lightdet.cli.terminal import Terminal

_PATHS = {
    "file",
    "data",
    "sources",
    "images",
    "out",
    "save",
    "kit",
    "artifacts",
    "csv",
    "html",
    "root_key",
    "truth",
    "results",
}


@command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
def completion(terminal: Terminal, shell: str) -> None:
    """Print the script that makes a shell complete commands, flags, presets, jobs and fleets.

    \b
    eval "$(lightdet-platform completion bash)"
    """
    kind, root = get_completion_class(shell), click.get_current_context().find_root().command
    assert kind
    script = kind(root, {}, "lightdet-platform", "_LIGHTDET_PLATFORM_COMPLETE").source()
    if terminal.result({"script": script}):
        click.echo(script)


@command()
@click.argument("kind", type=click.Choice(["job", "fleet"]))
def schema(terminal: Terminal, kind: Any) -> None:
    """Print the JSON Schema of a job or fleet file, with which an editor completes and checks it.

    \b
    lightdet-platform schema job > job.schema.json
    """
    from lightdet.spec.schemas import file_schema

    click.echo(json.dumps(file_schema(kind), indent=1))


def _presets() -> Iterable[str]:
    from lightdet.spec.presets import PRESETS

    return PRESETS


def _stored(folder: str) -> Callable[[], Iterable[str]]:
    def names() -> Iterable[str]:
        from lightdet.store import open_store

        return open_store().children(folder)

    return names


def _completer(choices: Callable[[], Iterable[str]] | None) -> Callable[[Any, Any, str], list[Any]]:
    def complete(context: Any, parameter: Any, typed: str) -> list[Any]:
        return [name for name in choices() if name.startswith(typed)] if choices else [CompletionItem(typed, "file")]

    return complete


def add_completions(group: click.Group) -> None:
    """By the parameters' names, so that every command completes alike."""
    known = {"preset": _presets, "job": _stored("jobs"), "fleet": _stored("fleets")}
    for each in group.commands.values():
        if isinstance(each, click.Group):
            add_completions(each)
        for parameter in each.params:
            name = "fleet" if parameter.metavar == "FLEET" else parameter.name
            if name in known or name in _PATHS:
                parameter._custom_shell_complete = _completer(known.get(name or ""))
