"""The costs that decide how far a cluster's job scales, against SeaweedFS on loopback.

python bench/cluster_costs.py DATA
"""

import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import torch

from common import table
from lightdet.data.cache import open_cache
from lightdet.data.memo import no_progress
from lightdet.data.uploads import upload, without_paths
from lightdet.jobs.networks import starting_network
from lightdet.jobs.planning import plan_job
from lightdet.models.cost import count_parameters
from lightdet.spec.loading import job_spec
from lightdet.store import open_store
from lightdet.training.batches import Batches
from lightdet.training.group import Group, tune_process
from lightdet.training.reporting import Monitor
from lightdet.training.validation import validate

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.servers import seaweedfs


def cpu_ms(action: Callable[[], object], count: int) -> str:
    began = time.process_time()
    action()
    return f"{1000 * (time.process_time() - began) / count:.2f} ms"


def costs(data: str) -> Iterator[tuple[str, str]]:
    spec, store = job_spec({"name": "costs", "data": {"sources": data}, "train": {"batch_size": 8}}), open_store()
    dataset, blueprint = plan_job(spec, None, Monitor())
    files, remote, layout, group = (
        dataset.files,
        without_paths(dataset),
        blueprint.card.layout,
        Group(torch.device("cpu")),
    )
    tune_process(1)
    yield "the client uploads an image", cpu_ms(lambda: upload(files, store, no_progress), len(files))
    yield "the client finds it uploaded already", cpu_ms(lambda: upload(files, store, no_progress), len(files))
    splits = [remote.splits["train"], remote.splits["val"]]
    yield "a node fetches, decodes and caches it", cpu_ms(lambda: open_cache(splits, layout), sum(map(len, splits)))
    train, val = open_cache(splits, layout)
    yield "its place in the cache", f"{train[0].nbytes / 1e3:.0f} KB"
    yield "its labels, which each worker loads", f"{len(remote.to_bytes()) / len(files):.0f} bytes"
    batches = Batches(train, spec, group)
    yield "a loader augments it", cpu_ms(lambda: [batches[step, False] for step in range(100)], 800)
    network = starting_network(spec, blueprint).eval()
    yield (
        "validating it on one core, with an untrained model's many boxes",
        cpu_ms(lambda: validate(network, val, group), len(val.split)),
    )
    yield "the gradients of a step", f"{4 * count_parameters(network) / 1e6:.1f} MB"


def main(data: str) -> None:
    os.environ |= {"AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": "test", "AWS_DEFAULT_REGION": "us-east-1"}
    with tempfile.TemporaryDirectory() as folder, seaweedfs(folder) as endpoint:
        os.environ |= {"AWS_ENDPOINT_URL": endpoint, "LIGHTDET_HOME": folder, "LIGHTDET_STORE": "s3://team/bench"}
        table(("cost", "measured"), costs(data))


if __name__ == "__main__":
    main(*sys.argv[1:])
