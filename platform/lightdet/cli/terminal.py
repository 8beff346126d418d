"""What a command shows: results on standard output, and progress on standard error."""

import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from pydantic_core import to_json

from lightdet.training.reporting import EpochRecord, Monitor, Progress, Trial
from lightdet_edge.console import printable

if TYPE_CHECKING:
    import rich.progress

_PLAIN_LINE_SECONDS = 15


class Terminal(Monitor):
    """A live bar on a terminal, and plain lines elsewhere."""

    def __init__(self, as_json: bool) -> None:
        self.as_json = as_json
        self.html: Path | None = None
        self._live = sys.stderr.isatty()
        self._bar: rich.progress.Progress | None = None
        self._board: list[str] = []
        self._ended: set[int] = set()
        self._ap = self._left = ""
        self._printed_at, self._answered = time.time(), False

    def result(self, value: Any) -> bool:
        """Print `value` if JSON was asked for. Returns true if the caller should print for people instead."""
        self.close()
        if self.as_json:
            click.echo(to_json(value))
        self._answered = True
        return not self.as_json

    def page[PageT](self, result: PageT) -> PageT:
        """Write it as a page, if that was asked for."""
        if self.html:
            from lightdet.api.pages import write_page

            self.note(f"Wrote {write_page(result, self.html)}")  # type: ignore[arg-type]
        return result

    def say(self, *lines: str) -> None:
        click.echo(printable("\n".join(lines)))

    def table(self, headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
        for number, line in enumerate(_lines(headings, rows)):
            click.secho(line, bold=number == 0)

    def fail(self, message: str) -> None:
        if not self._answered:
            self.result({"error": printable(message)})
        click.echo(click.style("Error: ", "red", bold=True) + printable(message), err=True)

    def note(self, message: str) -> None:
        if self._bar:
            self._bar.console.print(printable(message), markup=False, highlight=False, emoji=False, soft_wrap=True)
        else:
            click.echo(printable(message), err=True)
        self._printed_at = time.time()

    def progress(self, progress: Progress) -> None:
        if progress.seconds_left is not None:
            self._left = f"{timedelta(seconds=round(progress.seconds_left))} left"
        figures = (
            [f"epoch {progress.epoch}", f"loss {progress.loss:.3f}", self._ap, self._left]
            if progress.loss is not None
            else []
        )
        detail = "  ".join(filter(None, figures))
        if self._live:
            bar = self._bar or self._open_bar()
            bar.update(bar.task_ids[0], description=progress.activity, completed=progress.fraction, detail=detail)
        elif time.time() - self._printed_at > _PLAIN_LINE_SECONDS:
            self.note(f"{progress.activity} {progress.fraction:.0%}  {detail}".rstrip())

    def epoch(self, record: EpochRecord) -> None:
        if metrics := record.metrics:
            self._ap = f"AP {metrics.ap:.3f}  AP50 {metrics.ap50:.3f}"
        if not self._live and metrics:
            speed = f"{record.images_per_second:.0f} images/s"
            self.note(
                f"epoch {record.epoch}  loss {sum(record.losses.values()):.3f}  {self._ap}  {speed}  {self._left}"
            )

    def trials(self, trials: Sequence[Trial]) -> None:
        from lightdet.reports.trials import leaderboard, shown_value

        self._board = _lines(*leaderboard(trials)) if trials else []
        for trial in trials:
            if trial.status != "running" and trial.number not in self._ended and (trial.error or not self._live):
                self._ended.add(trial.number)
                params = " ".join(f"{key}={shown_value(value)}" for key, value in trial.params.items())
                self.note(f"trial {trial.number} {trial.status}: {trial.error or f'AP {trial.ap:.3f}'}  {params}")

    def _open_bar(self) -> "rich.progress.Progress":
        from rich import progress
        from rich.console import Console
        from rich.text import Text

        terminal = self

        class Display(progress.Progress):
            def get_renderables(self) -> Iterator[Any]:
                yield from (Text(line, no_wrap=True) for line in terminal._board)
                yield from super().get_renderables()

        columns = "{task.description}", progress.BarColumn(20), progress.TaskProgressColumn(), "{task.fields[detail]}"
        self._bar = Display(
            progress.SpinnerColumn(), *columns, console=Console(stderr=True), transient=True, refresh_per_second=4
        )
        self._bar.add_task("", total=1, detail="")
        self._bar.start()
        return self._bar

    def close(self) -> None:
        if self._bar:
            self._bar.stop()
            self._bar = None


def _lines(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> list[str]:
    from rich.cells import cell_len

    cells = [[_cell(value) for value in row] for row in (headings, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    padded = ([cell + " " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)] for row in cells)
    return ["  ".join(row).rstrip() for row in padded]


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.3f}"
    return "-" if value is None else printable(value).replace("\n", " ")
