"""Writes that a kill cannot leave half done."""

import hashlib
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO


@contextmanager
def atomic_writer(
    path: Path, *, replace: bool = True, durable: bool = True, secret: bool = False
) -> Iterator[BinaryIO]:
    """Open a hidden file that takes `path`'s name only once it is complete.

    Args:
        replace: if false, raise `FileExistsError` when `path` exists at that moment.
        durable: flush to disk first, so that a power cut is safe too.
        secret: only its owner may read it, from its first byte on.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with open(partial, "wb", opener=lambda name, flags: os.open(name, flags, 0o600 if secret else 0o666)) as file:
            yield file
            if durable:
                file.flush()
                os.fsync(file.fileno())
        (os.replace if replace else os.link)(partial, path)
        if durable:
            flush_folder(path.parent)
    finally:
        partial.unlink(missing_ok=True)


def write_atomically(path: Path, content: bytes, **options: bool) -> None:
    with atomic_writer(path, **options) as file:
        file.write(content)


def flush_folder(folder: Path) -> None:
    """A rename is on the disk only once its folder is."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def sha256_of(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while chunk := file.read(1 << 18):
            digest.update(chunk)
    return digest.hexdigest()
