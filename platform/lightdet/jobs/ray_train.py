"""Runs a job's workers under Ray Train.

Ray's `TorchTrainer` would import torch in the driver and in the controller, which never use it, and would meet
on a port open to every interface. So this is its base class, and the workers join a process group themselves.
"""

import errno
import re
import socket
import uuid
from datetime import timedelta
from pathlib import Path
from typing import Any

import ray.train
from ray.train.backend import Backend, BackendConfig
from ray.train.collective import broadcast_from_rank_zero
from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer

from lightdet.jobs.cluster import Cluster
from lightdet.jobs.entering import enter_worker
from lightdet.spec.job import JobSpec
from lightdet_edge.errors import LightdetError

_UNUSED_CALLBACKS = ("DatasetsCallback", "PlacementGroupCleanerCallback")
_LESS_MEMORY = "Lower train.batch_size or size, or give the machine more memory. "
_MEETING_TIME = timedelta(hours=6)
"""How long a worker waits for the others, which may be building a large cache."""


class WorkerLost(LightdetError):
    """Training stopped for a reason that a restart may cure."""

    def __init__(self, message: str, advice: str = "") -> None:
        super().__init__(message)
        self.advice = advice


class _SharedGpus(Backend):
    share_cuda_visible_devices = True  # NCCL uses peer-to-peer links only between GPUs that it can see.


class _SharedGpusConfig(BackendConfig):
    backend_cls = _SharedGpus


class _Trainer(DataParallelTrainer):
    def _create_default_callbacks(self) -> list[Any]:
        # Each starts a process: one for Ray Data, and one to free what Ray frees anyway when the job ends.
        return [each for each in super()._create_default_callbacks() if type(each).__name__ not in _UNUSED_CALLBACKS]


def run_workers(job: str, spec: JobSpec, cluster: Cluster, scratch: Path, until: float | None = None) -> None:
    """Train and export; or train a trial `until` a share of its length. An expected failure is raised as itself."""
    trainer = _Trainer(
        _worker,
        train_loop_config={"job": job, "until": until, "scratch": None if cluster.shared else scratch},
        backend_config=_SharedGpusConfig(),
        scaling_config=ray.train.ScalingConfig(
            num_workers=spec.workers,
            use_gpu=spec.train.device == "gpu",
            resources_per_worker=cluster.needs(spec),
        ),
        # Checkpoints go to the store, so nothing here need be shared between nodes.
        run_config=ray.train.RunConfig(
            name=f"train-{uuid.uuid4().hex[:8]}",
            storage_path=str(scratch),
            # Ray would try for ever to start workers that keep dying. The driver decides on restarts.
            failure_config=ray.train.FailureConfig(controller_failure_limit=0),
        ),
    )
    try:
        trainer.fit()
    except ray.train.TrainingFailedError as error:
        raise _classified(list(getattr(error, "worker_failures", {0: error}).values())) from error


def _classified(causes: list[Exception]) -> Exception:
    for cause in causes:
        if isinstance(cause, LightdetError) or getattr(cause, "errno", None) in (errno.ENOSPC, errno.EDQUOT):
            return cause
    text = " ".join(f"{type(cause).__name__} {cause}" for cause in causes)
    if re.search("MemoryError|allocate memory|low on memory", text):
        return WorkerLost("A worker ran out of memory.", _LESS_MEMORY)
    if re.search(
        "ActorDied|actor died|actors failed|ActorUnavailable|HealthCheck|Connection (closed|reset)|Broken pipe", text
    ):
        return WorkerLost("A worker or its node died.", f"That is most often a lack of memory. {_LESS_MEMORY}")
    summary = str(causes[0]).strip().partition("\n")[0]
    return WorkerLost(f"A worker failed: {type(causes[0]).__name__}: {summary}")


def _worker(config: dict[str, Any]) -> None:
    import_seconds = enter_worker()
    import torch

    from lightdet.jobs.records import JobFolder
    from lightdet.jobs.worker import device_of, train_leg, work
    from lightdet.store import open_store, patient
    from lightdet.training.group import Group

    folder, context = JobFolder(patient(open_store()), config["job"]), ray.train.get_context()
    if (device := device_of(folder.record().spec)).type == "cuda":
        from ray.train.torch import get_device

        torch.cuda.set_device(device := get_device())
    if (size := context.get_world_size()) > 1:
        torch.distributed.init_process_group(
            "nccl" if device.type == "cuda" else "gloo",
            store=_meeting_place(config["scratch"], context.get_world_rank(), size),
            rank=context.get_world_rank(),
            world_size=size,
            timeout=_MEETING_TIME,
        )
    if config["until"]:
        train_leg(folder, Group(device), config["until"])
    else:
        work(folder, Group(device), import_seconds)


def _meeting_place(scratch: Path | None, rank: int, size: int) -> Any:
    """A file on one machine. On a cluster, a port on the first worker's own address."""
    from torch.distributed import FileStore, TCPStore

    if scratch:
        return FileStore(broadcast_from_rank_zero(str(scratch / f"rendezvous-{uuid.uuid4().hex}")), size)
    if rank:
        host, port = broadcast_from_rank_zero(None)
        return TCPStore(host, port, size)
    listener = socket.create_server((ray.util.get_node_ip_address(), 0))
    host, port = broadcast_from_rank_zero(listener.getsockname())
    return TCPStore(host, port, size, is_master=True, master_listen_fd=listener.detach())
