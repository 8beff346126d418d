"""A store in a folder."""

from pathlib import Path

from lightdet.store.base import Missing, Store
from lightdet_edge.files import write_atomically


class FolderStore(Store):
    def __init__(self, root: Path) -> None:
        self.root = root

    def uri(self, key: str) -> str:
        return str(self.root / key)

    def get(self, key: str) -> bytes:
        try:
            return (self.root / key).read_bytes()
        except FileNotFoundError:
            raise Missing(f"{self.uri(key)} does not exist.") from None

    def put(self, key: str, content: bytes) -> None:
        write_atomically(self.root / key, content)

    def create(self, key: str, content: bytes) -> bool:
        try:
            write_atomically(self.root / key, content, replace=False)
        except FileExistsError:
            return False
        return True

    def exists(self, key: str) -> bool:
        return (self.root / key).is_file()

    def delete(self, key: str) -> None:
        (self.root / key).unlink(missing_ok=True)

    def children(self, folder: str) -> list[str]:
        return sorted(path.name for path in (self.root / folder).glob("[!.]*"))
