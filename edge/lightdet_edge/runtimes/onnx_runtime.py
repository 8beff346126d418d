"""ONNX Runtime on the CPU."""

from pathlib import Path

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from lightdet_edge.card import CARD_KEY, INPUT_NAME
from lightdet_edge.errors import InputError


class Session:
    def __init__(self, model: Path | bytes, threads: int | None, *, integer_kernels: bool = True) -> None:
        """Without `integer_kernels`, an INT8 graph is computed in float, exactly as it is written."""
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads or 0
        options.log_severity_level = 3
        options.add_session_config_entry("session.disable_quant_qdq", str(int(not integer_kernels)))
        try:
            self._session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
        except Exception as error:  # Its errors share no narrower base class.
            raise InputError(
                f"{model if isinstance(model, Path) else 'The graph'} is not a usable ONNX model: {error}"
            ) from None
        self.card_json: str | None = self._session.get_modelmeta().custom_metadata_map.get(CARD_KEY)

    def __call__(self, inputs: NDArray[np.uint8]) -> list[NDArray[np.float32]]:
        return self._session.run(None, {INPUT_NAME: inputs})
