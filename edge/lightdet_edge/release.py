"""The manifest of a release: the artifacts of one model for one fleet."""

from datetime import datetime

from pydantic import BaseModel

from lightdet_edge.card import ModelCard
from lightdet_edge.stored import Stored


class Artifact(BaseModel):
    target: str
    runtime_version: str
    precision: str
    key: str
    """Where the file lies, from the root of the store."""
    sha256: str
    size: int
    ap: float | None
    """Measured by running this very file on its own runtime; None where that was not possible."""


class Release(Stored):
    release: str
    fleet: str
    model: str
    model_sha256: str
    created: datetime
    card: ModelCard
    artifacts: list[Artifact]
