"""A fleet's keys on an operator's machine, with the last metadata that this machine verified."""

import hashlib
from pathlib import Path

from cryptography.hazmat.primitives.serialization import load_pem_private_key
from securesystemslib.signer import CryptoSigner

from lightdet.spec.settings import keys_folder
from lightdet_edge.errors import InputError
from lightdet_edge.files import write_atomically


def fleet_id(first_root: bytes) -> str:
    return hashlib.sha256(first_root).hexdigest()[:16]


class Keyring:
    def __init__(self, fleet: str, identity: str) -> None:
        self.fleet, self.folder = fleet, keys_folder() / f"{fleet}-{identity}"

    @staticmethod
    def made_for(fleet: str, place: str) -> Path | None:
        """The keys of an earlier fleet of this name in the same store."""
        notes = keys_folder().glob(f"{fleet}-{'?' * 16}/store.txt")
        return next((note.parent for note in notes if note.read_text() == place), None)

    def read(self, name: str) -> bytes | None:
        return path.read_bytes() if (path := self.folder / name).exists() else None

    def write(self, name: str, content: bytes) -> None:
        if self.read(name) != content:
            self.folder.mkdir(0o700, parents=True, exist_ok=True)
            write_atomically(self.folder / name, content, secret=True)

    def add(self, kind: str, signer: CryptoSigner) -> None:
        """Named by its id, so that no key ever replaces another."""
        self.write(self._name(kind, signer.public_key.keyid), signer.private_bytes)

    def signer(self, kind: str, key_id: str, file: Path | None = None) -> CryptoSigner:
        """`file` is where the key is, if it is kept away from the folder."""
        if not (path := file or self.folder / self._name(kind, key_id)).is_file():
            advice = "Give it with --root-key." if kind == "root" else "Copy the fleet's key folder from an operator."
            raise InputError(f"This needs {self.fleet}'s {kind} key, and {path} does not exist. {advice}")
        try:
            signer = CryptoSigner(load_pem_private_key(path.read_bytes(), None))
        except (ValueError, TypeError):
            raise InputError(f"{path} is not a whole key file.") from None
        if signer.public_key.keyid != key_id:
            raise InputError(f"{path} is not {self.fleet}'s current {kind} key, {self._name(kind, key_id)}.")
        return signer

    @staticmethod
    def _name(kind: str, key_id: str) -> str:
        return f"{kind}-{key_id[:8]}.pem"
