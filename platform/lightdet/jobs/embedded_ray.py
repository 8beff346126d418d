"""A Ray instance for one job: on loopback, behind a token, and calling nobody."""

import os
import secrets
import site
import sys
from pathlib import Path

from lightdet.jobs.environment import TRAINING_SETTINGS
from lightdet.spec.settings import home

_REAL_HOME = "LIGHTDET_REAL_HOME"
_OBJECT_STORE_BYTES = 200 << 20


def start_ray(scratch: Path, cpus: int) -> dict[str, float]:
    """Start Ray with its files under `scratch`, and return its resources. Call it before Ray is imported."""
    # Ray asks cloud metadata addresses what machine this is, unless this file is in its HOME.
    (scratch / "ray_bootstrap_config.yaml").write_text("{}")
    os.environ |= TRAINING_SETTINGS | {
        _REAL_HOME: str(Path.home()),
        "LIGHTDET_HOME": str(home()),
        "PYTHONUSERBASE": site.getuserbase(),
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # Or it finds its address by routing towards a public DNS server.
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": secrets.token_hex(32),
        # These serve a shared cluster. Here they only cost start-up time and CPU.
        "RAY_TRAIN_ENABLE_PREEMPTION_WATCHER": "0",
        "RAY_TRAIN_METRICS_ENABLED": "0",
        "RAY_enable_metrics_collection": "0",
        "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
        "NCCL_SOCKET_IFNAME": "lo",
        "HOME": str(scratch),
    }
    import ray

    try:
        ray.init(
            address="local",
            num_cpus=cpus,
            include_dashboard=False,
            object_store_memory=_OBJECT_STORE_BYTES,
            _node_ip_address="127.0.0.1",
            _temp_dir=str(scratch),
        )
    finally:
        restore_home()
    return ray.cluster_resources()


def restore_home() -> None:
    """Give a process that Ray started the user's HOME back, with its caches and credentials."""
    if _REAL_HOME in os.environ:
        os.environ["HOME"] = os.environ[_REAL_HOME]
