"""One trial, in a process that Ray Tune reuses for the next."""

import traceback
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from lightdet.jobs.cluster import Cluster
from lightdet.jobs.entering import enter_worker
from lightdet.jobs.planning import blueprint_for
from lightdet.jobs.records import JobFolder, JobRecord
from lightdet.jobs.search.log import RUNGS
from lightdet.jobs.search.space import spec_at
from lightdet.spec.job import JobSpec
from lightdet.store import open_store, patient

_costs: dict[str, dict[str, float]] = {}


def run_trial(config: dict[str, Any], *, job: str, shape: JobSpec, cluster: Cluster, scratch: Path) -> None:
    from ray import tune

    enter_worker()
    for result in results(JobFolder(patient(open_store()), job), config, shape, cluster, scratch):
        tune.report(result)


def results(
    search: JobFolder, config: dict[str, Any], shape: JobSpec, cluster: Cluster, scratch: Path
) -> Iterator[dict[str, Any]]:
    """One for each rung. A failure is a result too, so that the process lives on."""
    from lightdet.jobs.worker import device_of, train_leg
    from lightdet.training.group import Group

    try:
        record, folder = search.record(), search.trial(config["number"])
        spec = spec_at(shape, config["params"]) if config["number"] else shape
        record = record.model_copy(update={"spec": spec, "blueprint": blueprint_for(spec, search.dataset())})
        folder.clear("")
        folder.put("job.json", record)
        costs = _measured(record) if record.search and record.search.is_limited else {}
        if excess := _excess(record, costs):
            yield costs | {"status": "rejected", "error": excess}
            return
        for rung, until in enumerate(RUNGS, 1):
            if spec.workers == 1:
                train_leg(folder, Group(device_of(spec)), until)
            else:
                from lightdet.jobs.ray_train import run_workers

                run_workers(folder.job, spec, cluster, scratch, until)
            outcome = folder.outcome()
            assert outcome
            facts = {"ap": outcome.metrics.ap, "steps": outcome.steps, "seconds": outcome.busy_seconds}
            yield costs | facts | {"rung": rung, "score": outcome.metrics.fitness}
    except Exception as error:
        traceback.print_exc()
        yield {"status": "failed", "error": " ".join(str(error).split()) or type(error).__name__}


def _measured(record: JobRecord) -> dict[str, float]:
    """Before any training, and once for each architecture."""
    from lightdet.export.timing import graph_costs

    key = record.spec.model.model_dump_json(exclude={"ohem": True, "anchors": {"scale", "aspect", "sizes"}})
    if (key := f"{key}{record.blueprint.card.layout}") not in _costs:
        _costs[key] = dict(zip(("latency_ms", "size_mb"), graph_costs(record.blueprint), strict=True))
    return _costs[key]


def _excess(record: JobRecord, costs: dict[str, float]) -> str | None:
    for name, value in costs.items():
        if (limit := getattr(record.search, f"max_{name}")) and value > limit:
            return f"{value:.2f} is over search.max_{name}, {limit:g}."
    return None
