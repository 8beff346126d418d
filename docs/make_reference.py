"""Writes reference.md and the JSON Schemas from the commands and the specs: `make reference`."""

import inspect
import json
from collections.abc import Iterator
from pathlib import Path
from typing import get_args

import click
from pydantic import BaseModel
from pydantic_core import to_json

from lightdet import api
from lightdet.api.training import JobArguments
from lightdet.cli.main import cli
from lightdet.spec.base import sections_in
from lightdet.spec.fleet import FleetSpec
from lightdet.spec.schemas import file_schema
from lightdet.spec.search import JobFile
from lightdet_edge.cli import cli as edge_cli

ROOT = Path(__file__).parents[1]
INTRODUCTION = """`make reference` writes this page. Every command also takes `--json` and `--help`.

For Tab completion, add `eval "$(lightdet-platform completion bash)"` to your shell's start-up file; `zsh` and `fish`
work alike. For an editor's, begin a job file with `# yaml-language-server: $schema=job.schema.json`. The schemas of
[jobs](job.schema.json) and [fleets](fleet.schema.json) are here, and `lightdet-platform schema` prints them."""


def cell(text: str) -> str:
    return " ".join(text.split()).replace("|", "\\|")


def commands(command: click.Command, path: str) -> Iterator[tuple[str, click.Command]]:
    if isinstance(command, click.Group):
        for name, each in sorted(command.commands.items()):
            yield from commands(each, f"{path} {name}")
    else:
        yield path, command


def command_lines(path: str, command: click.Command) -> Iterator[str]:
    context = click.Context(command, info_name=path)
    summary, _, examples = inspect.cleandoc(command.help or "").partition("\b")
    yield from (f"### `{' '.join([path, *command.collect_usage_pieces(context)[1:]])}`", "", summary.strip(), "")
    yield from ("```sh", examples.strip(), "```", "")
    if flags := [
        record for each in command.params if each.name != "as_json" and (record := each.get_help_record(context))
    ]:
        yield from ("| flag | meaning |", "| --- | --- |", *(f"| `{cell(a)}` | {cell(b)} |" for a, b in flags), "")


def key_lines(schema: type[BaseModel], prefix: str = "") -> Iterator[str]:
    for name, field in schema.model_fields.items():
        sections, default = sections_in(field.annotation), field.default
        if name != "format_version" and not (sections and isinstance(default, BaseModel)):
            shown = "" if field.is_required() or sections else f"`{to_json(default).decode()}`"
            yield f"| `{prefix}{name}` | {shown} | {cell(field.description or '')} |"
        for section in sections:
            step = "[]." if isinstance(default, list) else ".KEY." if isinstance(default, dict) else "."
            if name != "data" or schema is not FleetSpec:
                yield from key_lines(section, prefix + name + step)


def function_line(name: str) -> str:
    function = getattr(api, name)
    signature = inspect.signature(function)
    parameters = [each.replace(annotation=each.empty) for each in signature.parameters.values()]
    if "job" in signature.parameters and parameters[-1].kind is parameters[-1].VAR_KEYWORD:
        parameters[-1:] = [
            inspect.Parameter(key, inspect.Parameter.KEYWORD_ONLY, default=None) for key in JobArguments.__annotations__
        ]
    shown = str(inspect.Signature(parameters)).replace(repr(print), "print")
    result = (*get_args(signature.return_annotation), signature.return_annotation)[0]
    fields = ", ".join(f"`{field}`" for field in getattr(result, "model_fields", ()))
    summary = (inspect.getdoc(function) or "").partition("\n\n")[0]
    return f"| `{name}{shown}` | {cell(summary)} | {fields} |"


def reference() -> Iterator[str]:
    yield from (
        "# Reference",
        "",
        INTRODUCTION,
        "",
    )
    for title, program, name in (("Commands", cli, "lightdet-platform"), ("On a device", edge_cli, "lightdet-edge")):
        yield from (f"## {title}", "")
        for path, command in commands(program, name):
            yield from command_lines(path, command)
    yield from ("## Python", "", "The functions of `lightdet`. `help()` on one explains its arguments.", "")
    yield from ("| function | what it does | fields of its result |", "| --- | --- | --- |")
    yield from (*map(function_line, sorted(api.NAMES - {"Monitor"})), "")
    for title, schema in (("The job file", JobFile), ("The fleet file", FleetSpec)):
        yield from (f"## {title}", "", *["A preset changes some of these defaults.", ""] * (schema is JobFile))
        yield from ("| key | default | meaning |", "| --- | --- | --- |", *key_lines(schema), "")


def generated() -> dict[Path, str]:
    schemas = {
        ROOT / f"docs/{kind}.schema.json": json.dumps(file_schema(kind), indent=1) + "\n" for kind in ("job", "fleet")
    }
    return schemas | {ROOT / "docs/reference.md": "\n".join(reference())}


if __name__ == "__main__":
    for file, text in generated().items():
        file.write_text(text)
