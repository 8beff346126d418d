"""The team's object store. Devices read it too, so the folder and S3 code is in `lightdet_edge.store`."""

import time
from collections.abc import Callable
from functools import partial

from lightdet.spec.settings import store_location
from lightdet_edge.store import Missing, Store, Unreachable, store_at
from lightdet_edge.store.base import blob_key

__all__ = ["Missing", "Store", "Unreachable", "blob_key", "open_store", "patient", "patiently"]

PATIENCE_SECONDS = 900
"""The longest outage of the store or of MLflow that a job waits out."""


def open_store(location: str | None = None) -> Store:
    """By default the one that `LIGHTDET_STORE` names."""
    return store_at(location or store_location())


def patiently[**P, T](call: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Call again for as long as a service is `Unreachable`."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while True:
        try:
            return call(*args, **kwargs)
        except Unreachable:
            if time.monotonic() > deadline:
                raise
            time.sleep(2)


def patient(store: Store) -> Store:
    """Make the calls that are safe to repeat wait out an outage."""
    for name in ("get", "put", "exists", "delete", "children", "listing"):
        setattr(store, name, partial(patiently, getattr(store, name)))
    return store
