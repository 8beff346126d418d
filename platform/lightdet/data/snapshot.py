"""The validation split and a calibration sample, kept in the store by content."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from lightdet.data.dataset import About, Dataset, Split
from lightdet.data.uploads import in_lots, read_unchanged
from lightdet.spec.settings import cache_folder
from lightdet.store import Store, blob_key
from lightdet_edge.files import write_atomically

CALIBRATION_IMAGES = 128


def save_snapshot(dataset: Dataset, store: Store) -> str:
    """Store each image once, however many models share it. Returns the snapshot's hash."""
    train = dataset.splits["train"]
    # Splits are in order of content hash, so the first images are a random sample that seldom changes.
    calibration = Split.of(train[index] for index in np.arange(len(train))[:CALIBRATION_IMAGES])
    return save_splits(Dataset(dataset.about, {"val": dataset.splits["val"], "calibration": calibration}), store)


def save_splits(dataset: Dataset, store: Store) -> str:
    def keep(digest: str) -> None:
        if not store.exists(blob_key(digest)):
            store.put(blob_key(digest), read_unchanged(files[digest], digest))

    in_lots(keep, list(files := dataset.files))
    about = About(format="snapshot", classes=dataset.classes, made_val=dataset.about.made_val)
    splits = {name: replace(split, files=split.digests) for name, split in dataset.splits.items()}
    return store.put_blob(Dataset(about, splits).to_bytes())


def save_training_list(digests: Iterable[str], store: Store) -> str:
    """Remember which images a model learnt from, so that no gate scores it on them."""
    return store.put_blob("\n".join(sorted(set(digests))).encode())


def load_training_list(digest: str, store: Store) -> set[str]:
    return set(store.get_blob(digest).decode().split())


def load_snapshot(digest: str, store: Store, split: str) -> Dataset:
    """Fetch one split of a snapshot into the cache."""
    snapshot = Dataset.from_bytes(store.get_blob(digest))
    paths = [cache_folder("blobs") / image for image in snapshot.splits[split].digests]
    missing = [path.name for path in paths if not path.exists()]
    in_lots(lambda image: write_atomically(cache_folder("blobs") / image, store.get_blob(image)), missing)
    return Dataset(snapshot.about, {split: replace(snapshot.splits[split], files=list(map(str, paths)))})
