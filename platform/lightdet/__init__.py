"""From a folder of labelled images to a small, fast detector compiled for edge devices."""

import importlib
import os
from typing import TYPE_CHECKING, Any

from lightdet_edge import __version__ as __version__
from lightdet_edge.errors import GateRefusal as GateRefusal
from lightdet_edge.errors import InputError as InputError
from lightdet_edge.errors import LightdetError as LightdetError

# These dependencies call outside addresses unless told otherwise before they are imported.
for _name, _value in {
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "NO_ALBUMENTATIONS_UPDATE": "1",
    "RAY_USAGE_STATS_ENABLED": "0",
}.items():
    os.environ.setdefault(_name, _value)

if TYPE_CHECKING:
    from lightdet.api import *  # noqa: F403


def __getattr__(name: str) -> Any:
    api = importlib.import_module("lightdet.api")
    if name in api.NAMES:
        return getattr(api, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
