"""The validation split and a calibration sample, kept in the store by content."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from lightdet.data.cache import read_unchanged
from lightdet.data.dataset import About, Dataset, Split
from lightdet.spec.settings import cache_folder
from lightdet.store import Store, blob_key
from lightdet_edge.files import write_atomically

CALIBRATION_IMAGES = 128


def save_snapshot(dataset: Dataset, store: Store) -> str:
    """Store each image once, however many models share it. Returns the snapshot's hash."""
    train = dataset.splits["train"]
    # Splits are in order of content hash, so the first images are a random sample that seldom changes.
    calibration = Split.of(train[index] for index in np.arange(len(train))[:CALIBRATION_IMAGES])
    splits = {"val": dataset.splits["val"], "calibration": calibration}
    for split in splits.values():
        for file, digest in zip(split.files, split.digests, strict=True):
            if not store.exists(blob_key(digest)):
                store.put(blob_key(digest), read_unchanged(file, digest))
    about = About(format="snapshot", classes=dataset.classes, made_val=dataset.about.made_val)
    return store.put_blob(Dataset(about, {n: replace(s, files=s.digests) for n, s in splits.items()}).to_bytes())


def save_training_list(digests: Iterable[str], store: Store) -> str:
    """Remember which images a model learnt from, so that no gate scores it on them."""
    return store.put_blob("\n".join(sorted(set(digests))).encode())


def load_training_list(digest: str, store: Store) -> set[str]:
    return set(store.get_blob(digest).decode().split())


def load_snapshot(digest: str, store: Store, split: str) -> Dataset:
    """Fetch one split of a snapshot into the cache."""
    snapshot = Dataset.from_bytes(store.get_blob(digest))
    paths = [cache_folder("blobs") / image for image in snapshot.splits[split].digests]
    for path in paths:
        if not path.exists():
            write_atomically(path, store.get_blob(path.name))
    return Dataset(snapshot.about, {split: replace(snapshot.splits[split], files=list(map(str, paths)))})
