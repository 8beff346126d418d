"""The team's object store. Devices read it too, so the folder and S3 code is in `lightdet_edge.store`."""

from lightdet.spec.settings import store_location
from lightdet_edge.store import Missing, Store, Unreachable, store_at
from lightdet_edge.store.base import blob_key

__all__ = ["Missing", "Store", "Unreachable", "blob_key", "open_store"]


def open_store(location: str | None = None) -> Store:
    """By default the one that `LIGHTDET_STORE` names."""
    return store_at(location or store_location())
