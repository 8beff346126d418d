"""A search's trials, as rows."""

from collections.abc import Sequence

from lightdet.training.reporting import Trial

Table = tuple[list[str], list[list[object]]]
_LEADERS = 8


def shown_value(value: object) -> str:
    return "off" if value is None else f"{value:g}" if isinstance(value, float) else str(value)


def trial_table(trials: Sequence[Trial]) -> Table:
    is_timed = any(trial.latency_ms for trial in trials)
    keys = [key.removeprefix("model.").removeprefix("train.") for key in trials[0].params]
    rows: list[list[object]] = [
        [
            trial.number or "default",
            trial.status,
            trial.ap,
            *[trial.latency_ms, trial.size_mb] * is_timed,
            *map(shown_value, trial.params.values()),
        ]
        for trial in trials
    ]
    return ["trial", "status", "AP", *["ms", "MB"] * is_timed, *keys], rows


def leaderboard(trials: Sequence[Trial]) -> Table:
    """The best, those that ran further first; and the default, wherever it stands."""
    ranked = sorted(trials, key=lambda trial: trial.standing, reverse=True)
    return trial_table([trial for place, trial in enumerate(ranked) if place < _LEADERS or not trial.number])
