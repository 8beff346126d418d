"""Zips and S3."""

import shutil
import zipfile

import pytest

from lightdet import InputError
from lightdet.data import sources
from support import datasets as make
from support.datasets import EXPECTED, contents, put, read


def zipped(root):
    return shutil.make_archive(str(root), "zip", root.parent, root.name)


def upload(root, bucket, prefix):
    for path in root.rglob("*.*"):
        bucket.put_object(Key=f"{prefix}/{path.relative_to(root)}", Body=path.read_bytes())


@pytest.mark.parametrize("layout", make.LAYOUTS)
def test_a_zip_reads_as_its_folder(layout, tmp_path):
    assert contents(read(zipped(layout(tmp_path / "pets")))) == EXPECTED


def test_a_replaced_zip_is_noticed(tmp_path):
    root = make.yolo(tmp_path / "pets")
    read(zipped(root))
    for path in list(root.rglob("b.*")):
        path.unlink()
    assert set(contents(read(zipped(root)))["train"]) == {"a", "c"}


@pytest.mark.parametrize(
    "entry", ["../escape.txt", "a/../../escape.txt", "..\\escape.txt", "{}/escape.txt", "C:\\e.txt"]
)
def test_a_zip_entry_cannot_leave_its_folder(entry, tmp_path, home):
    with zipfile.ZipFile(tmp_path / "pets.zip", "w") as archive:
        archive.writestr(entry.format(tmp_path), "out")
    with pytest.raises(InputError, match="outside its folder"):
        read(tmp_path / "pets.zip")
    assert [*tmp_path.rglob("*.txt"), *home.rglob("*.txt")] == []


def test_a_zip_past_the_size_limit_is_not_unpacked(tmp_path, home, monkeypatch):
    monkeypatch.setattr(sources, "MAX_UNPACKED_BYTES", 1000)
    with pytest.raises(InputError, match="over its limit"):
        read(zipped(make.yolo(tmp_path / "pets")))
    assert list(home.rglob("*.jpg")) == []


def test_a_zip_cannot_point_at_local_files(tmp_path):
    private = make.yolo(tmp_path / "private")
    put(tmp_path / "pets/data.yaml", f"path: {private}\ntrain: images/train\nval: images/val\nnames: [cat, dog]\n")
    with pytest.raises(InputError, match="no known labels"):
        read(zipped(tmp_path / "pets"))


def test_a_damaged_zip(tmp_path):
    with pytest.raises(InputError, match="cannot be unpacked"):
        read(put(tmp_path / "pets.zip", "not a zip"))


def test_s3_folders_files_and_zips(tmp_path, bucket):
    root = make.yolo(tmp_path / "pets")
    upload(root, bucket, "sets/pets")
    upload(make.voc(tmp_path / "other"), bucket, "sets/pets-2")
    bucket.upload_file(zipped(root), "sets/pets.zip")
    for place in ("pets", "pets/", "pets/data.yaml", "pets.zip"):
        assert contents(read(f"s3://{bucket.name}/sets/{place}")) == EXPECTED
    with pytest.raises(InputError, match="nothing is stored"):
        read(f"s3://{bucket.name}/sets/pet")


def test_only_the_edited_s3_object_is_fetched_again(tmp_path, bucket, home):
    upload(make.yolo(tmp_path), bucket, "pets")
    read(f"s3://{bucket.name}/pets")
    before = {path: path.stat().st_mtime_ns for path in home.glob("cache/mirrors/*/pets/**/*.*")}
    bucket.put_object(Key="pets/labels/val/d.txt", Body=b"1 .5 .5 .5 .5")
    assert contents(read(f"s3://{bucket.name}/pets"))["val"] == {"d": [("dog", 20, 10, 60, 30)]}
    assert [path.name for path, stamp in before.items() if path.stat().st_mtime_ns != stamp] == ["d.txt"]
