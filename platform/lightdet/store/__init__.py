"""The object store: a folder or S3."""

from pathlib import Path

from lightdet.spec.settings import store_location
from lightdet.store.base import Missing, Store
from lightdet.store.folder import FolderStore
from lightdet_edge.errors import InputError

__all__ = ["Missing", "Store", "open_store"]


def open_store(location: str | None = None) -> Store:
    """Open a folder or `s3://bucket/prefix`; by default the one that `LIGHTDET_STORE` names."""
    location = location or store_location()
    if location.startswith("s3://"):
        from lightdet.store.s3 import S3Store

        return S3Store(location)
    if "://" in location:
        raise InputError(f"{location}: a store is a folder or s3://bucket/prefix.")
    return FolderStore(Path(location).expanduser().resolve())
