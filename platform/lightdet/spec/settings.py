"""Where things run and live, from the environment."""

import os
from pathlib import Path

import platformdirs


def home() -> Path:
    """The folder for state and caches."""
    return Path(os.environ.get("LIGHTDET_HOME") or platformdirs.user_data_dir("lightdet")).expanduser().resolve()


def cache_folder(kind: str) -> Path:
    """A folder of things that can be made again."""
    folder = home() / "cache" / kind
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def store_location() -> str:
    return os.environ.get("LIGHTDET_STORE") or str(home() / "store")


def shared_tracking_uri() -> str | None:
    return os.environ.get("MLFLOW_TRACKING_URI") or None


def keys_folder() -> Path:
    """Where fleets' keys are kept."""
    return Path(os.environ.get("LIGHTDET_KEYS") or home() / "keys").expanduser().resolve()


def ray_address() -> str | None:
    """None means an embedded Ray."""
    return None if (address := os.environ.get("RAY_ADDRESS", "")) in ("", "local") else address
