"""Runtimes that execute a graph. A new one is a module with a `Session`, and a line in `RUNTIMES`."""

from __future__ import annotations

import importlib
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from lightdet_edge.errors import InputError, suggestion

if TYPE_CHECKING:  # The idle agent reads the table, and has no room for NumPy.
    import numpy as np
    from numpy.typing import NDArray


class Kind(NamedTuple):
    package: str
    """Also the name of the extra that installs it."""
    module: str
    options: dict[str, Any]
    needs_engine: bool = False


RUNTIMES = {
    "onnxruntime": Kind("onnxruntime", "onnx_runtime", {}),
    "reference": Kind("onnxruntime", "onnx_runtime", {"integer_kernels": False}),
    "openvino": Kind("openvino", "openvino_runtime", {}),
    "tensorrt": Kind("tensorrt", "tensorrt_runtime", {"flavour": "tensorrt"}, needs_engine=True),
    "tensorrt-rtx": Kind("tensorrt-rtx", "tensorrt_runtime", {"flavour": "tensorrt-rtx"}, needs_engine=True),
}


DEVICE_RUNTIMES = [name for name in RUNTIMES if name != "reference"]


class Runtime(Protocol):
    card_json: str | None

    def __call__(self, inputs: NDArray[np.uint8]) -> Sequence[NDArray[np.float32]]: ...


def load_runtime(name: str, path: Path, threads: int | None) -> Runtime:
    if name not in RUNTIMES:
        raise InputError(f"Unknown runtime '{name}'. {suggestion(name, RUNTIMES)}")
    return importlib.import_module(f"{__name__}.{RUNTIMES[name].module}").Session(
        path, threads, **RUNTIMES[name].options
    )
