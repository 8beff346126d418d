"""ONNX Runtime on the CPU."""

from pathlib import Path

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from lightdet_edge.card import CARD_KEY, INPUT_NAME
from lightdet_edge.errors import InputError


class Session:
    def __init__(self, path: Path, threads: int | None) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads or 0
        options.log_severity_level = 3
        try:
            self._session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
        except Exception as error:  # Its errors share no narrower base class.
            raise InputError(f"{path} is not a usable ONNX model: {error}") from None
        self.card_json: str | None = self._session.get_modelmeta().custom_metadata_map.get(CARD_KEY)

    def __call__(self, inputs: NDArray[np.uint8]) -> list[NDArray[np.float32]]:
        return self._session.run(None, {INPUT_NAME: inputs})
