"""A store in a folder."""

import fcntl
import hashlib
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from lightdet_edge.files import write_atomically
from lightdet_edge.store.base import CHUNK_BYTES, Listed, Missing, Store, Tagged


class FolderStore(Store):
    def __init__(self, root: Path) -> None:
        self.root = root

    def uri(self, key: str) -> str:
        return str(self.root / key)

    @contextmanager
    def _opened(self, key: str) -> Iterator[BinaryIO]:
        try:
            with (self.root / key).open("rb") as file:
                yield file
        except FileNotFoundError:
            raise Missing(f"{self.uri(key)} does not exist.") from None

    def stream(self, key: str, start: int = 0) -> Iterator[bytes]:
        with self._opened(key) as file:
            file.seek(start)
            yield from iter(lambda: file.read(CHUNK_BYTES), b"")

    def get_tagged(self, key: str, limit: int, unless: str | None = None) -> Tagged | None:
        with self._opened(key) as file:
            tag = hashlib.sha256(content := file.read(limit)).hexdigest()
        return None if tag == unless else Tagged(content, tag)

    def put(self, key: str, content: bytes) -> None:
        write_atomically(self.root / key, content)

    def create(self, key: str, content: bytes) -> bool:
        try:
            write_atomically(self.root / key, content, replace=False)
        except FileExistsError:
            return False
        return True

    def swap(self, key: str, content: bytes, tag: str) -> bool:
        with (self.root / key).with_name(".lock").open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if unchanged := hashlib.sha256(self.get(key)).hexdigest() == tag:
                self.put(key, content)
        return unchanged

    def exists(self, key: str) -> bool:
        return (self.root / key).is_file()

    def delete(self, key: str) -> None:
        (self.root / key).unlink(missing_ok=True)

    def children(self, folder: str) -> list[str]:
        return sorted(path.name for path in (self.root / folder).glob("[!.]*"))

    def listing(self, start: str) -> dict[str, Listed]:
        found = {}
        for parent, _, names in os.walk(self.root / start.rpartition("/")[0]):
            inside = os.path.relpath(parent, self.root)
            for name in names:
                if (key := os.path.normpath(f"{inside}/{name}")).startswith(start) and not name.startswith("."):
                    with suppress(FileNotFoundError):
                        facts = os.stat(f"{parent}/{name}")
                        found[key] = Listed(facts.st_size, facts.st_mtime, f"{facts.st_ino}-{facts.st_mtime_ns}")
        return found

    def now(self) -> float:
        return time.time()
