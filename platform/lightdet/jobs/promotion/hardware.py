"""Where a target's candidates are built and run: here, on a Ray node, on a bench device, or on each device."""

import tempfile
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from filelock import FileLock

from lightdet.data.dataset import Split
from lightdet.jobs.promotion.exam import Exam
from lightdet.spec.fleet import TargetSpec
from lightdet.spec.settings import cache_folder, ray_address
from lightdet_edge.building import Build, compile_here, try_here
from lightdet_edge.bundles import build_kit_bytes, read_bundle, write_bundle
from lightdet_edge.card import ModelCard
from lightdet_edge.errors import InputError, LightdetError
from lightdet_edge.extras import require
from lightdet_edge.runtimes import RUNTIMES

_WAYS_ON = "Or remove `resource` from the target, and use `promote --kit` with a bench device."


def is_built_here(target: TargetSpec) -> bool:
    """A classic TensorRT engine runs only on the hardware that built it."""
    return target.here or (not target.resource and target.runtime != "tensorrt")


def build_here(build: Build, exam: Exam, published: Callable[[str], bytes | None], *, own_hardware: bool) -> Build:
    with FileLock((cache := cache_folder("engines")) / "lock"):
        build = compile_here(build, cache, published)
    if not build.engine:  # The exam may have run this very graph already.
        build = replace(build, detections=exam.detections(build.graph, build.order.runtime))
    return try_here(build, exam.split.files, own_hardware=own_hardware)


def check_route(target: TargetSpec) -> None:
    """Before any work: can this target be built where the promotion will run?"""
    if target.resource and not ray_address():
        raise InputError(f"The Ray resource '{target.resource}' needs RAY_ADDRESS. {_WAYS_ON}")
    if target.here and ray_address():
        raise InputError(
            f"{target.name} says `here`, and with RAY_ADDRESS set it would be timed on the cluster's head instead. "
            "Unset RAY_ADDRESS, or give the target a `resource`."
        )


def require_compilers(targets: Sequence[TargetSpec]) -> None:
    for target in targets:
        if is_built_here(target) or not RUNTIMES[target.runtime].needs_engine:
            require(RUNTIMES[target.runtime].package)


def join_cluster(resources: Sequence[str]) -> None:
    """From a Ray job, if any resource is needed; and see that the cluster has them all."""
    if resources:
        import ray

        ray.init(logging_level="ERROR", log_to_driver=False, ignore_reinit_error=True)
        if missing := [name for name in resources if not _nodes_with(name)]:
            raise InputError(f"No live node of the Ray cluster has the resource '{missing[0]}'. Start one. {_WAYS_ON}")


def _nodes_with(resource: str) -> list[dict[str, Any]]:
    import ray

    return [node["Resources"] for node in ray.nodes() if node["Alive"] and node["Resources"].get(resource, 0) >= 1]


def build_on_node(builds: Sequence[Build], images: Split, resource: str) -> list[Build]:
    """The node needs only `lightdet-edge` and Ray: the kit travels with the task."""
    import ray

    gpus = RUNTIMES[builds[0].order.runtime].needs_engine and all("GPU" in node for node in _nodes_with(resource))
    task = ray.remote(num_cpus=0, num_gpus=int(gpus), resources={resource: 1})(build_kit_bytes)
    with tempfile.TemporaryDirectory() as folder:
        write_bundle(path := Path(folder, "kit.zip"), builds, images.digests, images.files)
        try:
            path.write_bytes(ray.get(task.remote(path.read_bytes())))
        except ray.exceptions.RayError as error:
            raise LightdetError(f"The build on '{resource}' failed: {getattr(error, 'cause', error)}") from None
        return read_bundle(path)[0]


def from_bench(
    path: Path, model_sha256: str, card: ModelCard, targets: Sequence[TargetSpec], images: Split
) -> list[Build]:
    """A bench device's results, if they are for this very model, fleet and set of images."""
    builds, digests = read_bundle(path)
    if not builds or not all(build.measures for build in builds):
        raise InputError(f"{path} is a kit. Run `lightdet-edge build` on it, on a bench device, and give the result.")
    for order in (build.order for build in builds):
        target = next((t for t in targets if (t.name, t.runtime) == (order.target, order.runtime)), None)
        differences = {
            "another model": order.model_sha256 != model_sha256,
            "other thresholds": order.card != card,
            "other images": digests != images.digests,
            "another target": not target or target.precision not in ("auto", order.precision),
            "other options": target and (target.batch, target.workspace_mb) != (order.batch, order.workspace_mb),
        }
        if cause := next((what for what, differs in differences.items() if differs), None):
            raise InputError(f"{path} was built for {cause}. Make a new kit, with the same flags as this command.")
    return builds
