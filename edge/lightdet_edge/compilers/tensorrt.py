"""One builder for TensorRT-RTX and classic TensorRT 10.3 and later."""

from functools import cache
from pathlib import Path
from typing import Any

from lightdet_edge.errors import LightdetError
from lightdet_edge.extras import import_extra
from lightdet_edge.files import write_atomically


class EngineError(LightdetError):
    """TensorRT refused a graph or an engine."""


@cache
def _logger(flavour: str) -> Any:
    # TensorRT keeps the first logger that it is given for the life of the process.
    trt: Any = import_extra(flavour)

    class Collector(trt.ILogger):
        def __init__(self) -> None:
            trt.ILogger.__init__(self)
            self.errors: list[str] = []

        def log(self, severity: Any, message: str) -> None:
            if severity in (trt.ILogger.INTERNAL_ERROR, trt.ILogger.ERROR):
                self.errors.append(message)

    return Collector()


def fresh_logger(flavour: str) -> Any:
    """A logger that gathers TensorRT's `errors` from now on."""
    _logger(flavour).errors.clear()
    return _logger(flavour)


def build_engine(
    graph: bytes, flavour: str, *, max_batch: int = 1, workspace_mb: int = 1024, timings: Path | None = None
) -> bytes:
    """Compile an ONNX graph. The network is strongly typed, so the graph decides the precision.

    Args:
        flavour: `tensorrt-rtx`, which builds without a GPU, or `tensorrt`, which builds for the GPU at hand.
        max_batch: the most inputs in one call.
        timings: a file that keeps kernel timings between builds.
    """
    trt, logger = import_extra(flavour), fresh_logger(flavour)
    try:
        builder = trt.Builder(logger)
    except TypeError:  # What the bindings raise when CUDA cannot start.
        raise failure(f"{flavour} could not start. It needs an NVIDIA GPU and driver", logger.errors) from None
    network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
    parser = trt.OnnxParser(network, logger)
    if not parser.parse(graph):
        errors = [str(parser.get_error(index)) for index in range(parser.num_errors)]
        raise failure(f"{flavour} could not parse the graph", errors)

    images = network.get_input(0)
    one, most = ((batch, *tuple(images.shape)[1:]) for batch in (1, max_batch))
    profile = builder.create_optimization_profile()
    profile.set_shape(images.name, one, most, most)
    config = builder.create_builder_config()
    config.add_optimization_profile(profile)
    config.set_memory_pool_limit(trt.MemoryPoolType.WORKSPACE, workspace_mb << 20)
    # TensorRT-RTX chooses its kernels on the device, and has nothing to time.
    timings = timings if flavour == "tensorrt" else None
    if timings:
        timing_cache = config.create_timing_cache(timings.read_bytes() if timings.exists() else b"")
        config.set_timing_cache(timing_cache, False)
    plan = builder.build_serialized_network(network, config)
    if plan is None:
        raise failure(f"{flavour} could not build the engine", logger.errors)
    if timings:
        write_atomically(timings, bytes(timing_cache.serialize()))
    return bytes(plan)


def failure(what: str, errors: list[str]) -> EngineError:
    return EngineError("\n  ".join([f"{what}:", *errors]))
