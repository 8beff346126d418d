"""The agent's folder, as applications see it: files named by their hash, and one pointer."""

import os
from pathlib import Path

from pydantic import BaseModel

from lightdet_edge.errors import LightdetError
from lightdet_edge.files import sha256_of, write_atomically
from lightdet_edge.hosts import Host
from lightdet_edge.protocol import Offer, Usage
from lightdet_edge.release import Artifact, File, Release
from lightdet_edge.stored import Stored


class Installed(BaseModel):
    """A release that passed its checks on this device."""

    offer: Offer
    manifest: Release
    artifact: Artifact
    file: File
    """What to load: the artifact, or the engine that was built here."""
    host: Host
    since: float
    before: Usage | None = None

    @property
    def release(self) -> str:
        return self.offer.release

    @property
    def stint(self) -> str:
        """Tells this time on the device from an earlier one of the same release."""
        return f"{self.file.sha256[:16]}-{self.since:.3f}"


class Active(Stored):
    current: Installed
    previous: Installed | None = None


class DeviceFolder:
    def __init__(self, root: str | os.PathLike[str]) -> None:
        self.root = Path(root).absolute()
        self.files, self.usage, self.pointer = self.root / "files", self.root / "usage", self.root / "active.json"

    def path(self, file: File) -> Path:
        return self.files / f"{file.sha256}{Path(file.key).suffix}"

    def holds(self, file: File) -> bool:
        return self.path(file).is_file() and sha256_of(self.path(file)) == file.sha256

    def active(self) -> Active | None:
        return Active.parse(self.pointer.read_bytes(), self.pointer) if self.pointer.exists() else None

    def require_active(self) -> Active:
        if active := self.active():
            return active
        raise LightdetError(f"{self.root} has no release yet. Run: lightdet-edge sync --config FILE --dir {self.root}")

    def switch(self, active: Active) -> None:
        write_atomically(self.pointer, active.to_bytes())
