"""The little of CUDA's driver that running an engine needs."""

from functools import cache
from typing import Any

from lightdet_edge.errors import LightdetError


class NoGpu(LightdetError):
    """This machine has no GPU that can run an engine."""


def call(name: str, *arguments: Any) -> Any:
    """Call a driver function by name, and return its result, if it has one."""
    from cuda.bindings import driver

    status, *results = getattr(driver, name)(*arguments)
    if status != driver.CUresult.CUDA_SUCCESS:
        raise LightdetError(f"{name} failed: {status.name}.")
    return results[0] if results else None


@cache
def gpu_name() -> str | None:
    """The first GPU, as `Orin sm_87`, or None."""
    try:
        from cuda.bindings.driver import CUdevice_attribute as Attribute

        call("cuInit", 0)
        device = call("cuDeviceGet", 0)
    except (ImportError, RuntimeError, LightdetError):  # No bindings, no driver, no device.
        return None
    major = call("cuDeviceGetAttribute", Attribute.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device)
    minor = call("cuDeviceGetAttribute", Attribute.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device)
    name = call("cuDeviceGetName", 128, device).partition(b"\0")[0].decode()
    return f"{name} sm_{major}{minor}"


@cache
def _primary_context() -> Any:
    return call("cuDevicePrimaryCtxRetain", call("cuDeviceGet", 0))


def use_gpu() -> None:
    """Make the first GPU current on this thread, in the context that TensorRT and torch share."""
    if gpu_name() is None:
        raise NoGpu("An engine needs an NVIDIA GPU, its driver and the cuda-bindings package.")
    call("cuCtxSetCurrent", _primary_context())
