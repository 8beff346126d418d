"""Runs a job's workers under Ray Train.

Ray's `TorchTrainer` would import torch in the driver and in the controller, which never use it, and would meet
on a port open to every interface. So this is its base class, and the workers join a process group themselves.
"""

import gc
import time
from pathlib import Path
from typing import Any

import ray.train
from ray.train.backend import Backend, BackendConfig
from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer

from lightdet.jobs.embedded_ray import restore_home
from lightdet.spec.job import JobSpec
from lightdet_edge.errors import LightdetError

_UNUSED_CALLBACKS = ("DatasetsCallback", "PlacementGroupCleanerCallback")


class _SharedGpus(Backend):
    share_cuda_visible_devices = True  # NCCL uses peer-to-peer links only between GPUs that it can see.


class _SharedGpusConfig(BackendConfig):
    backend_cls = _SharedGpus


class _Trainer(DataParallelTrainer):
    def _create_default_callbacks(self) -> list[Any]:
        # Each starts a process: one for Ray Data, and one to tidy a cluster that outlives the job.
        return [each for each in super()._create_default_callbacks() if type(each).__name__ not in _UNUSED_CALLBACKS]


def run_workers(job: str, spec: JobSpec, scratch: Path) -> None:
    """Train and export. A worker's expected failure is raised here as itself."""
    on_gpu = spec.train.device == "gpu"
    trainer = _Trainer(
        _worker,
        train_loop_config={"job": job, "on_gpu": on_gpu, "meeting_place": (scratch / "rendezvous").as_uri()},
        backend_config=_SharedGpusConfig(),
        scaling_config=ray.train.ScalingConfig(num_workers=spec.workers, use_gpu=on_gpu),
        run_config=ray.train.RunConfig(name="train", storage_path=str(scratch)),
    )
    try:
        trainer.fit()
    except ray.train.WorkerGroupError as error:
        causes = list(error.worker_failures.values())
        if expected := [cause for cause in causes if isinstance(cause, LightdetError)]:
            raise expected[0] from None
        summary = str(causes[0]).strip().partition("\n")[0]
        raise LightdetError(f"A worker failed: {type(causes[0]).__name__}: {summary}") from error


def _worker(config: dict[str, Any]) -> None:
    restore_home()
    began = time.thread_time()
    gc.disable()  # Imports make much and free little.
    import timm  # noqa: F401
    import torch

    from lightdet.jobs.records import JobFolder
    from lightdet.jobs.worker import work
    from lightdet.store import open_store
    from lightdet.training.group import Group

    gc.freeze()
    gc.enable()
    import_seconds = time.thread_time() - began
    context, device = ray.train.get_context(), torch.device("cpu")
    if config["on_gpu"]:
        from ray.train.torch import get_device

        if not torch.cuda.is_available():
            raise LightdetError(
                "There is a GPU, but torch cannot use it. Install its CUDA build, or set train.device=cpu."
            )
        torch.cuda.set_device(device := get_device())
    if context.get_world_size() > 1:
        torch.distributed.init_process_group(
            "nccl" if config["on_gpu"] else "gloo",
            init_method=config["meeting_place"],
            rank=context.get_world_rank(),
            world_size=context.get_world_size(),
        )
    work(JobFolder(open_store(), config["job"]), Group(device), import_seconds)
