"""`lightdet-edge`."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from lightdet_edge import __version__
from lightdet_edge.console import INTERRUPTED, explained, printable, stop_as_on_ctrl_c
from lightdet_edge.errors import LightdetError

if TYPE_CHECKING:
    from lightdet_edge.agent.state import DeviceStatus

Show = Callable[[Any, str], None]
"""Takes a result, and the same for people."""
_PATH = click.Path(path_type=Path)
_config = click.option("--config", required=True, type=_PATH, metavar="FILE", help="What `fleet enroll` wrote.")
_folder = click.option("--dir", "folder", required=True, type=_PATH, metavar="DIR", help="The agent's folder.")


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__, prog_name="lightdet-edge")
def cli() -> None:
    """Keep this device on its fleet's release, and detect with it.

    \b
    lightdet-edge sync --config camera-1.json --dir models
    lightdet-edge predict --dir models photo.jpg
    """


def _command(function: Callable[..., None]) -> click.Command:
    @click.option("--json", "as_json", is_flag=True, help="Print only JSON on standard output.")
    @functools.wraps(function)
    def run(as_json: bool, **options: Any) -> None:
        from pydantic_core import to_json

        shown: list[bool] = []

        def show(value: Any, text: str) -> None:
            click.echo(to_json(value) if as_json else printable(text))
            shown[:] = [True]

        try:
            function(show, **options)
        except BrokenPipeError:
            raise
        except (LightdetError, OSError) as error:
            if as_json and not shown:
                show({"error": printable(explained(error))}, "")
            click.echo(f"Error: {printable(explained(error))}", err=True)
            sys.exit(getattr(error, "exit_status", 1))
        except KeyboardInterrupt:
            sys.exit(INTERRUPTED)

    return cli.command()(run)


def _described(status: DeviceStatus) -> str:
    what = f"{status.model}, {status.target} in {status.precision}"
    running = f"Running {status.release} of fleet {status.fleet} ({what}): {status.path}"
    return running if status.release else "No release is installed."


def _with_trouble(status: DeviceStatus) -> str:
    return f"{_described(status)}\n{status.trouble}" if status.trouble else _described(status)


@_command
@_config
@_folder
def sync(show: Show, config: Path, folder: Path) -> None:
    """Make one pass: verify, download, check, switch and report.

    \b
    lightdet-edge sync --config camera-1.json --dir models
    """
    from lightdet_edge.agent.passes import Agent

    show(status := Agent(config, folder).sync(), _described(status))
    if status.trouble:
        raise LightdetError(str(status.trouble))


@_command
@_config
@_folder
@click.option("--every", default=60.0, type=click.FloatRange(0.05), show_default=True, help="Seconds between polls.")
def run(show: Show, config: Path, folder: Path, every: float) -> None:
    """Make passes until stopped, with jitter and back-off.

    \b
    lightdet-edge run --config camera-1.json --dir models
    """
    from lightdet_edge.agent.passes import Agent

    Agent(config, folder).run(every, lambda status: show(status, _with_trouble(status)))


@_command
@_folder
def status(show: Show, folder: Path) -> None:
    """Show the active release, and what the last pass met.

    \b
    lightdet-edge status --dir models
    """
    from lightdet_edge.agent.state import device_status

    show(found := device_status(folder), _with_trouble(found))


@_command
@_folder
@click.argument("sources", nargs=-1, required=True, metavar="SOURCE...")
@click.option("--score", type=click.FloatRange(0, 1), help="The lowest score to keep. By default the release's own.")
@click.option("--frames", type=click.IntRange(1), help="Stop each video or stream after this many.")
def predict(show: Show, folder: Path, sources: tuple[str], score: float | None, frames: int | None) -> None:
    """Detect in images, folders, videos and streams. On a stream it follows the agent, as an application does.

    \b
    lightdet-edge predict --dir models photos rtsp://camera.local/live
    """
    from lightdet_edge.following import Follower, load_installed
    from lightdet_edge.installed import DeviceFolder
    from lightdet_edge.sources import find_sources, predictions
    from lightdet_edge.video import is_live

    found, own = find_sources(sources), DeviceFolder(folder)
    live = any(map(is_live, found))
    detector = Follower(folder) if live else load_installed(own, own.require_active().current)
    for _, result in predictions(detector, found, score=score, frames=frames):
        show(result.to_json(), str(result))


@_command
@click.option("--config", type=_PATH, metavar="FILE", help="Also try the store, the signatures and the clock.")
@click.option("--dir", "folder", type=_PATH, metavar="DIR", help="Also check the agent's folder.")
def doctor(show: Show, config: Path | None, folder: Path | None) -> None:
    """Say what this board supports.

    \b
    lightdet-edge doctor --config camera-1.json --dir models
    """
    from lightdet_edge.agent.doctor import examine_disk, examine_fleet, examine_runtimes

    found = [
        *examine_runtimes(),
        *([examine_disk(folder)] if folder else []),
        *([examine_fleet(config)] if config else []),
    ]
    show(found, "\n".join(map(str, found)))
    if failed := [each.part for each in found if each.ok is False]:
        raise LightdetError(f"This needs mending: {', '.join(failed)}.")


@_command
@click.argument("kit", type=_PATH)
@click.option("--out", default="built.zip", show_default=True, type=_PATH)
@click.option("--target", help="Which of the kit's targets this device is, if it has several.")
@click.option("--cache", type=_PATH, help="Where engines and kernel timings are kept.")
def build(show: Show, kit: Path, out: Path, target: str | None, cache: Path | None) -> None:
    """Compile, run and time a kit from `lightdet-platform promote --kit` on this bench device.

    \b
    lightdet-edge build kit.zip --out built.zip
    """
    from lightdet_edge.bundles import build_kit

    builds = build_kit(kit, out, cache, target)
    rows = [{"precision": each.order.precision, **each.measures.model_dump()} for each in builds if each.measures]
    lines = [
        f"{row['precision']}: {row['p50_ms']:.1f} ms, p95 {row['p95_ms']:.1f} ms; "
        f"{'passes' if row['checks_error'] <= 1 else 'FAILS'} its check inputs"
        for row in rows
    ]
    lines.append(f"Next, where you promote: lightdet-platform promote MODEL --fleet FLEET --artifact {out}")
    show({"out": out, "builds": rows}, "\n".join(lines))


def main() -> None:
    stop_as_on_ctrl_c()
    cli()
