"""A TensorRT or TensorRT-RTX engine on the first GPU, with its buffers allocated once."""

import weakref
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from lightdet_edge import cuda
from lightdet_edge.card import INPUT_NAME, OUTPUT_NAMES
from lightdet_edge.compilers.tensorrt import failure, fresh_logger
from lightdet_edge.extras import import_extra


class Session:
    card_json: str | None = None
    """An engine holds no metadata, so its card comes with the release."""

    def __init__(self, path: Path, threads: int | None, flavour: str) -> None:
        cuda.use_gpu()
        trt, logger = import_extra(flavour), fresh_logger(flavour)
        self._runtime = runtime = trt.Runtime(logger)
        self._engine = engine = runtime.deserialize_cuda_engine(path.read_bytes())
        self._context = context = engine and engine.create_execution_context()
        if not context:
            raise failure(f"{flavour} cannot load {path.name} on {cuda.gpu_name()}", logger.errors)
        self._logger, self._stream = logger, cuda.call("cuStreamCreate", 0)
        weakref.finalize(self, cuda.call, "cuStreamDestroy", self._stream)

        largest = tuple(engine.get_tensor_profile_shape(INPUT_NAME, 0)[2])
        context.set_input_shape(INPUT_NAME, largest)
        names = OUTPUT_NAMES[: engine.num_io_tensors - 1]
        self._shapes = {name: tuple(context.get_tensor_shape(name))[1:] for name in names}
        sizes = {name: 4 * largest[0] * int(np.prod(shape)) for name, shape in self._shapes.items()}
        self._memory = {}
        for name, size in (sizes | {INPUT_NAME: int(np.prod(largest))}).items():
            self._memory[name] = cuda.call("cuMemAlloc", size)
            weakref.finalize(self, cuda.call, "cuMemFree", self._memory[name])
            context.set_tensor_address(name, int(self._memory[name]))

    def __call__(self, inputs: NDArray[np.uint8]) -> list[NDArray[np.float32]]:
        cuda.use_gpu()
        context, inputs = self._context, np.ascontiguousarray(inputs)
        if not context.set_input_shape(INPUT_NAME, inputs.shape):
            raise failure(f"The engine does not take inputs of {inputs.shape}", self._logger.errors)
        cuda.call("cuMemcpyHtoDAsync", self._memory[INPUT_NAME], inputs.ctypes.data, inputs.nbytes, self._stream)
        if not context.execute_async_v3(int(self._stream)):
            raise failure("The engine failed", self._logger.errors)
        outputs = [np.empty((len(inputs), *shape), np.float32) for shape in self._shapes.values()]
        for name, output in zip(self._shapes, outputs, strict=True):
            cuda.call("cuMemcpyDtoHAsync", output.ctypes.data, self._memory[name], output.nbytes, self._stream)
        cuda.call("cuStreamSynchronize", self._stream)
        return outputs
