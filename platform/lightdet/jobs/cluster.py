"""The Ray cluster that a driver has joined: what it can give, and waiting for it."""

import importlib.metadata
import math
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from joblib import cpu_count
from pydantic import BaseModel, PositiveInt, TypeAdapter, ValidationError

from lightdet.data.findings import count
from lightdet.jobs.embedded_ray import start_ray
from lightdet.jobs.environment import adopt_clients_settings
from lightdet.spec.job import JobSpec
from lightdet.store import open_store
from lightdet.training.plan import MOST_CORES_PER_NODE_WORKER, resolve
from lightdet_edge import __version__
from lightdet_edge.errors import InputError, LightdetError

_AUTOSCALING = "LIGHTDET_AUTOSCALING_NODES"
_QUEUED_AFTER_SECONDS, _GROW_AFTER_SECONDS = 2, 30
_MOST_CORES_PER_TRIAL = 4


class Nodes(BaseModel, extra="forbid"):
    cpus: int
    gpus: int = 0
    count: PositiveInt = 1


@dataclass(frozen=True)
class Cluster:
    nodes: list[Nodes]
    """Each on its own: those that are up, and those that an autoscaler may add."""
    shared: bool

    @classmethod
    def embedded(cls, scratch: Path, workers: int) -> "Cluster":
        resources = start_ray(scratch, max(cpu_count(), workers))
        return cls([Nodes(cpus=cpu_count(), gpus=int(resources.get("GPU", 0)))], shared=False)

    @classmethod
    def join(cls, key: str) -> "Cluster":
        """Join the cluster that runs this Ray job, and see that each node can read `key` from the store."""
        import ray

        ray.init(logging_level="WARNING")
        live = [node for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU")]
        _check_nodes(live, key)
        nodes = [Nodes(cpus=int(n["Resources"]["CPU"]), gpus=int(n["Resources"].get("GPU", 0))) for n in live]
        try:
            groups = TypeAdapter(list[Nodes]).validate_json(os.environ.get(_AUTOSCALING, "[]"))
        except ValidationError:
            raise InputError(
                f'Write the cluster\'s {_AUTOSCALING} as [{{"cpus": 8, "gpus": 1, "count": 4}}].'
            ) from None
        for group in groups:
            shape = Nodes(cpus=group.cpus, gpus=group.gpus)
            nodes += [shape] * (group.count - nodes.count(shape))
        return cls(nodes, shared=True)

    def place(self, spec: JobSpec, images: int) -> JobSpec:
        """Fill in what the spec leaves to the machines. Unless it says otherwise, a job takes no more than one node."""
        if not self.shared:
            return resolve(spec, images, self.nodes[0].cpus, self.nodes[0].gpus)
        on_gpu = self._trains_on_gpu(spec)
        usable = [node for node in self.nodes if node.cpus and (node.gpus or not on_gpu)]
        if not usable:
            raise InputError(f"The cluster has no node with a {'GPU' if on_gpu else 'CPU'}. {self.described()}")
        best = max(usable, key=lambda node: (node.gpus * on_gpu, node.cpus))
        workers = spec.workers or resolve(spec, images, best.cpus, best.gpus * on_gpu).workers or 1
        on_each = best.gpus if on_gpu else math.ceil(workers / len(usable)) if spec.workers else workers
        threads = spec.train.threads or max(1, min(MOST_CORES_PER_NODE_WORKER, best.cpus // on_each))
        train = spec.train.model_copy(update={"threads": threads, "device": "gpu" if on_gpu else "cpu"})
        spec = resolve(spec.model_copy(update={"workers": workers, "train": train}), images, best.cpus, workers)
        if (room := self.room_for(spec)) < (least := spec.min_workers or workers):
            raise InputError(
                f"The job needs {count(least, 'worker')} with {count(threads, 'core')}{' and a GPU' * on_gpu} each, "
                f"and the cluster can never hold more than {room}. {self.described()} Lower workers or train.threads."
            )
        return spec

    def place_trial(self, spec: JobSpec, images: int) -> JobSpec:
        """Many narrow trials get more from a machine than one wide one. A GPU's has its share of the cores."""
        trial = spec.model_copy(update={"workers": spec.workers or 1, "min_workers": None}, deep=True)
        cores, gpus = sum(node.cpus for node in self.nodes), sum(node.gpus for node in self.nodes)
        if not self._trains_on_gpu(spec):
            trial.train.threads = spec.train.threads or max(1, min(_MOST_CORES_PER_TRIAL, cores // 8))
        elif gpus and not self.shared:
            trial.train.threads = spec.train.threads or max(1, cores // gpus)
        return self.place(trial, images)

    def _trains_on_gpu(self, spec: JobSpec) -> bool:
        return spec.train.device == "gpu" or (spec.train.device == "auto" and any(node.gpus for node in self.nodes))

    def room_for(self, spec: JobSpec) -> int:
        """How many of a placed spec's workers fit at once."""
        on_gpu, threads = spec.train.device == "gpu", spec.train.threads or 1
        return sum(min(node.cpus // threads, node.gpus if on_gpu else node.cpus) for node in self.nodes)

    def needs(self, spec: JobSpec) -> dict[str, float]:
        """Of each worker. A machine of one's own may be oversubscribed."""
        cpus = {"CPU": float(spec.train.threads or 1) if self.shared else 1.0}
        return cpus | ({"GPU": 1.0} if spec.train.device == "gpu" else {})

    def wait_for_room(self, spec: JobSpec, on_queued: Callable[[], None]) -> tuple[int, float]:
        """How many workers fit now, and the seconds spent in the queue. Asking makes an autoscaler add nodes.

        Ray Train's own elastic policy counts a node that has just died, and what a killed job had reserved.
        """
        most = spec.workers or 1
        if not self.shared:
            return most, 0
        import ray

        began, least = time.time(), spec.min_workers or most
        with self._asking(spec, [least]) as (needed,):
            if queued := not ray.wait([needed], timeout=_QUEUED_AFTER_SECONDS)[0]:
                on_queued()
                ray.get(needed)
            waited = (time.time() - began) * queued
            with self._asking(spec, [1] * (most - least)) as more:
                granted = ray.wait(more, num_returns=len(more), timeout=_QUEUED_AFTER_SECONDS)[0] if more else []
        return least + len(granted), waited

    def wait_to_grow(self, spec: JobSpec, workers: int, over: threading.Event) -> bool:
        """True once there is room for more than `workers`. Not at once, since a restart is not free."""
        import ray

        if workers == spec.workers or over.wait(_GROW_AFTER_SECONDS):
            return False
        with self._asking(spec, [1] * ((spec.workers or 1) - workers)) as more:
            while not over.is_set():
                if ray.wait(more, timeout=1)[0]:
                    return True
        return False

    @contextmanager
    def _asking(self, spec: JobSpec, sizes: list[int]) -> Iterator[list[Any]]:
        """For each size, a promise of room for that many workers, which is held until the block ends."""
        from ray.util import placement_group, remove_placement_group

        groups = [placement_group([self.needs(spec)] * size) for size in sizes]
        try:
            yield [group.ready() for group in groups]
        finally:
            for group in groups:
                remove_placement_group(group)

    def described(self) -> str:
        shapes = [f"{count(node.cpus, 'core')} and {count(node.gpus, 'GPU')}" for node in self.nodes]
        return (
            f"Its nodes: {'; '.join(f'{shapes.count(each)} with {each}' for each in dict.fromkeys(shapes)) or 'none'}."
        )


def _node_facts(key: str) -> dict[str, str]:
    adopt_clients_settings()
    open_store().get_tagged(key, 1)
    torch = importlib.metadata.version("torch").partition("+")[0]
    return {"lightdet": __version__, "torch": torch}


def _check_nodes(nodes: list[dict], key: str) -> None:
    import ray
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    task, own = ray.remote(num_cpus=0, max_retries=0)(_node_facts), _node_facts(key)
    pinned = [task.options(scheduling_strategy=NodeAffinitySchedulingStrategy(n["NodeID"], soft=False)) for n in nodes]
    for node, answer in zip(nodes, [each.remote(key) for each in pinned], strict=True):
        name = f"The node {node['NodeManagerHostname']} ({node['NodeManagerAddress']})"
        try:
            facts = ray.get(answer)
        except ray.exceptions.RayTaskError as error:
            advice = (
                "Give it the store's AWS_* variables."
                if isinstance(error.cause, LightdetError)
                else "Install lightdet."
            )
            raise LightdetError(f"{name} cannot read the job: {str(error.cause).strip()[-400:]} {advice}") from None
        except ray.exceptions.RayError:  # It has just died, and will get no worker.
            continue
        for package, version in facts.items():
            if version != own[package]:
                raise InputError(f"{name} has {package} {version}, and the head has {own[package]}. Install the same.")
