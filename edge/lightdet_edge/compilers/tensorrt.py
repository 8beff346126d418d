"""One builder for TensorRT-RTX and classic TensorRT 10.3 and later."""

from functools import cache
from typing import Any

from lightdet_edge.errors import LightdetError
from lightdet_edge.extras import import_extra

WORKSPACE_BYTES = 1 << 30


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


def build_engine(graph: bytes, flavour: str, *, max_batch: int = 1) -> bytes:
    """Compile an ONNX graph. The network is strongly typed, so the graph decides the precision.

    Args:
        flavour: `tensorrt-rtx`, which builds without a GPU, or `tensorrt`, which builds for the GPU at hand.
        max_batch: the most inputs in one call.
    """
    trt, logger = import_extra(flavour), _logger(flavour)
    logger.errors.clear()
    try:
        builder = trt.Builder(logger)
    except TypeError:  # What the bindings raise when CUDA cannot start.
        raise _failure(f"{flavour} could not start. It needs an NVIDIA GPU and driver", logger.errors) from None
    network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
    parser = trt.OnnxParser(network, logger)
    if not parser.parse(graph):
        errors = [str(parser.get_error(index)) for index in range(parser.num_errors)]
        raise _failure(f"{flavour} could not parse the graph", errors)

    images = network.get_input(0)
    one, most = ((batch, *tuple(images.shape)[1:]) for batch in (1, max_batch))
    profile = builder.create_optimization_profile()
    profile.set_shape(images.name, one, most, most)
    config = builder.create_builder_config()
    config.add_optimization_profile(profile)
    config.set_memory_pool_limit(trt.MemoryPoolType.WORKSPACE, WORKSPACE_BYTES)
    engine = builder.build_serialized_network(network, config)
    if engine is None:
        raise _failure(f"{flavour} could not build the engine", logger.errors)
    return bytes(engine)


def _failure(what: str, errors: list[str]) -> LightdetError:
    return LightdetError("\n  ".join([f"{what}:", *errors]))
