"""What every store can do. Keys are relative paths with forward slashes; each write is atomic."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from lightdet_edge.errors import LightdetError
from lightdet_edge.stored import StoredT

CHUNK_BYTES = 1 << 18


class Tagged(NamedTuple):
    content: bytes
    tag: str
    """Changes with the content."""


class Listed(NamedTuple):
    size: int
    modified: float
    tag: str


class Unreachable(LightdetError):
    """The store is down or out of reach, perhaps not for long."""


class Denied(LightdetError):
    """The credentials do not allow it. With no right to list, S3 also says so of a key that does not exist."""


class Missing(LightdetError):
    """The store has nothing under a key."""


def blob_key(digest: str) -> str:
    return f"blobs/{digest[:2]}/{digest}"


class Store(ABC):
    @abstractmethod
    def uri(self, key: str) -> str: ...

    @property
    def address(self) -> dict[str, str | None]:
        """What another machine needs, beside the URI and credentials of its own."""
        return {}

    @abstractmethod
    def now(self) -> float:
        """The time by the store's clock."""

    @abstractmethod
    def stream(self, key: str, start: int = 0) -> Iterator[bytes]:
        """The content from byte `start` on. Every read raises `Missing` if there is nothing."""

    def get(self, key: str) -> bytes:
        return b"".join(self.stream(key))

    @abstractmethod
    def get_tagged(self, key: str, limit: int, unless: str | None = None) -> Tagged | None:
        """Up to `limit` bytes, or None if the content's tag is `unless`."""

    def get_many(self, keys: Sequence[str], limit: int) -> list[bytes | None]:
        """Up to `limit` bytes of each of many small objects; None where there is none."""
        found: list[bytes | None] = []
        for key in keys:
            try:
                found.append(tagged.content if (tagged := self.get_tagged(key, limit)) else None)
            except Missing:
                found.append(None)
        return found

    @abstractmethod
    def put(self, key: str, content: bytes) -> None: ...

    @abstractmethod
    def create(self, key: str, content: bytes) -> bool:
        """Write unless the key is taken, and return whether this call wrote it."""

    @abstractmethod
    def swap(self, key: str, content: bytes, tag: str) -> bool:
        """Write if the content still has the tag that `get_tagged` gave, and return whether this call wrote it."""

    @abstractmethod
    def listing(self, start: str) -> dict[str, Listed]:
        """Each key that begins with `start`, at any depth."""

    @abstractmethod
    def exists(self, key: str) -> bool: ...

    @abstractmethod
    def delete(self, key: str) -> None: ...

    @abstractmethod
    def children(self, folder: str) -> list[str]:
        """The names directly under a folder, in order; empty if there is none."""

    def read(self, key: str, schema: type[StoredT]) -> StoredT | None:
        try:
            return schema.parse(self.get(key), self.uri(key))
        except Missing:
            return None

    def put_blob(self, content: bytes) -> str:
        """Store content once, under its SHA-256, which is returned."""
        digest = hashlib.sha256(content).hexdigest()
        if not self.exists(blob_key(digest)):
            self.put(blob_key(digest), content)
        return digest

    def get_blob(self, digest: str) -> bytes:
        content = self.get(blob_key(digest))
        if hashlib.sha256(content).hexdigest() != digest:
            raise LightdetError(f"{self.uri(blob_key(digest))} is damaged: its hash does not match its name.")
        return content
