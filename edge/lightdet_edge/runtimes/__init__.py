"""Runtimes that execute a graph. A new one is a module with a `Session`, and a line in `RUNTIMES`."""

import importlib
from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from lightdet_edge.errors import InputError, suggestion

RUNTIMES = {"onnxruntime": "onnx_runtime", "openvino": "openvino_runtime"}


class Runtime(Protocol):
    card_json: str | None

    def __call__(self, inputs: NDArray[np.uint8]) -> Sequence[NDArray[np.float32]]: ...


def load_runtime(name: str, path: Path, threads: int | None) -> Runtime:
    if name not in RUNTIMES:
        raise InputError(f"Unknown runtime '{name}'. {suggestion(name, RUNTIMES)}")
    return importlib.import_module(f"{__name__}.{RUNTIMES[name]}").Session(path, threads)
