"""Work is done once, and an edit costs only its own image."""

import functools
import os

import numpy as np
import pytest

from lightdet import InputError
from lightdet.data import cache, reading, survey
from lightdet.data.cache import open_cache
from lightdet.data.snapshot import load_snapshot, save_snapshot
from lightdet.store import open_store
from lightdet_edge.card import Layout
from lightdet_edge.images import read_image
from lightdet_edge.preprocess import fit
from support import datasets as make
from support.datasets import contents, picture, put, read

LAYOUT = Layout(size=(64, 64))


@pytest.fixture
def worked_on(monkeypatch):
    """The names of the files that are parsed, checked or decoded."""
    names = []

    def noting(work):
        @functools.wraps(work)
        def noted(path, *rest):
            names.append(f"{work.__name__} {os.path.basename(path)}")
            return work(path, *rest)

        return noted

    for module, name in ((survey, "read_label_file"), (reading, "inspect_image"), (cache, "_decode")):
        monkeypatch.setattr(module, name, noting(getattr(module, name)))
    return names


def cached(root, **options):
    return open_cache(list(read(root).splits.values()), LAYOUT, **options)


def test_an_edit_costs_only_that_file(tmp_path, worked_on):
    cached(make.yolo(tmp_path))
    worked_on.clear()
    cached(tmp_path)
    assert worked_on == []
    picture("another").save(tmp_path / "images/val/d.jpg")
    put(tmp_path / "labels/train/b.txt", "")
    _, val = cached(tmp_path)
    assert worked_on == ["read_label_file b.txt", "inspect_image d.jpg", "_decode d.jpg"]
    assert np.array_equal(val[0], fit(read_image(tmp_path / "images/val/d.jpg"), LAYOUT))


def test_an_edit_that_keeps_the_size_and_the_time_is_noticed(tmp_path):
    file = make.yolo(tmp_path) / "labels/val/d.txt"
    before, _ = file.stat(), read(tmp_path)
    put(file, "1" + file.read_text()[1:])
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert contents(read(tmp_path))["val"]["d"][0][0] == "dog"


@pytest.mark.parametrize(("room", "held"), [(0, 0), (2.5, 2), (100, 3)])
def test_pixels_are_the_same_whatever_the_budget(room, held, tmp_path):
    train, _ = cached(make.yolo(tmp_path), budget_gb=room * 64 * 32 * 3 / 2**30)
    assert train.cached == held
    for index, file in enumerate(train.split.files):
        assert np.array_equal(train[index], fit(read_image(file), LAYOUT))


def test_an_image_that_changes_under_a_job_is_named(tmp_path):
    _, val = cached(make.yolo(tmp_path), budget_gb=0)
    picture("another").save(tmp_path / "images/val/d.jpg")
    with pytest.raises(InputError, match=r"d\.jpg has changed"):
        val[0]


def test_a_snapshot_is_stored_once_and_outlives_its_dataset(tmp_path, home):
    dataset, store = read(make.yolo(tmp_path)), open_store()
    pixels = read_image(tmp_path / "images/val/d.jpg")
    digest = save_snapshot(dataset, store)
    assert save_snapshot(read(make.voc(tmp_path / "same")), store) == digest
    assert len(list(home.glob("store/blobs/*/*"))) == 4 + 1
    (tmp_path / "images/val/d.jpg").unlink()
    val = load_snapshot(digest, store, "val").splits["val"]
    assert np.array_equal(read_image(val.files[0]), pixels)
    assert val.boxes.tolist() == [[20, 10, 60, 30]]
