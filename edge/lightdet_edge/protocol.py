"""What operators and devices say to each other through the store. Times are the store's, in seconds."""

import hashlib
from base64 import b64decode, b64encode
from typing import Literal

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from pydantic import BaseModel, ConfigDict, Field, NonNegativeFloat

from lightdet_edge.errors import InputError
from lightdet_edge.release import File
from lightdet_edge.stored import Stored

PLAN = "plan.json"
MAX_METADATA_BYTES = 1 << 20
MAX_REPORT_BYTES = 8192
MAX_MESSAGE = 500


def signed_key(fleet: str, name: str) -> str:
    """Where TUF's metadata and target files lie."""
    return f"fleets/{fleet}/signed/{name}"


def report_key(fleet: str, device: str) -> str:
    # Apart from fleets/, which every device may read.
    return f"reports/{fleet}/{device}"


def place_in_line(fleet: str, device: str) -> float:
    """From 0 to 1, and never changing. Rollouts take devices in this order."""
    return int.from_bytes(hashlib.sha256(f"{fleet}/{device}".encode()).digest()[:6], "big") / 2**48


class Offer(BaseModel):
    release: str
    manifest: File


class Plan(Stored):
    """Which release each device should run. It is small however large the fleet."""

    fleet: str
    number: int
    """Of the change that made it."""
    issued: float
    stable: Offer | None
    candidate: Offer | None = None
    cutoff: float = 0.0
    """Devices up to this place in line take the candidate."""
    early: list[str] = []
    """And so do these."""
    heartbeat: float
    candidate_heartbeat: float

    def includes(self, device: str) -> bool:
        return bool(self.candidate) and (device in self.early or place_in_line(self.fleet, device) <= self.cutoff)


class Enrolment(Stored):
    """A device's own file. Its one secret is the key that signs its reports."""

    fleet: str
    fleet_id: str
    device: str
    target: str | None
    """None leaves the choice to the device."""
    store: str
    endpoint: str | None = None
    region: str | None = None
    root: str
    report_key: str


class Usage(BaseModel):
    """What the application has seen of one release."""

    model_config = ConfigDict(allow_inf_nan=False)

    frames: int = Field(0, ge=0, lt=2**63)
    errors: int = Field(0, ge=0, lt=2**63)
    detections: int = Field(0, ge=0, lt=2**63)
    p50_ms: NonNegativeFloat | None = None
    p95_ms: NonNegativeFloat | None = None
    last_error: str | None = Field(None, max_length=MAX_MESSAGE)


class Trouble(BaseModel):
    kind: Literal["failed", "blocked"]
    """`failed` blames the release. `blocked` is anything else, and the next pass tries again."""
    release: str | None = Field(max_length=200)
    message: str = Field(max_length=MAX_MESSAGE)

    def __str__(self) -> str:
        return (
            f"{self.release} failed here, and is not tried again. {self.message}"
            if self.kind == "failed"
            else self.message
        )


class Report(Stored):
    model_config = ConfigDict(allow_inf_nan=False)

    fleet: str
    device: str
    time: float
    """Signed, so that writing an old report again does not make it fresh."""
    plan: int
    agent: str = Field(max_length=50)
    release: str | None = Field(max_length=200)
    target: str | None = Field(max_length=200)
    since: float | None
    trouble: Trouble | None = None
    usage: Usage | None = None
    before: Usage | None = None
    """Of the previous release, if the application was running at the switch."""

    def signed(self, private_key: str) -> bytes:
        body = self.model_dump_json().encode()
        return b64encode(Ed25519PrivateKey.from_private_bytes(b64decode(private_key)).sign(body)) + b"\n" + body

    @classmethod
    def verified(cls, content: bytes, public_key: str) -> "Report":
        signature, _, body = content.partition(b"\n")
        try:
            Ed25519PublicKey.from_public_bytes(b64decode(public_key)).verify(b64decode(signature), body)
        except (InvalidSignature, ValueError):
            raise InputError("Its report is not signed by its key.") from None
        return cls.parse(body, "Its report")


def new_report_keys() -> tuple[str, str]:
    """Private and public."""
    key = Ed25519PrivateKey.generate()
    return b64encode(key.private_bytes_raw()).decode(), b64encode(key.public_key().public_bytes_raw()).decode()
