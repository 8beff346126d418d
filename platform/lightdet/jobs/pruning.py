"""Frees what no model, release or live job needs. It never looks under `blobs/`, `fleets/` or MLflow's files."""

import shutil
import time
from collections.abc import Iterator
from pathlib import Path

from pydantic import BaseModel

from lightdet.data.uploads import UPLOADS, in_lots, upload_key
from lightdet.jobs.records import ACTIVE, JobFolder
from lightdet.spec.settings import home
from lightdet.store import Store

_LEFTOVERS = ("checkpoints/", "trials/", "dataset.npz")


class Pruned(BaseModel):
    """Bytes."""

    checkpoints: int
    uploads: int
    caches: int
    kept_caches: bool
    """True if a job is running on this machine, which may be using them."""
    dry_run: bool


def prune(store: Store, age: float, *, dry_run: bool) -> Pruned:
    """`age` is the seconds for which a stopped job stays resumable, and an unused upload or cache stays."""
    uploads = store.listing(UPLOADS)  # Before the jobs, so that a job that begins meanwhile loses nothing new.
    stale, needed, is_busy = dict[str, int](), set[str](), False
    for folder in JobFolder.every(store):
        record, files = folder.current(), store.listing(folder.key(""))
        is_busy |= record.status in ACTIVE and (not record.owner or record.owner.is_here)
        is_old = record.status not in ACTIVE and all(store.now() - file.modified >= age for file in files.values())
        starts: tuple[str, ...] = _LEFTOVERS if is_old else _LEFTOVERS[:2] if record.status == "succeeded" else ()
        starts += ("checkpoint.json", "epochs/") * (is_old and record.status != "succeeded")
        stale |= {key: file.size for key, file in files.items() if key.startswith(tuple(map(folder.key, starts)))}
        if not is_old and folder.key("dataset.npz") in files:
            needed.update(folder.dataset().files)
            needed.update(Path(name).stem for name in folder.record().weights.values())
    spared = set(map(upload_key, needed))
    unused = {
        key: file.size for key, file in uploads.items() if key not in spared and store.now() - file.modified >= age
    }
    caches = {} if is_busy else dict(_unused_caches(age))
    if not dry_run:
        in_lots(store.delete, [*stale, *unused])
        for path in caches:
            shutil.rmtree(path) if path.is_dir() else path.unlink()
    sizes = {"checkpoints": sum(stale.values()), "uploads": sum(unused.values()), "caches": sum(caches.values())}
    return Pruned(**sizes, kept_caches=is_busy, dry_run=dry_run)


def _unused_caches(age: float) -> Iterator[tuple[Path, int]]:
    for entry in [*home().glob("cache/*/*"), *home().glob("logs/*")]:
        facts = [path.lstat() for path in (entry, *entry.rglob("*")) if not path.is_dir()]
        if all(time.time() - max(fact.st_atime, fact.st_mtime) >= age for fact in facts):
            yield entry, sum(fact.st_size for fact in facts)
