"""Images decoded and resized once, in memory-mapped packs that all of a node's workers share.

A pack is immutable, and counts only once its index is beside it. Images are keyed by content, so an edit
costs one image's work.
"""

import shutil
import uuid
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
from filelock import FileLock
from numpy.typing import NDArray

from lightdet.data.dataset import Split
from lightdet.data.memo import Progress, no_progress
from lightdet.data.uploads import read_unchanged
from lightdet.spec.settings import cache_folder
from lightdet_edge.card import Layout
from lightdet_edge.files import atomic_writer
from lightdet_edge.images import Pixels, read_image
from lightdet_edge.preprocess import cut_views, fit, fitted_size

FORMAT_VERSION = 1
_PACK_BYTES = 1 << 30
_CHUNK = 32
_INDEX = np.dtype([("digest", "S64"), ("offset", "i8"), ("height", "i4"), ("width", "i4")])


class _Place(NamedTuple):
    pack: Path
    offset: int
    height: int
    width: int


class FittedImages:
    """A split's images as `fit` leaves them. Those that the cache has no room for are decoded on each use."""

    def __init__(self, split: Split, layout: Layout, places: dict[str, _Place]) -> None:
        self.split, self.layout = split, layout
        self._places = [places.get(digest) for digest in split.digests]

    @property
    def cached(self) -> int:
        return sum(place is not None for place in self._places)

    def __getitem__(self, index: int) -> Pixels:
        if (place := self._places[index]) is None:
            return _decode(self.split.files[index], self.split.digests[index], self.layout)
        pixels = _mapped(place.pack)[place.offset : place.offset + place.height * place.width * 3]
        return pixels.reshape(place.height, place.width, 3)

    def inputs(self, most: int) -> NDArray[np.uint8]:
        """The first of the (inputs, height, width, 3) that prediction would cut from these images."""
        views = (cut_views(self[i], self.split.size_of(i), self.layout)[0] for i in range(len(self.split)))
        return np.stack(list(islice(chain.from_iterable(views), most)))


def open_cache(
    splits: Sequence[Split], layout: Layout, budget_gb: float | None = None, progress: Progress = no_progress
) -> list[FittedImages]:
    """Decode the images that are not cached yet, in the splits' order, as far as the disk budget goes."""
    folder = cache_folder(f"pixels-{FORMAT_VERSION}/{layout.resize}-{layout.canvas[0]}x{layout.canvas[1]}")
    wanted = {}
    for split in splits:
        for file, digest, size in zip(split.files, split.digests, split.sizes.tolist(), strict=True):
            width, height = fitted_size(size, layout.canvas, layout.resize)
            wanted[digest] = file, width * height * 3
    with FileLock(folder / "lock"):
        for leftover in folder.glob(".*.partial"):
            leftover.unlink()
        places = _read_indexes(folder)
        held = sum(size for digest, (_, size) in wanted.items() if digest in places)
        free = shutil.disk_usage(folder).free
        room = (free - held) / 2 if budget_gb is None else min(budget_gb * 2**30 - held, 0.9 * free)
        missing = [digest for digest in wanted if digest not in places]
        ends = np.cumsum([wanted[digest][1] for digest in missing])
        missing = missing[: np.searchsorted(ends, room, "right")]
        done = 0
        for pack in np.split(np.array(missing), np.flatnonzero(np.diff(ends[: len(missing)] // _PACK_BYTES)) + 1):
            for written in _write_pack(folder, [(wanted[digest][0], digest) for digest in pack.tolist()], layout):
                progress("Caching images", done := done + written, len(missing))
        if missing:
            places = _read_indexes(folder)
    return [FittedImages(split, layout, places) for split in splits]


def _decode(file: str, digest: str, layout: Layout) -> Pixels:
    return fit(read_image(read_unchanged(file, digest)), layout)


def _write_pack(folder: Path, images: list[tuple[str, str]], layout: Layout) -> Iterator[int]:
    """Yields the number of images after each lot."""
    if not images:
        return
    from joblib import cpu_count

    path, rows, threads = folder / f"{uuid.uuid4().hex}.pack", [], cpu_count()
    with atomic_writer(path) as pack, ThreadPoolExecutor(threads) as pool:
        for start in range(0, len(images), _CHUNK * threads):
            lot = images[start : start + _CHUNK * threads]
            for (_, digest), pixels in zip(
                lot, pool.map(lambda image: _decode(image[0], image[1], layout), lot), strict=True
            ):
                rows.append((digest, pack.tell(), *pixels.shape[:2]))
                pack.write(pixels.data)
            yield len(lot)
    with atomic_writer(path.with_suffix(".npy")) as index:
        np.save(index, np.array(rows, _INDEX))


def _read_indexes(folder: Path) -> dict[str, _Place]:
    places: dict[str, _Place] = {}
    for index in folder.glob("*.npy"):
        if (pack := index.with_suffix(".pack")).exists():
            places |= {digest.decode(): _Place(pack, *rest) for digest, *rest in np.load(index).tolist()}
    return places


@cache
def _mapped(pack: Path) -> NDArray[np.uint8]:
    return np.asarray(np.memmap(pack, np.uint8, "r"))
