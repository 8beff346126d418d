"""The rules that fill in what a job leaves to the machine and the data."""

import math

from lightdet.spec.job import JobSpec, seconds
from lightdet_edge.errors import InputError

CORES_PER_CPU_WORKER = 4
SHORT_SAMPLES, SHORT_SECONDS = 8000, 90
"""A job under these needs every step that it can get, so its batch does not grow with its CPU workers."""
WINDOW_WORKERS = 2
"""At the least. Much of a short step is serial, so two processes get more from two cores than two threads do."""
MOST_CORES_PER_NODE_WORKER = 8
"""On a shared cluster."""
CPU_BATCH = 8
GPU_BATCH = 32
MIN_STEPS_PER_EPOCH = 8
DEFAULT_IMAGES_SEEN = 30_000
"""Whole ones. Windows cost less, so more of them are seen."""
VALIDATION_SHARE = 0.03
LEAST_VALIDATIONS = 10
_CPU_VAL_COST, _GPU_VAL_COST = 0.5, 20
"""Of a val image, in training samples. Its post-processing and scoring stay on the CPU."""


def resolve(spec: JobSpec, images: int, cores: int, gpus: int) -> JobSpec:
    """Choose the device, workers, threads, batch size and epochs wherever the spec does not."""
    train = spec.train
    on_gpu = train.device == "gpu" or (train.device == "auto" and gpus > 0)
    workers = spec.workers or max(1, min(gpus, images // 32) if on_gpu else _cpu_workers(spec, images, cores))
    if on_gpu and workers > gpus:
        raise InputError(f"{workers} workers need a GPU each, and there are {gpus}. Use fewer, or train.device=cpu.")
    if train.batch_size and not spec.workers:
        step = 4 if on_gpu else CPU_BATCH
        workers = max(count for count in range(1, workers + 1) if count == 1 or train.batch_size % (step * count) == 0)
    # Small batches learn more from each image, but normalisation is the worse for under eight on a worker.
    most, least = (GPU_BATCH, 4) if on_gpu else (CPU_BATCH, max(4, CPU_BATCH // workers))
    share = max(least, min(most, images // MIN_STEPS_PER_EPOCH // workers))
    if not on_gpu and _is_short(spec, images):
        share = least
    chosen = {
        "device": "gpu" if on_gpu else "cpu",
        "batch_size": train.batch_size or share * workers,
        "threads": train.threads or max(1, cores // workers),
    }
    usual = min(300, max(24, math.ceil(DEFAULT_IMAGES_SEEN / spec.augment.crop / images)))
    epochs = spec.epochs or (None if spec.time else usual)
    return spec.model_copy(update={"workers": workers, "epochs": epochs, "train": train.model_copy(update=chosen)})


def _is_short(spec: JobSpec, images: int) -> bool:
    if spec.time:
        return seconds(spec.time) < SHORT_SECONDS
    return (spec.epochs or math.inf) * images < SHORT_SAMPLES


def _cpu_workers(spec: JobSpec, images: int, cores: int) -> int:
    is_paired = spec.augment.crop < 1 and not _is_short(spec, images)
    least = min(WINDOW_WORKERS, cores // (spec.train.threads or 1)) if is_paired else 1
    return min(max(least, cores // CORES_PER_CPU_WORKER), images // (CPU_BATCH * MIN_STEPS_PER_EPOCH))


def epochs_between_validations(spec: JobSpec, images: int, val_images: int) -> int:
    """For a job of so many epochs, which no clock may steer."""
    train = spec.train
    if train.validate_every or train.patience or train.schedule == "plateau":
        return train.validate_every or 1
    cost = _GPU_VAL_COST if train.device == "gpu" else _CPU_VAL_COST
    affordable = math.ceil(val_images * cost / images / VALIDATION_SHARE)
    return max(1, min(affordable, (spec.epochs or 0) // LEAST_VALIDATIONS))
