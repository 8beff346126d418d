"""A fleet's TUF repository.

Change N is committed by creating `N.targets.json`, which only one operator can do. The snapshot and the timestamp
follow from it, so whoever comes next finishes the work of an operator who was killed.
"""

import hashlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

from securesystemslib.signer import CryptoSigner
from tuf.api.exceptions import RepositoryError
from tuf.api.metadata import Metadata, MetaFile, Root, Snapshot, TargetFile, Targets, Timestamp

from lightdet.fleet.keys import Keyring, fleet_id
from lightdet.store import Missing, Store
from lightdet_edge.errors import InputError, LightdetError
from lightdet_edge.protocol import MAX_METADATA_BYTES, signed_key

ROOT_LIFE = timedelta(days=3650)
MAX_FILE_BYTES = 256 << 20
_ROLES = {"root": ["root"], "signing": ["targets", "snapshot", "timestamp"]}


class Repository:
    """Its state when it was opened. Without the fleet's key folder it is not `verified`, and can only be read."""

    def __init__(self, fleet: str, store: Store) -> None:
        self.fleet, self.store = fleet, store
        first_root = self._get("1.root.json")
        self.id = fleet_id(first_root)
        self.keyring = Keyring(fleet, self.id)
        self.verified = self.keyring.folder.is_dir()
        with self._refusing():
            self.root = self._latest_root(self.keyring.read("root.json") or first_root)
            self._targets = self._latest_targets()
        self._remember()

    @staticmethod
    def create(fleet: str, store: Store, files: Mapping[str, bytes], life: timedelta) -> bool:
        """False if the name is taken. The root comes last, so a fleet exists whole or not at all."""
        if earlier := Keyring.made_for(fleet, store.uri("")):
            raise InputError(
                f"{store.uri('')} no longer has the fleet '{fleet}', but its keys are in {earlier}. Restore it from a "
                "backup, or move that folder away to start again. Every device would have to be enrolled again."
            )
        probe_conditions(fleet, store)
        root, signers = Root(expires=_after(ROOT_LIFE)), {kind: CryptoSigner.generate_ed25519() for kind in _ROLES}
        for kind, roles in _ROLES.items():
            for role in roles:
                root.add_key(signers[kind].public_key, role)
        content = _signed(root, signers["root"])
        keyring = Keyring(fleet, fleet_id(content))
        for kind, signer in signers.items():
            keyring.add(kind, signer)
        targets = _signed(Targets(1, expires=_after(life), targets=_put(fleet, store, files)), signers["signing"])
        # Under the root's id, so that the leftovers of a killed or beaten attempt are in nobody's way.
        store.put(signed_key(fleet, f"{fleet_id(content)}.first.json"), targets)
        if created := store.create(signed_key(fleet, "1.root.json"), content):
            keyring.write("store.txt", store.uri("").encode())
        return created

    @property
    def version(self) -> int:
        return self._targets.signed.version

    @property
    def expires(self) -> datetime:
        return min(self.root.signed.expires, self._targets.signed.expires)

    def hash_of(self, name: str) -> str:
        return self._targets.signed.targets[name].hashes["sha256"]

    def read(self, name: str, digest: str | None = None) -> bytes:
        """A signed file, or an earlier one whose hash a signed file gives."""
        digest = digest or self.hash_of(name)
        if hashlib.sha256(content := self._get(f"{digest}.{name}", MAX_FILE_BYTES)).hexdigest() != digest:
            raise LightdetError(f"{self._uri(f'{digest}.{name}')} is not what was signed. Restore it from a backup.")
        return content

    def signer(self) -> CryptoSigner:
        return self.keyring.signer("signing", self.root.signed.roles["targets"].keyids[0])

    def commit(self, files: Mapping[str, bytes], life: timedelta) -> bool:
        """Sign the next version, with these files replaced. False if another operator's came first."""
        signer = self.signer()
        listed = self._targets.signed.targets | _put(self.fleet, self.store, files)
        content = _signed(Targets(self.version + 1, expires=_after(life), targets=listed), signer)
        if not self._create(f"{self.version + 1}.targets.json", content):
            return False
        self._targets = Metadata.from_bytes(content)
        self._remember()
        self.announce()
        return True

    def is_due(self, life: timedelta) -> bool:
        """Whether to sign again: half of the signatures' life is gone, or their key has been replaced."""
        return self._targets.signed.expires < _after(life / 2) or not self._is_signed(self._targets)

    def announce(self) -> None:
        """Point the timestamp at this version, unless it points there already, or at a later one."""
        signer, key, targets = self.signer(), signed_key(self.fleet, "timestamp.json"), self._targets.to_bytes()
        version, expires = self.version, self._targets.signed.expires
        snapshot = _signed(Snapshot(version, expires=expires, meta={"targets.json": _meta(version, targets)}), signer)
        timestamp = _signed(Timestamp(version, expires=expires, snapshot_meta=_meta(version, snapshot)), signer)
        while True:
            standing = None
            with suppress(Missing):
                standing = self.store.get_tagged(key, MAX_METADATA_BYTES)
            if standing and self._announced_version(standing.content) >= version:
                return
            self.store.put(signed_key(self.fleet, f"{version}.targets.json"), targets)
            self.store.put(signed_key(self.fleet, f"{version}.snapshot.json"), snapshot)
            if self.store.swap(key, timestamp, standing.tag) if standing else self.store.create(key, timestamp):
                return

    def rotate(self, kinds: list[str], root_key: Path | None) -> None:
        """Publish the next root, with new keys of these kinds. The caller then commits, to sign with them."""
        signers = [self.keyring.signer("root", self.root.signed.roles["root"].keyids[0], root_key)]
        root = Metadata[Root].from_bytes(self.root.to_bytes()).signed
        root.version, root.expires = root.version + 1, _after(ROOT_LIFE)
        for kind in kinds:
            self.keyring.add(kind, new := CryptoSigner.generate_ed25519())
            signers += [new] * (kind == "root")
            for role in _ROLES[kind]:
                root.revoke_key(root.roles[role].keyids[0], role)
                root.add_key(new.public_key, role)
        if not self._create(f"{root.version}.root.json", content := _signed(root, *signers)):
            raise LightdetError(f"Another operator has just rotated {self.fleet}'s keys. Get the new ones from them.")
        self.root = Metadata.from_bytes(content)
        self._remember()

    def _latest_root(self, trusted: bytes) -> Metadata[Root]:
        root = Metadata[Root].from_bytes(trusted)
        while content := self._find(f"{root.signed.version + 1}.root.json"):
            following = Metadata[Root].from_bytes(content)
            for vouching in (root, following):
                if not isinstance(following.signed, Root) or following.signed.version != root.signed.version + 1:
                    raise RepositoryError(f"{root.signed.version + 1}.root.json is another file")
                vouching.signed.verify_delegate("root", following.signed_bytes, following.signatures)
            root = following
        return root

    def _latest_targets(self) -> Metadata[Targets]:
        """Never older than the one that this machine remembers, so that a replay is not signed anew."""
        remembered = self.keyring.read("targets.json")
        latest = Metadata[Targets].from_bytes(remembered or self._get(f"{self.id}.first.json"))
        is_trusted = bool(remembered)
        version = max(latest.signed.version + 1, self._announced_version(self._find("timestamp.json")))
        while content := self._find(f"{version}.targets.json"):
            latest, is_trusted = Metadata[Targets].from_bytes(content), False
            if not isinstance(latest.signed, Targets) or latest.signed.version != version:
                raise RepositoryError(f"{version}.targets.json is another file")
            version += 1
        if not is_trusted and not self._is_signed(latest):
            raise RepositoryError(f"{latest.signed.version}.targets.json is not signed by the fleet's key")
        return latest

    def _announced_version(self, content: bytes | None) -> int:
        with suppress(RepositoryError):
            if isinstance((timestamp := Metadata.from_bytes(content or b"")).signed, Timestamp):
                return timestamp.signed.version if self._is_signed(timestamp) else 0
        return 0

    def _is_signed(self, metadata: Metadata) -> bool:
        role = metadata.signed.type
        return self.root.signed.get_verification_result(role, metadata.signed_bytes, metadata.signatures).verified

    def _remember(self) -> None:
        if self.verified:
            self.keyring.write("root.json", self.root.to_bytes())
            self.keyring.write("targets.json", self._targets.to_bytes())

    @contextmanager
    def _refusing(self) -> Iterator[None]:
        try:
            yield
        except RepositoryError as error:
            raise LightdetError(
                f"{self._uri('')} has been tampered with or damaged: {error}. Delete that file, and look at who can "
                "write there."
            ) from None

    def _create(self, name: str, content: bytes) -> bool:
        # A retried request may find its own first attempt.
        return self.store.create(signed_key(self.fleet, name), content) or self._find(name) == content

    def _uri(self, name: str) -> str:
        return self.store.uri(signed_key(self.fleet, name))

    def _get(self, name: str, limit: int = MAX_METADATA_BYTES) -> bytes:
        tagged = self.store.get_tagged(signed_key(self.fleet, name), limit)
        assert tagged
        return tagged.content

    def _find(self, name: str) -> bytes | None:
        with suppress(Missing):
            return self._get(name)
        return None


def _after(life: timedelta) -> datetime:
    return (datetime.now(UTC) + life).replace(microsecond=0)


def _signed(payload: Root | Targets | Snapshot | Timestamp, *signers: CryptoSigner) -> bytes:
    metadata: Metadata = Metadata(payload)
    for signer in signers:
        metadata.sign(signer, append=True)
    return metadata.to_bytes()


def _meta(version: int, content: bytes) -> MetaFile:
    return MetaFile.from_data(version, content, ["sha256"])


def _put(fleet: str, store: Store, files: Mapping[str, bytes]) -> dict[str, TargetFile]:
    listed = {name: TargetFile.from_data(name, content, ["sha256"]) for name, content in files.items()}
    for name, content in files.items():
        store.put(signed_key(fleet, f"{listed[name].hashes['sha256']}.{name}"), content)
    return listed


def probe_conditions(name: str, store: Store) -> None:
    store.put(key := f"probes/{name}", b"probe")
    ignored = store.create(key, b"probe") or store.swap(key, b"probe", '"stale"')
    store.delete(key)
    if ignored:
        raise InputError(
            f"{store.uri('')} ignores conditional writes, so two operators could undo each other's changes. "
            "Use a server that honours If-Match and If-None-Match."
        )
