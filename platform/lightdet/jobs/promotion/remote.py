"""A promotion's building and judging, on a cluster. Signing stays with the client, which has the keys.

The order and the answer travel by their hashes through Ray, so that writing to the store cannot change either.
"""

import sys
import time
import uuid
from collections.abc import Callable, Mapping
from pathlib import Path

from lightdet.data.snapshot import load_snapshot, save_splits
from lightdet.data.uploads import fetch_upload, upload, uploaded_name
from lightdet.fleet.gate import Refused, Verdict
from lightdet.fleet.state import Entry
from lightdet.jobs.environment import adopt_clients_settings, check_version, redacted
from lightdet.jobs.promotion.building import Promoter, Request
from lightdet.jobs.remote import JobsApi
from lightdet.registry.versions import ModelVersion
from lightdet.spec.fleet import FleetSpec
from lightdet.store import Store, open_store, patient, patiently
from lightdet.training.reporting import Monitor, Progress
from lightdet_edge.errors import InputError, LightdetError
from lightdet_edge.release import File
from lightdet_edge.stored import Stored

_ANSWER = "lightdet-answer:"


class _Order(Stored):
    version: ModelVersion
    fleet: FleetSpec
    digest: str
    snapshot: str | None
    artifacts: list[str]
    override: str | None
    base: Entry | None
    engines: dict[str, File]


class _Answer(Stored):
    entry: Entry | None = None
    refused: list[Verdict] = []
    error: str = ""
    is_input_error: bool = False


def propose_on_cluster(
    api: JobsApi,
    job: str,
    request: Request,
    store: Store,
    monitor: Monitor,
    check_cancelled: Callable[[], None],
    base: Entry | None,
    engines: Mapping[str, File],
) -> Entry:
    names = {uploaded_name(path): path for path in request.artifacts}
    if names:
        upload({Path(name).stem: str(path) for name, path in names.items()}, store, monitor.counted)
    order = _Order(
        version=request.version,
        fleet=request.fleet,
        digest=request.digest,
        snapshot=save_splits(request.dataset, store) if request.dataset else None,
        artifacts=list(names),
        override=request.override,
        base=base,
        engines=dict(engines),
    )
    submission = api.submit(f"{job}-{uuid.uuid4().hex[:4]}", __name__, store.put_blob(order.to_bytes()))
    try:
        while not patiently(api.has_ended, submission):
            monitor.progress(Progress(activity="Building and judging on the cluster"))
            check_cancelled()
            time.sleep(0.5)
    except BaseException:
        api.stop(submission)
        raise
    store.put(f"jobs/{job}/logs/001.log", redacted(output := api.output(submission)).encode())
    if not (lines := [line for line in output.splitlines() if line.startswith(_ANSWER)]):
        raise LightdetError(f"The promotion failed on the cluster:\n{api.last_words(submission)}")
    answer = _Answer.parse(store.get_blob(lines[-1].removeprefix(_ANSWER).strip()), "The cluster's answer")
    if answer.refused:
        raise Refused(request.version.model, answer.refused)
    if not answer.entry:
        raise (InputError if answer.is_input_error else LightdetError)(answer.error)
    return answer.entry


def _answer(order: _Order, store: Store) -> _Answer:
    try:
        dataset = load_snapshot(order.snapshot, store, "val") if order.snapshot else None
        artifacts = list(map(fetch_upload, order.artifacts))
        request = Request(order.version, order.fleet, dataset, artifacts, order.override)
        promoter = patiently(Promoter, request, store, Monitor(), in_ray_job=True)
        return _Answer(entry=promoter.propose(order.digest, order.base, order.engines))
    except Refused as refusal:
        return _Answer(refused=refusal.verdicts)
    except LightdetError as error:
        return _Answer(error=redacted(str(error)), is_input_error=isinstance(error, InputError))


def main() -> None:
    """ORDER VERSION."""
    adopt_clients_settings()
    try:
        check_version(sys.argv[2])
        order = _Order.parse(open_store().get_blob(sys.argv[1]), "The order")
        store = patient(open_store())
        print(f"\n{_ANSWER}{store.put_blob(_answer(order, store).to_bytes())}", flush=True)
    except LightdetError as error:
        sys.exit(redacted(str(error)))
