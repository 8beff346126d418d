"""The base of every stored JSON format."""

from typing import TypeVar

from pydantic import BaseModel, ValidationError, field_validator

from lightdet_edge.errors import InputError

StoredT = TypeVar("StoredT", bound="Stored")


class Stored(BaseModel):
    """A document that outlives the program that wrote it. A subclass raises its version when it changes."""

    format_version: int = 1

    @field_validator("format_version")
    @classmethod
    def _known_version(cls, version: int) -> int:
        if version > cls.model_fields["format_version"].default:
            raise ValueError(f"version {version} was written by a newer lightdet: upgrade to read it")
        return version

    @classmethod
    def parse(cls: type[StoredT], content: str | bytes, source: object) -> StoredT:
        """Read the JSON that `to_bytes` wrote. `source` names it in errors."""
        try:
            return cls.model_validate_json(content)
        except ValidationError as error:
            first = error.errors()[0]
            key = ".".join(map(str, first["loc"]))
            raise InputError(f"{source} cannot be read: {key} {first['msg']}") from None

    def to_bytes(self) -> bytes:
        return self.model_dump_json(indent=1).encode()
