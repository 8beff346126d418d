"""A search's own record, from which it resumes, and what follows from it."""

import math

from lightdet.jobs.records import JobFolder
from lightdet.training.reporting import Trial
from lightdet_edge.stored import Stored

LOG = "search.json"
RUNGS = (1 / 3, 1.0)
"""The shares of a trial's length at which it is validated. Two in three stop at the first."""
MARGIN = 0.005
"""The AP by which a trial must beat the default. Less is within the spread between seeds."""


class SearchLog(Stored):
    length: dict[str, str | int | None]
    """Each trial's `time` or `epochs`."""
    slots: int
    seconds: float = 0.0
    """Of the budget, so far."""
    trials: list[Trial] = []
    winner: int | None = None


def read_log(folder: JobFolder) -> SearchLog | None:
    return folder.store.read(folder.key(LOG), SearchLog)


def choose_winner(trials: list[Trial]) -> Trial | None:
    """Among those that ran to the end. The default, which is the first, stands unless it is clearly beaten."""
    complete = [trial for trial in trials if trial.status == "completed"]
    complete = complete or [trial for trial in trials if trial.status == "stopped"]
    best = max(complete, key=lambda trial: trial.scores[-1], default=None)
    if best and trials[0] in complete and best.scores[-1] < trials[0].scores[-1] + MARGIN:
        return trials[0]
    return best


def frontier(trials: list[Trial]) -> list[Trial]:
    """Those that no faster trial beats at the last rung that both reached, fastest first."""

    def beats(rival: Trial, trial: Trial) -> bool:
        rung = min(len(rival.scores), len(trial.scores)) - 1
        return (rival.latency_ms or 0) <= (trial.latency_ms or 0) and rival.scores[rung] > trial.scores[rung]

    timed = sorted((t for t in trials if t.latency_ms and t.scores), key=lambda trial: trial.latency_ms or math.inf)
    return [trial for trial in timed if not any(beats(rival, trial) for rival in timed)]
