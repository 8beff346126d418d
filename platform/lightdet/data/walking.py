"""Lists a dataset's files, each with a stamp that changes when it is edited."""

import hashlib
import os
from collections.abc import Iterable

from lightdet.spec.settings import home
from lightdet_edge.errors import InputError
from lightdet_edge.images import IMAGE_SUFFIXES, is_clutter

_SUFFIXES = (*IMAGE_SUFFIXES, ".xml", ".json", ".txt", ".yaml", ".yml", ".names", ".labels", ".data")


def suffix_of(path: str) -> str:
    return path[path.rfind(".") :].lower()


def stamp_of(status: os.stat_result) -> str:
    # The change time catches an edit whose tool kept the modification time.
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


class Walker:
    """Walks each folder once, and remembers what it saw."""

    def __init__(self) -> None:
        self.seen: dict[str, dict[str, str]] = {}

    def files(self, root: str) -> dict[str, str]:
        """Path → stamp, for the images and label files under a folder, or for one file."""
        if root not in self.seen:
            self.seen[root] = {root: stamp_of(os.stat(root))} if os.path.isfile(root) else _walk(root)
        return self.seen[root]

    def fingerprint(self, roots: Iterable[str]) -> str:
        digest = hashlib.sha256()
        for root in roots:
            digest.update(os.fsencode("\0".join([root, *self.files(root), *self.files(root).values()])))
        return digest.hexdigest()


def _walk(root: str) -> dict[str, str]:
    found: dict[str, str] = {}
    state = str(home())
    # Each folder goes with the real paths of those above it, so that a link back up is not followed.
    pending = [(root, frozenset({os.path.realpath(root)}))] if os.path.isdir(root) else []
    try:
        while pending:
            folder, above = pending.pop()
            with os.scandir(folder) as entries:
                for entry in entries:
                    if is_clutter(entry.name):
                        continue
                    if entry.is_dir():
                        if (real := os.path.realpath(entry.path)) not in above and real != state:
                            pending.append((entry.path, above | {real}))
                    elif entry.name.lower().endswith(_SUFFIXES) and entry.is_file():
                        found[entry.path] = stamp_of(entry.stat())
    except PermissionError as error:
        raise InputError(f"{error.filename}: no permission to read it.") from None
    return {path: found[path] for path in sorted(found)}
