"""Files as people and their tools really save them give the result of clean ones."""

import re
import unicodedata

import pytest
from PIL import ExifTags, Image

from support import datasets as make
from support.datasets import EXPECTED, LAYOUTS, contents, edit, edit_json, picture, put, read


def text_files(root):
    return [path for path in root.rglob("*.*") if path.suffix not in (".jpg", ".png")]


def byte_order_mark(root):
    for path in text_files(root):
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes())


def utf_16(root):
    for path in text_files(root):
        path.write_bytes(path.read_text().encode("utf-16"))


def crlf(root):
    for path in text_files(root):
        path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))


def blank_lines(root):
    for path in text_files(root):
        put(path, "\n" + path.read_text().replace("\n", "  \n\n"))


def tabs(root):
    for path in root.rglob("*.txt"):
        put(path, path.read_text().replace(" ", "\t"))


def upper_case_suffixes(root):
    for path in list(root.rglob("*.*")):
        path.rename(path.with_suffix(path.suffix.upper()))


def clutter(root):
    for path in list(root.rglob("*.*")):
        for name in (".DS_Store", "Thumbs.db", f"._{path.name}"):
            path.with_name(name).write_bytes(b"\x00\x05\x16\x07")
    put(root / "__MACOSX/images/._a.jpg", "resource fork")
    put(root / "README.txt", "Exported on a Tuesday.\n")


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("habit", [byte_order_mark, utf_16, crlf, blank_lines, tabs, upper_case_suffixes, clutter])
def test_habits_of_saving_change_nothing(habit, layout, tmp_path):
    habit(layout(tmp_path))
    dataset = read(tmp_path)
    assert contents(dataset) == EXPECTED
    assert dataset.about.findings == []


@pytest.mark.parametrize("layout", LAYOUTS)
def test_paths_and_class_names_may_hold_any_letters(layout, tmp_path):
    root = layout(tmp_path / "мои данные [v2] (копия) *?")
    name = "猫_(é)" if layout is make.kitti else "猫 (é)"
    for index, path in enumerate(text_files(root)):
        spelt = unicodedata.normalize("NFD" if index % 2 else "NFC", name)
        put(path, re.sub(r"\bcat\b", spelt, path.read_text()))
    dataset = read(root)
    assert sorted(dataset.classes) == ["dog", name]
    assert contents(dataset)["val"] == {"d": [(name, 20, 10, 60, 30)]}


def test_a_file_name_with_spaces_dots_and_accents(tmp_path):
    root, name = make.voc(tmp_path), "café [1].v2 final"
    (root / "JPEGImages/d.jpg").rename(root / f"JPEGImages/{unicodedata.normalize('NFD', name)}.jpg")
    (root / "Annotations/d.xml").rename(root / f"Annotations/{name}.xml")
    put(root / "ImageSets/Main/val.txt", f"{name}\n")
    assert list(contents(read(root))["val"].values()) == [EXPECTED["val"]["d"]]


def test_a_class_written_as_a_float(tmp_path):
    put(make.yolo(tmp_path) / "labels/val/d.txt", "0.0 5.0e-01 0.5 0.5 0.5")
    assert contents(read(tmp_path)) == EXPECTED


def test_class_names_that_yaml_would_take_for_other_things(tmp_path):
    edit(make.yolo(tmp_path) / "data.yaml", "[cat, dog]", "\n  0: no\n  1: 007")
    assert read(tmp_path).classes == ["no", "007"]


@pytest.mark.parametrize(
    "paths",
    [
        "train: /content/drive/pets/images/train\nval: /content/drive/pets/images/val",
        "train: C:\\Users\\me\\pets\\images\\train\nval: C:\\Users\\me\\pets\\images\\val",
        "train: ../images/train\nval: ../images/val",
        "path: ../datasets/pets\ntrain: images/train\nval: images/val",
    ],
)
def test_stale_paths_in_the_yaml(paths, tmp_path):
    root = make.yolo(tmp_path / "here")
    put(root / "data.yaml", f"{paths}\nnames: [cat, dog]\n")
    dataset = read(root / "data.yaml")
    assert (contents(dataset), dataset.about.findings) == (EXPECTED, [])


@pytest.mark.parametrize("stale", ["/home/me/darknet/obj/", "D:\\work\\obj\\", "./"])
def test_stale_paths_in_a_list(stale, tmp_path):
    for split in ("train", "val"):
        edit(make.darknet(tmp_path) / f"{split}.txt", "data/obj/", stale)
    assert contents(read(tmp_path)) == EXPECTED


@pytest.mark.parametrize("claimed", ["IMG_0001.jpg", "b.jpg"])
def test_the_label_files_own_name_beats_its_file_name_field(claimed, tmp_path):
    edit(make.voc(tmp_path) / "Annotations/a.xml", "a.jpg", claimed)
    assert contents(read(tmp_path)) == EXPECTED


@pytest.mark.parametrize("size", ["", "<size><width>0</width><height>0</height></size>", "<size><width/></size>"])
def test_sizes_that_are_missing_or_zero(size, tmp_path):
    edit(make.voc(tmp_path) / "Annotations/a.xml", "<size><width>80</width><height>40</height></size>", size)
    assert contents(read(tmp_path)) == EXPECTED


def test_coco_images_need_no_size(tmp_path):
    file = make.roboflow(tmp_path) / "valid/_annotations.coco.json"
    edit_json(file, lambda document: [document["images"][0].pop(key) for key in ("width", "height")])
    assert contents(read(tmp_path)) == EXPECTED


def test_category_ids_may_differ_between_splits(tmp_path):
    root = make.roboflow(tmp_path)
    put(root / "train/_annotations.coco.json", make.coco_document("train", [("cat", 0), ("dog", 17)]))
    put(root / "valid/_annotations.coco.json", make.coco_document("val", [("dog", 0), ("cat", 2**40)]))
    dataset = read(root)
    assert (contents(dataset), dataset.classes) == (EXPECTED, ["cat", "dog"])


@pytest.mark.parametrize(
    ("mode", "suffix"), [("L", "png"), ("CMYK", "jpg"), ("P", "png"), ("RGBA", "png"), ("I;16", "tif")]
)
def test_any_colour_mode(mode, suffix, tmp_path):
    (make.yolo(tmp_path) / "images/val/d.jpg").unlink()
    picture("d").convert("L" if mode == "I;16" else mode).convert(mode).save(tmp_path / f"images/val/d.{suffix}")
    assert contents(read(tmp_path)) == EXPECTED


@pytest.mark.parametrize("layout", [make.yolo, make.voc])
def test_labels_are_for_the_upright_image(layout, tmp_path):
    (exif := Image.Exif())[ExifTags.Base.Orientation] = 6
    picture("d").rotate(90, expand=True).save(next(layout(tmp_path).rglob("d.jpg")), exif=exif)
    dataset = read(tmp_path)
    assert (contents(dataset), dataset.splits["val"].size_of(0)) == (EXPECTED, (80, 40))


def test_renaming_files_keeps_the_content_hash_and_a_label_edit_changes_it(tmp_path):
    first, second = make.yolo(tmp_path / "first"), make.yolo(tmp_path / "second")
    for path in list(second.rglob("a.*")):
        path.rename(path.with_stem("z"))
    assert read(first).content_hash == read(second).content_hash
    edit(second / "labels/val/d.txt", "0 0.5", "1 0.5")
    assert read(first).content_hash != read(second).content_hash
