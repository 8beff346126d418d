"""One promotion, from the request to the signed release."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from functools import partial

from lightdet.fleet import releases, rollouts
from lightdet.fleet.fleets import Fleet, change_fleet
from lightdet.fleet.state import Entry
from lightdet.jobs.environment import redacted
from lightdet.jobs.promotion.building import Promoter, Request
from lightdet.jobs.promotion.remote import propose_on_cluster
from lightdet.jobs.records import BaseRecord, JobFolder, Owner
from lightdet.jobs.remote import JobsApi
from lightdet.jobs.supervisor import pulse
from lightdet.registry.promotions import point_alias, record_promotion
from lightdet.spec.settings import ray_address
from lightdet.store import Store, Unreachable
from lightdet.training.reporting import Monitor
from lightdet_edge.errors import LightdetError
from lightdet_edge.release import File


def promote_version(request: Request, store: Store, monitor: Monitor) -> tuple[Fleet, Entry, str | None]:
    """The fleet, its entry for the request, and the job that made that, unless it stood already."""
    fleet, job = Fleet(request.fleet.name, store), None
    fleet.renew(if_due=True)
    if not _stands(request, fleet):
        rollouts.check_start(fleet.state, replace=request.replace)
        api, engines = JobsApi() if ray_address() else None, _signed_engines(store)
        with _job(request, store) as (job, check_cancelled):
            propose: Callable[[Entry | None, Mapping[str, File]], Entry]
            if api:
                propose = partial(propose_on_cluster, api, job, request, store, monitor, check_cancelled)
            else:
                propose = partial(Promoter(request, store, monitor).propose, request.digest)
            while not _stands(request, fleet):  # Should another promotion land first, this one is judged against it.
                start = partial(_start, request, fleet.state.base, propose(fleet.state.base, engines))
                check_cancelled()
                fleet, _ = change_fleet(fleet.name, store, "promote", start)
    # Also when nothing changed: the promotion that published may have been killed before this.
    entry = fleet.state.newest
    assert entry
    report = releases.read_promotion(entry, store).model_dump(mode="json")
    record_promotion(request.version, fleet.name, entry.release, report)
    point_alias(fleet.name, entry.model)
    return fleet, entry, job


def _stands(request: Request, fleet: Fleet) -> bool:
    return bool(fleet.state.newest and fleet.state.newest.request == request.digest)


def _start(request: Request, judged_against: Entry | None, entry: Entry, fleet: Fleet) -> str | None:
    if _stands(request, fleet) or fleet.state.base != judged_against:
        return None
    started = rollouts.start(fleet.state, fleet.devices_with_targets(), entry, replace=request.replace)
    return f"{started} Override given: {request.override}" if request.override else started


def _signed_engines(store: Store) -> dict[str, File]:
    """Of verified fleets only: an engine that anyone could have put in the store must never be signed."""
    engines: dict[str, File] = {}
    for name in store.children("fleets"):
        with suppress(LightdetError):  # Another fleet's damage must not stop this one.
            if (fleet := Fleet(name, store)).repository.verified:
                engines |= {key: file for entry in fleet.state.releases.values() for key, file in entry.engines.items()}
    return engines


@contextmanager
def _job(request: Request, store: Store) -> Iterator[tuple[str, Callable[[], None]]]:
    folder = JobFolder.new(store, f"promote-{request.fleet.name}")
    record = BaseRecord(
        job=folder.job,
        kind="promote",
        created=datetime.now(UTC),
        owner=Owner.this_process(),
        model=request.version.model,
    )

    def check_cancelled() -> None:
        with suppress(Unreachable):
            if folder.told_to_stop(record.attempt):
                record.status = "cancelled"
                raise LightdetError(f"{folder.job} was cancelled. Nothing was published.")

    folder.beat()
    folder.put("job.json", record)
    try:
        with pulse(folder, record.attempt):
            yield folder.job, check_cancelled
        record.status = "succeeded"
    except BaseException as error:
        has_failed = isinstance(error, Exception) and record.status == "running"
        record.status, record.error = "failed" if has_failed else "cancelled", redacted(str(error)) or None
        raise
    finally:
        folder.put("job.json", record)
