"""What a device runs: pre- and post-processing, runtimes and compilers."""

import importlib
import os
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"
__all__ = ["Detections", "Detector"]

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

if TYPE_CHECKING:
    from lightdet_edge.detections import Detections
    from lightdet_edge.detector import Detector


def __getattr__(name: str) -> Any:
    # Lazy, so that importing the error types costs no NumPy or OpenCV.
    if name in __all__:
        return getattr(importlib.import_module(f"{__name__}.{name.lower()}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
