"""Optional runtimes and compilers, each installed by an extra of the same name."""

import importlib
import importlib.util
import sys
from types import ModuleType

from lightdet_edge.errors import InputError


def require(extra: str) -> None:
    """Name a missing extra, without paying for its import."""
    if importlib.util.find_spec(extra.replace("-", "_")) is None:
        raise InputError(
            f"The '{extra}' extra is not installed. In the project's folder, run: pip install '.[{extra}]'"
        )


def import_extra(extra: str) -> ModuleType:
    require(extra)
    if extra != "openvino" or extra in sys.modules:
        return importlib.import_module(extra.replace("-", "_"))
    # Importing OpenVINO's converter sends telemetry. The runtime imports well without it.
    sys.modules["openvino.tools.ovc"] = None  # type: ignore[assignment]
    try:
        return importlib.import_module(extra)
    finally:
        del sys.modules["openvino.tools.ovc"]
