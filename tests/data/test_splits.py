"""The val split that is made where a dataset has none, and leaks between splits."""

import hashlib
import shutil

from hypothesis import given
from hypothesis import strategies as st
from PIL import ImageEnhance

from lightdet.data.holdout import hold_out
from support import datasets as make
from support.commands import answer
from support.datasets import contents, picture, put, read


def add_images(root, names):
    for name in names:
        put(root / f"images/{name}.jpg")
        put(root / f"labels/{name}.txt", "0 .5 .5 .4 .4\n")


def save_look_alike(name, path):
    ImageEnhance.Brightness(picture(name)).enhance(0.9).resize((120, 60)).save(path, quality=85)


def sides(root):
    return {name: split for split, scenes in contents(read(root)).items() for name in scenes}


def test_a_made_split_is_announced_and_near_its_share(tmp_path):
    add_images(tmp_path, range(200))
    report = answer("data", "check", tmp_path)
    assert report["made_val"]
    assert 25 <= report["splits"]["val"]["images"] <= 55
    assert any("held out for validation" in finding["message"] for finding in report["findings"])


def test_another_machine_makes_the_same_split(tmp_path, monkeypatch):
    add_images(tmp_path / "pets", range(40))
    here = sides(tmp_path / "pets")
    monkeypatch.setenv("LIGHTDET_HOME", str(tmp_path / "elsewhere"))
    assert sides(tmp_path / "pets") == here


def test_images_stay_put_and_look_alikes_join_them_as_the_dataset_grows(tmp_path):
    add_images(tmp_path, range(40))
    before = sides(tmp_path)
    add_images(tmp_path, [*range(40, 80), *(f"like-{name}" for name in before)])
    for name in before:
        save_look_alike(name, tmp_path / f"images/like-{name}.jpg")
    after = sides(tmp_path)
    assert set(before.values()) == {"train", "val"}
    assert {name: after[name] for name in before} == {name: after[f"like-{name}"] for name in before} == before


@given(st.lists(st.integers(0, 15), min_size=2, max_size=40), st.integers(2, 40), st.uuids())
def test_no_image_ever_changes_side(groups, first, salt):
    digests = [hashlib.sha256(f"{salt}{index}".encode()).hexdigest() for index in range(len(groups))]
    before, after = hold_out(digests[:first], groups[:first], 0.2), hold_out(digests, groups, 0.2)
    assert set(before) == {True, False}
    assert after[:first] == before


def test_duplicates_and_near_duplicates_across_splits_are_reported(tmp_path):
    root = make.yolo(tmp_path)
    shutil.copy(root / "images/train/a.jpg", root / "images/val/copy.jpg")
    save_look_alike("b", root / "images/val/alike.jpg")
    for name in ("copy", "alike"):
        put(root / f"labels/val/{name}.txt", "")
    found = {finding.file.rpartition("/")[2]: finding.message for finding in read(root).about.findings}
    assert set(found) == {"copy.jpg", "alike.jpg"}
    assert f"a duplicate of {root}/images/train/a.jpg" in found["copy.jpg"]
    assert f"a near-duplicate of {root}/images/train/b.jpg" in found["alike.jpg"]


def test_a_val_split_that_repeats_train_is_replaced(tmp_path):
    add_images(tmp_path, range(30))
    put(tmp_path / "data.yaml", "train: images\nval: images\nnames: [cat]\n")
    dataset = read(tmp_path)
    assert dataset.about.made_val
    assert len(dataset.splits["train"]) + len(dataset.splits["val"]) == 30
