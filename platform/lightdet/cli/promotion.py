"""`promote`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

import lightdet
from lightdet.cli.common import command, data_options, html_option, sources_option

if TYPE_CHECKING:
    from lightdet.api.promotion import Promoted
    from lightdet.cli.terminal import Terminal
    from lightdet.fleet.gate import Verdict


@command()
@click.argument("model")
@click.option("--fleet", required=True)
@sources_option
@click.option("--kit", metavar="KIT.zip", help="Publish nothing, and save a kit for `lightdet-edge build` instead.")
@click.option("--artifact", "artifacts", multiple=True, metavar="BUILT.zip", help="What a bench device built.")
@click.option("--override", metavar="REASON", help="Publish even if the gate refuses. The reason is recorded.")
@click.option("--replace", is_flag=True, help="Take the place of a release that is still rolling out.")
@data_options
@html_option
def promote(
    terminal: Terminal, model: str, kit: str, artifacts: tuple[str], override: str, replace: bool, **options: Any
) -> None:
    """Build, measure and judge a model for each of a fleet's targets, and publish it if all pass.

    \b
    lightdet-platform promote parts/3 --fleet lab
    """
    from lightdet.fleet.gate import Refused

    if kit and (artifacts or override or terminal.html):
        raise lightdet.InputError("--kit publishes nothing, so it takes no --artifact, --override or --html.")
    if kit:
        if terminal.result(saved := lightdet.write_kit(model, kit, monitor=terminal, **options)):
            terminal.say(
                f"Saved {saved.kit}, for {', '.join(saved.targets)}. It holds the gate's images.",
                f"Next, on a bench device: lightdet-edge build {saved.kit.name}",
            )
        return
    try:
        promoted = lightdet.promote(
            model, artifacts=artifacts, override=override, replace=replace, monitor=terminal, **options
        )
    except Refused as refusal:
        if terminal.result({"error": str(refusal), "gate": terminal.page(refusal).verdicts}):
            _show_gate(terminal, refusal.verdicts)
        raise
    if terminal.result(terminal.page(promoted)):
        _show_gate(terminal, promoted.gate)
        show_release(terminal, promoted)


def _show_gate(terminal: Terminal, verdicts: list[Verdict]) -> None:
    from lightdet.fleet.gate import shown

    for verdict in verdicts:
        floats = f", {verdict.float_layers} layers in float" * bool(verdict.float_layers)
        speed = f", {verdict.p50_ms:.1f} ms" if verdict.p50_ms else ""
        title = f"{verdict.target} in {verdict.precision}{floats}{speed}{' (simulated)' * verdict.simulated}"
        if verdict.chosen:
            words = {True: "ok", False: "FAILED", None: ""}
            rows = [(f"  {c.check}", shown(c.value), c.limit, words[c.passed]) for c in verdict.checks]
            terminal.table((title, "value", "limit", ""), rows)
        else:
            terminal.say(
                f"{title}: passed over, {f'for its {verdict.failures[0].check}' if verdict.failures else 'as slower'}."
            )
    terminal.say()


def show_release(terminal: Terminal, promoted: Promoted) -> None:
    rows = [
        (a.target, a.precision, f"{a.size / 1e6:.1f} MB", "not yet verified" if a.ap is None else a.ap, a.uri)
        for a in promoted.artifacts
    ]
    terminal.table(("target", "precision", "size", "AP", "artifact"), rows)
    for artifact in promoted.artifacts:
        if artifact.host is None:
            terminal.say(
                f"Each {artifact.target} device builds its own engine. To build and verify it once, see --kit."
            )
    if promoted.override:
        terminal.say(f"The gate was overridden: {promoted.override}")
    has = "now" if promoted.job else "already"
    terminal.say(f"{promoted.fleet} {has} has release {promoted.release} of {promoted.model}.")
    if promoted.percent is not None:
        terminal.say(f"Its rollout is at {promoted.percent:g}%. Next: lightdet-platform fleet watch {promoted.fleet}")
