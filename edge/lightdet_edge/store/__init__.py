"""The object store: a folder or S3."""

from pathlib import Path

from lightdet_edge.errors import InputError
from lightdet_edge.store.base import Missing, Store, Unreachable
from lightdet_edge.store.folder import FolderStore

__all__ = ["Missing", "Store", "Unreachable", "store_at"]


def store_at(location: str, *, endpoint: str | None = None, region: str | None = None) -> Store:
    """Open a folder or `s3://bucket/prefix`. What is not given comes from the usual `AWS_*` variables."""
    if location.startswith("s3://"):
        from lightdet_edge.store.s3 import S3Store

        return S3Store(location, endpoint, region)
    if "://" in location:
        raise InputError(f"{location}: a store is a folder or s3://bucket/prefix.")
    return FolderStore(Path(location).expanduser().resolve())
