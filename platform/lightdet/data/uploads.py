"""Files that a cluster's nodes need, in the store under their hashes."""

import hashlib
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache
from pathlib import Path

from lightdet.data.dataset import Dataset
from lightdet.data.memo import Progress
from lightdet.spec.settings import cache_folder, store_location
from lightdet.store import Store, open_store, patient
from lightdet_edge.errors import InputError, LightdetError
from lightdet_edge.files import sha256_of, write_atomically

UPLOADS = "uploads/"
UPLOADED = ""
"""In place of an image's path."""
_THREADS = 32


def upload_key(digest: str) -> str:
    return f"{UPLOADS}{digest[:2]}/{digest}"


def without_paths(dataset: Dataset) -> Dataset:
    splits = {name: replace(split, files=[UPLOADED] * len(split)) for name, split in dataset.splits.items()}
    return Dataset(dataset.about, splits)


def upload(files: Mapping[str, str], store: Store, progress: Progress) -> int:
    """Of files by their hashes, send those that the store lacks. Returns how many those were."""

    def send(digest: str) -> None:
        store.put(upload_key(digest), read_unchanged(files[digest], digest))

    held = store.listing(UPLOADS)
    missing = [digest for digest in files if upload_key(digest) not in held]
    in_lots(send, missing, lambda done: progress("Uploading", done, len(missing)))
    return len(missing)


def in_lots(action: Callable[[str], object], items: list[str], tell: Callable[[int], None] = lambda _: None) -> None:
    """On threads, a lot at a time, so that a million items cost no memory and an error stops the rest."""
    with ThreadPoolExecutor(_THREADS) as pool:
        for start in range(0, len(items), 16 * _THREADS):
            tell(start + len(list(pool.map(action, items[start : start + 16 * _THREADS]))))


def read_unchanged(file: str, digest: str) -> bytes:
    """A file's content, if it is still what the dataset was checked with."""
    if file == UPLOADED:
        if hashlib.sha256(content := _store_at(store_location()).get(upload_key(digest))).hexdigest() == digest:
            return content
        raise LightdetError(f"The store's {upload_key(digest)} is damaged. Delete it, and resume the job.")
    if Path(file).is_file() and hashlib.sha256(content := Path(file).read_bytes()).hexdigest() == digest:
        return content
    raise InputError(f"{file} has changed or gone since the dataset was checked. Start a new job.")


def uploaded_name(path: Path) -> str:
    return sha256_of(path) + path.suffix


def fetch_upload(name: str) -> Path:
    """A local copy of the file that `uploaded_name` named."""
    if not (path := cache_folder("models") / name).exists():
        write_atomically(path, read_unchanged(UPLOADED, path.stem))
    return path


@cache
def _store_at(location: str) -> Store:
    return patient(open_store(location))
