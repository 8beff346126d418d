"""Optuna proposes settings, and says which of them mattered."""

import warnings
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution

from lightdet.jobs.search.space import takes_whole_numbers
from lightdet.spec.job import JobSpec
from lightdet.spec.search import SearchSpec
from lightdet.training.reporting import Trial

_RANDOM_TRIALS = 8
optuna.logging.set_verbosity(optuna.logging.ERROR)


class Sampler:
    """It keeps no state of its own: each proposal follows from the trials so far, so a resumed search goes on alike."""

    def __init__(self, spec: JobSpec, search: SearchSpec) -> None:
        self._seed, self._space = spec.seed, search.space
        self._distributions: dict[str, BaseDistribution] = {}
        for key, span in search.space.items():
            low, high = span.low or 0, span.high or 0
            if span.choices:  # By position, since a choice may be a list.
                self._distributions[key] = CategoricalDistribution(range(len(span.choices)))
            elif takes_whole_numbers(spec, key, span):
                self._distributions[key] = IntDistribution(int(low), int(high), log=span.log)
            else:
                self._distributions[key] = FloatDistribution(low, high, log=span.log)

    def propose(self, trials: list[Trial]) -> dict[str, Any] | None:
        """None if nothing is left that has not been tried."""
        with warnings.catch_warnings(action="ignore"):
            seed = hash((self._seed, len(trials))) % 2**32
            study = self._study(
                trials, -1, optuna.samplers.TPESampler(seed=seed, n_startup_trials=_RANDOM_TRIALS, multivariate=True)
            )
            for attempt in range(200):
                if attempt == 10:
                    study.sampler = optuna.samplers.RandomSampler(seed)
                params = {key: self._value(key, raw) for key, raw in study.ask(self._distributions).params.items()}
                if all(params != trial.params for trial in trials):
                    return params
        return None

    def importance(self, trials: list[Trial]) -> dict[str, float]:
        """Shares that add up to 1, from the first rung, which every trial reached. Empty if too few did."""
        study = self._study([trial for trial in trials if trial.scores], 0, None)
        if len(study.trials) < 4 or len({trial.value for trial in study.trials}) < 2:
            return {}
        with warnings.catch_warnings(action="ignore"):
            evaluator = optuna.importance.PedAnovaImportanceEvaluator(target_quantile=0.3)
            return optuna.importance.get_param_importances(study, evaluator=evaluator)

    def _value(self, key: str, raw: Any) -> Any:
        span = self._space[key]
        if span.choices:
            return span.choices[raw]
        return raw if isinstance(raw, int) else min(max(float(f"{raw:.3g}"), span.low or 0), span.high or 0)

    def _study(self, trials: list[Trial], rung: int, sampler: optuna.samplers.BaseSampler | None) -> optuna.Study:
        study = optuna.create_study(direction="maximize", sampler=sampler)
        for trial in trials:
            try:
                params = {
                    key: span.choices.index(trial.params[key]) if span.choices else trial.params[key]
                    for key, span in self._space.items()
                }
                # What failed, or is over a limit, counts as the worst.
                value = trial.scores[rung] if trial.scores and trial.status != "failed" else -1.0
                if trial.status != "running" or trial.scores:
                    study.add_trial(
                        optuna.trial.create_trial(params=params, distributions=self._distributions, value=value)
                    )
            except (ValueError, TypeError):  # The job's own values may lie outside the space.
                continue
        return study
