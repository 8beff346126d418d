"""`lightdet-edge`."""

import json
import sys
from pathlib import Path

import click

from lightdet_edge import __version__
from lightdet_edge.errors import LightdetError


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="lightdet-edge")
def cli() -> None:
    """What runs on a device."""


@cli.command()
@click.argument("kit", type=click.Path(path_type=Path))
@click.option("--out", default="built.zip", show_default=True, type=click.Path(path_type=Path))
@click.option("--target", help="Which of the kit's targets this device is, if it has several.")
@click.option("--cache", type=click.Path(path_type=Path), help="Where engines and kernel timings are kept.")
@click.option("--json", "as_json", is_flag=True, help="Print only JSON on standard output.")
def build(kit: Path, out: Path, target: str | None, cache: Path | None, as_json: bool) -> None:
    """Compile, run and time a kit from `lightdet-platform promote --kit` on this bench device."""
    from lightdet_edge.bundles import build_kit

    try:
        builds = build_kit(kit, out, cache, target)
    except (LightdetError, OSError) as error:
        click.echo(f"Error: {error}", err=True)
        sys.exit(getattr(error, "exit_status", 1))
    rows = [{"precision": each.order.precision, **each.measures.model_dump()} for each in builds if each.measures]
    if as_json:
        return click.echo(json.dumps({"out": str(out), "builds": rows}))
    for row in rows:
        verdict = "passes" if row["checks_error"] <= 1 else "FAILS"
        click.echo(
            f"{row['precision']}: {row['p50_ms']:.1f} ms, p95 {row['p95_ms']:.1f} ms; {verdict} its check inputs"
        )
    return click.echo(f"Next, where you promote: lightdet-platform promote MODEL --fleet FLEET --artifact {out}")
