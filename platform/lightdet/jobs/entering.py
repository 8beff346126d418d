"""The first thing that a process started by Ray does."""

import gc
import time
from functools import cache

from lightdet.jobs.embedded_ray import restore_home
from lightdet.jobs.environment import adopt_clients_settings


@cache
def enter_worker() -> float:
    """Set the environment up and import torch. Returns the CPU time of the imports, which gauges the machine."""
    restore_home()
    adopt_clients_settings()
    began = time.thread_time()
    gc.disable()  # Imports make much and free little.
    import timm  # noqa: F401

    import lightdet.jobs.worker  # noqa: F401

    gc.freeze()
    gc.enable()
    return time.thread_time() - began
