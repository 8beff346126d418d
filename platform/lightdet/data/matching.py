"""Finds the image that a label file or a list means, however stale its path."""

import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import takewhile

from lightdet.data.naming import folded, image_stem, split_in_name, split_of_folder, without_roles


class ImageFinder:
    def __init__(self, images: Iterable[str], roots: Sequence[str]) -> None:
        self._parents = sorted({os.path.dirname(root) for root in roots}, key=len, reverse=True)
        # Three indexes, narrowest first, so that a thousand folders of `0001.jpg` stay cheap.
        self._index: dict[tuple[str, str], list[str]] = defaultdict(list)
        for path in images:
            folder, _, name = path.rpartition("/")
            stem = image_stem(folded(name))
            for scope in {without_roles(folder), folded(folder.rpartition("/")[2]), ""}:
                self._index[scope, stem].append(path)

    def split_of(self, path: str) -> str | None:
        """The split that a file's folders name, from the dataset's own folder down."""
        parent = next((parent for parent in self._parents if path.startswith(parent)), None)
        return None if parent is None else split_of_folder(os.path.dirname(path)[len(parent) :])

    def find(self, name: str, referrer: str) -> list[str]:
        """The best candidates for `name` as written in the file `referrer`: none, one, or a tie."""
        written = folded(name.strip())
        folder, _, base = written.rpartition("/")
        beside = os.path.dirname(referrer)
        if folder:
            beside = os.path.normpath(os.path.join(beside, folder))
        for scope in (without_roles(beside), folder.rpartition("/")[2], ""):
            if candidates := self._index.get((scope, image_stem(base))):
                break
        if not candidates or len(candidates) == 1:
            return candidates or []
        split = split_in_name(os.path.basename(referrer)) or self.split_of(referrer)
        tail = image_stem(written).split("/")[::-1]

        def closeness(path: str) -> tuple[int, bool, int, bool]:
            return (
                sum(takewhile(bool, map(str.__eq__, image_stem(folded(path)).split("/")[::-1], tail))),
                self.split_of(path) == split,
                len(os.path.commonpath([path, referrer])),
                folded(path).endswith(f"/{base}"),
            )

        best = max(map(closeness, candidates))
        return [path for path in candidates if closeness(path) == best]
