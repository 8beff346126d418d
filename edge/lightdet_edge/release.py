"""The manifest of a release: the artifacts of one model for one fleet."""

import hashlib
from datetime import datetime
from typing import Literal

from pydantic import BaseModel

from lightdet_edge.card import ModelCard
from lightdet_edge.hosts import Host
from lightdet_edge.stored import Stored

Precision = Literal["fp32", "fp16", "int8"]


class File(BaseModel):
    key: str
    """Where it lies, from the root of the store."""
    sha256: str
    size: int

    @staticmethod
    def of(content: bytes, key: str) -> "File":
        """`{}` in the key becomes the content's hash."""
        digest = hashlib.sha256(content).hexdigest()
        return File(key=key.format(digest), sha256=digest, size=len(content))


class Artifact(File):
    target: str
    runtime: str
    precision: Precision
    float_layers: int
    host: Host | None
    """Where it was built or run. None means that the file is a prepared graph, for each device to build."""
    threads: int | None
    workspace_mb: int
    batch: int
    graph: File
    """The prepared graph. For a CPU runtime it is the artifact itself."""
    checks: File
    ap: float | None
    """Measured by running this very file on its own runtime; None where that was not possible."""
    p95_ms: float | None
    """Measured on the target's own hardware, or None."""


class Release(Stored):
    release: str
    fleet: str
    model: str
    model_sha256: str
    trained_on: str
    """The hash of the list of the model's training images."""
    created: datetime
    card: ModelCard
    artifacts: list[Artifact]
    max_p95_ms: float | None
    """What each device holds it to before switching."""
