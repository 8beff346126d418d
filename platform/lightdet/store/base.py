"""What every store can do. Keys are relative paths with forward slashes; each write is atomic."""

import hashlib
from abc import ABC, abstractmethod

from lightdet_edge.errors import LightdetError
from lightdet_edge.stored import StoredT


class Missing(LightdetError):
    """The store has nothing under a key."""


def blob_key(digest: str) -> str:
    return f"blobs/{digest[:2]}/{digest}"


class Store(ABC):
    @abstractmethod
    def uri(self, key: str) -> str: ...

    @abstractmethod
    def get(self, key: str) -> bytes:
        """Raises `Missing` if there is nothing."""

    @abstractmethod
    def put(self, key: str, content: bytes) -> None: ...

    @abstractmethod
    def create(self, key: str, content: bytes) -> bool:
        """Write unless the key is taken, and return whether this call wrote it."""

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
