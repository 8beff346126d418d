"""Checks each service, the credentials, the GPU and the runtimes, and says how to mend what is missing."""

import subprocess
import sys
import time
import uuid
from collections.abc import Callable, Iterator

from lightdet.fleet.repository import probe_conditions
from lightdet.jobs.environment import adopt_clients_settings, check_version, redacted
from lightdet.jobs.remote import JobsApi
from lightdet.registry.connection import connected, shown_uri
from lightdet.spec.settings import home, keys_folder, ray_address
from lightdet.store import open_store
from lightdet_edge.agent.doctor import Diagnosis, examine_disk, examine_runtimes
from lightdet_edge.cuda import gpu_name
from lightdet_edge.errors import LightdetError

_LEAST_FREE_BYTES = 2 << 30
_CLUSTER_SECONDS = 120
_WELL = "Its nodes:"


def examine() -> Iterator[Diagnosis]:
    yield from examine_runtimes()
    yield _gpu()
    yield examine_disk(home(), _LEAST_FREE_BYTES)
    for part, check in (("store", _store), ("mlflow", _mlflow), ("ray", _ray), ("keys", _keys)):
        yield _tried(part, check)


def _tried(part: str, check: Callable[[], str]) -> Diagnosis:
    try:
        return Diagnosis(part=part, ok=True, detail=check())
    except (LightdetError, OSError) as error:
        return Diagnosis(part=part, ok=False, detail=redacted(str(error)))


def _gpu() -> Diagnosis:
    if not (name := gpu_name()):
        return Diagnosis(part="gpu", ok=None, detail="None was found. Training here needs NVIDIA's driver to use one.")
    works = not subprocess.run(
        [sys.executable, "-c", "import torch; torch.ones(1).cuda() + 1"], capture_output=True
    ).returncode
    return Diagnosis(
        part="gpu", ok=works, detail=name + ", but torch cannot use it. Install its CUDA build." * (not works)
    )


def _store() -> str:
    (store := open_store()).children("jobs")
    probe_conditions(uuid.uuid4().hex, store)
    return f"{store.uri('')} can be listed and written, and honours conditions"


def _mlflow() -> str:
    with connected():
        return f"{shown_uri()} answers"


def _keys() -> str:
    keys = list(keys_folder().glob("*/*.pem"))
    if exposed := [key for key in keys if key.stat().st_mode & 0o077]:
        raise LightdetError(f"Others can read {exposed[0]}. Run chmod 600 on it, and `fleet rotate` if anyone has.")
    return f"{len(keys)} in {keys_folder()}"


def _ray() -> str:
    if not ray_address():
        return "embedded; set RAY_ADDRESS to use a cluster"
    api, store, name = JobsApi(), open_store(), f"doctor-{uuid.uuid4().hex[:8]}"
    store.put(key := f"probes/{name}", b"probe")
    try:
        submission, deadline = api.submit(name, __name__, key), time.monotonic() + _CLUSTER_SECONDS
        while not api.has_ended(submission):
            if time.monotonic() > deadline:
                api.stop(submission)
                raise LightdetError(
                    f"The cluster did not run a small job within {_CLUSTER_SECONDS} s. See its dashboard."
                )
            time.sleep(0.5)
    finally:
        store.delete(key)
    if _WELL not in (words := api.last_words(submission)):
        raise LightdetError(words)
    return f"{ray_address()} runs jobs, and reaches the store and MLflow. {words[words.index(_WELL) :].splitlines()[0]}"


def main() -> None:
    """On the cluster: KEY VERSION."""
    from lightdet.jobs.cluster import Cluster

    adopt_clients_settings()
    try:
        check_version(sys.argv[2])
        _mlflow()
        print(Cluster.join(sys.argv[1]).described())
    except LightdetError as error:
        sys.exit(redacted(str(error)))
