"""Writes that a kill cannot leave half done."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO


@contextmanager
def atomic_writer(path: Path, *, replace: bool = True, durable: bool = True) -> Iterator[BinaryIO]:
    """Open a hidden file that takes `path`'s name only once it is complete.

    Args:
        replace: if false, raise `FileExistsError` when `path` exists at that moment.
        durable: flush to disk first, so that a power cut is safe too.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            if durable:
                file.flush()
                os.fsync(file.fileno())
        (os.replace if replace else os.link)(partial, path)
    finally:
        partial.unlink(missing_ok=True)


def write_atomically(path: Path, content: bytes, *, replace: bool = True, durable: bool = True) -> None:
    with atomic_writer(path, replace=replace, durable=durable) as file:
        file.write(content)
