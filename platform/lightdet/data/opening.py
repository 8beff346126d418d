"""The way in: a `DataSpec` becomes a `Dataset`, at once if no file has changed since the last time."""

import gc
import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager

from lightdet.data.dataset import Dataset
from lightdet.data.memo import Progress, no_progress
from lightdet.data.sources import localise
from lightdet.data.walking import Walker
from lightdet.spec.data import DataSpec
from lightdet.spec.settings import cache_folder
from lightdet_edge import __version__
from lightdet_edge.files import write_atomically


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Reading makes millions of objects and no cycles, so looking for cycles would waste a third of its time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def open_dataset(spec: DataSpec, *, make_val: bool = True, progress: Progress = no_progress) -> Dataset:
    """Read and check a dataset. Faults in single files are in its findings; only wider ones raise.

    Args:
        make_val: hold out a val split if there is none.
    """
    sources = [localise(source) for source in dict.fromkeys(spec.sources)]
    image_folders = [localise(folder) for folder in spec.images]
    request = f"{__version__} {make_val} {spec.model_dump(exclude={'cache_gb'})}"
    path = cache_folder("datasets") / hashlib.sha256(os.fsencode(request)).hexdigest()[:32]
    walker = Walker()
    if path.exists():
        with path.open("rb") as file:
            roots, fingerprint = json.loads(file.readline())
            if walker.fingerprint(roots) == fingerprint:
                return Dataset.from_bytes(file.read())

    from lightdet.data.assembly import assemble
    from lightdet.data.reading import read_source

    with _collector_paused():
        readings = [read_source(source, image_folders, spec, walker, progress) for source in sources]
        dataset = assemble(readings, spec, make_val=make_val)
        del readings
    header = json.dumps([list(walker.seen), walker.fingerprint(list(walker.seen))])
    write_atomically(path, f"{header}\n".encode() + dataset.to_bytes())
    return dataset
