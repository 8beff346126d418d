"""Plots of a search, as PNG files."""

import io
import math
from collections.abc import Mapping, Sequence
from itertools import accumulate

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from lightdet.spec.search import Range, SearchSpec
from lightdet.training.reporting import Trial

_BLUE, _GREY, _RED = "#1f6feb", "#8c959f", "#cf222e"


def search_plots(
    trials: Sequence[Trial], search: SearchSpec, importance: Mapping[str, float], frontier: Sequence[Trial]
) -> dict[str, bytes]:
    scored = [trial for trial in trials if trial.scores]
    figures = {
        "progress": _progress(scored),
        "effects": _effects(scored, search),
        "importance": _importance(importance),
    }
    if search.is_limited:
        figures["frontier"] = _frontier(scored, frontier)
    return {f"{name}.png": _png(figure) for name, figure in figures.items()}


def _png(figure: Figure) -> bytes:
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(stream := io.BytesIO(), format="png", dpi=110)
    return stream.getvalue()


def _single(title: str, x: str, y: str) -> tuple[Figure, Axes]:
    figure = Figure((7, 4), layout="constrained")
    return figure, figure.add_subplot(title=title, xlabel=x, ylabel=y)


def _by_fate(axes: Axes, trials: Sequence[Trial], places: Mapping[int, float]) -> None:
    for label, colour, own in (
        ("stopped early", _GREY, [t for t in trials if t.number and t.status != "completed"]),
        ("ran to the end", _BLUE, [t for t in trials if t.number and t.status == "completed"]),
        ("the default", _RED, [t for t in trials if not t.number]),
    ):
        axes.scatter([places[t.number] for t in own], [t.scores[-1] for t in own], color=colour, label=label, zorder=3)


def _progress(trials: Sequence[Trial]) -> Figure:
    figure, axes = _single("Progress", "minutes", "val AP")
    minutes = {trial.number: (trial.ended or 0) / 60 for trial in trials}
    in_order = sorted(trials, key=lambda trial: minutes[trial.number])
    best = list(accumulate((trial.scores[-1] for trial in in_order), max))
    axes.step(sorted(minutes.values()), best, where="post", color=_BLUE, alpha=0.5, label="the best so far")
    _by_fate(axes, trials, minutes)
    axes.legend(frameon=False)
    return figure


def _effects(trials: Sequence[Trial], search: SearchSpec) -> Figure:
    columns = min(3, len(search.space))
    rows = math.ceil(len(search.space) / columns)
    figure = Figure((3.4 * columns + 0.5, 2.8 * rows + 0.4), layout="constrained")
    figure.suptitle("Val AP at the first rung; the default is red")
    for place, (key, span) in enumerate(search.space.items(), 1):
        _effect(figure.add_subplot(rows, columns, place, xlabel=key), trials, key, span)
    return figure


def _effect(axes: Axes, trials: Sequence[Trial], key: str, span: Range) -> None:
    if span.choices:
        names = list(dict.fromkeys(map(str, [*span.choices, *(trial.params[key] for trial in trials)])))
        axes.set_xticks(range(len(names)), names, rotation=25, ha="right", parse_math=False)
    elif span.log:
        axes.set_xscale("log")
        axes.xaxis.set(major_locator=LogLocator(subs=(1, 2, 5)), minor_formatter=NullFormatter())
        axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    for trial in trials:
        value, colour = trial.params[key], _BLUE if trial.number else _RED
        if value is None and not span.choices:  # It was off, which has no place on the scale.
            axes.axhline(trial.scores[0], color=colour, linestyle=":")
        else:
            axes.scatter(names.index(str(value)) if span.choices else value, trial.scores[0], color=colour, s=18)


def _importance(shares: Mapping[str, float]) -> Figure:
    figure, axes = _single("Importance" if shares else "Too few trials to tell what matters", "share", "")
    axes.barh(list(shares)[::-1], list(shares.values())[::-1], color=_BLUE)
    return figure


def _frontier(trials: Sequence[Trial], frontier: Sequence[Trial]) -> Figure:
    figure, axes = _single("Accuracy and latency; the frontier is ringed", "ms on one core", "val AP")
    _by_fate(axes, trials, {trial.number: trial.latency_ms or 0 for trial in trials})
    for trial in frontier:
        point = trial.latency_ms or 0, trial.scores[-1]
        axes.scatter(*point, s=160, facecolors="none", edgecolors="black")
        axes.annotate(str(trial.number), point, (8, 6), textcoords="offset points")
    axes.legend(frameon=False)
    return figure
