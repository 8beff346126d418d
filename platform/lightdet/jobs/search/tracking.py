"""A search in MLflow: a parent run, a child for each trial, and the plots and job file at the end."""

from lightdet.data.dataset import Dataset
from lightdet.jobs.records import JobFolder
from lightdet.jobs.search.log import SearchLog, frontier, read_log
from lightdet.registry import runs, trials
from lightdet.spec.documents import yaml_text
from lightdet.spec.job import JobSpec
from lightdet.spec.loading import own_settings
from lightdet.training.reporting import Outcome

RESULTS = "results/"
WINNER_FILE = "winner.yaml"


class SearchTracker:
    def __init__(self, folder: JobFolder, dataset: Dataset) -> None:
        self._folder, self._dataset, self._record = folder, dataset, folder.record()
        self.run_id: str | None = None
        self._logged: set[int] = set()
        self._has_plots = False

    def sync(self) -> str | None:
        """Returns the parent run, once a trial has ended."""
        if not (log := read_log(self._folder)) or not (ended := [t for t in log.trials if t.status != "running"]):
            return None
        if not self.run_id:
            run_id = runs.open_run(f"{self._folder.job}-search", self._record.spec, self._dataset)
            self._logged, self.run_id = trials.logged_trials(run_id), run_id
        for trial in ended:
            if trial.number not in self._logged:
                trials.log_trial(self.run_id, trial)
                self._logged.add(trial.number)
        if log.winner is not None and not self._has_plots:  # While the winner trains, and not after the budget.
            for name, content in self._plots(log).items():
                self._keep(name, content)
            self._has_plots = True
        return self.run_id

    def conclude(self, model: str, outcome: Outcome) -> None:
        run_id = self.sync()
        assert run_id
        self._keep(WINNER_FILE, winner_file(self._folder.record().spec, model, outcome.epochs).encode())
        runs.log_best(run_id, outcome.metrics, outcome.best_epoch)
        trials.log_winner(run_id, model, outcome.test)

    def _plots(self, log: SearchLog) -> dict[str, bytes]:
        from lightdet.jobs.search.sampling import Sampler
        from lightdet.reports.search_plots import search_plots

        search = self._record.search
        assert search
        importance = Sampler(self._record.spec, search).importance(log.trials)
        return search_plots(log.trials, search, importance, frontier(log.trials))

    def _keep(self, name: str, content: bytes) -> None:
        assert self.run_id
        self._folder.store.put(self._folder.key(RESULTS + name), content)
        runs.log_file(self.run_id, name, content)


def winner_file(spec: JobSpec, model: str, epochs: int) -> str:
    """In epochs and not in time, so that it trains as long on any machine."""
    spec = spec.model_copy(update={"epochs": epochs, "time": None, "workers": None, "min_workers": None}, deep=True)
    spec.train.threads, spec.train.device = None, "auto"
    return f"# The recipe of {model}. To train it again: lightdet-platform submit {WINNER_FILE}\n" + yaml_text(
        own_settings(spec)
    )
