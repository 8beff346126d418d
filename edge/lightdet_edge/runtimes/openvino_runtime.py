"""OpenVINO on the CPU."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lightdet_edge.card import CARD_KEY
from lightdet_edge.errors import InputError
from lightdet_edge.extras import import_extra


class Session:
    def __init__(self, path: Path, threads: int | None) -> None:
        core = import_extra("openvino").Core()
        try:
            model = core.read_model(path)
        except RuntimeError as error:
            raise InputError(f"{path} is not a usable ONNX model: {error}") from None
        key = ["framework", CARD_KEY]
        self.card_json: str | None = model.get_rt_info(key).astype(str) if model.has_rt_info(key) else None
        self._core, self._model = core, model
        self._requests: dict[tuple[int, ...], Any] = {}
        # Left alone, OpenVINO drops to 16 bits on CPUs that have them, and the boxes move.
        self._settings = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": threads or 0}

    def __call__(self, inputs: NDArray[np.uint8]) -> tuple[NDArray[np.float32], ...]:
        if inputs.shape not in self._requests:  # A graph of fixed shapes runs far faster.
            self._model.reshape(list(inputs.shape))
            compiled = self._core.compile_model(self._model, "CPU", self._settings)
            self._requests[inputs.shape] = compiled.create_infer_request()
        return self._requests[inputs.shape].infer([inputs]).to_tuple()
