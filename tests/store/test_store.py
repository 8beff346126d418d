"""A folder and S3 behave alike."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from lightdet import InputError, LightdetError
from lightdet.store import Missing, blob_key, open_store
from lightdet.training.reporting import Progress
from lightdet_edge.files import atomic_writer


@pytest.fixture(params=["folder", "s3"])
def store(request, tmp_path):
    is_folder = request.param == "folder"
    return open_store(str(tmp_path) if is_folder else f"s3://{request.getfixturevalue('bucket').name}/team/")


def test_put_get_list_and_delete(store):
    for key in ("a/b/1", "a/b/2", "a/c é", "ab/d"):
        store.put(key, key.encode())
    store.delete("a/b/2")
    assert (store.children("a"), store.children("a/b"), store.children("z")) == (["b", "c é"], ["1"], [])
    assert (store.get("a/c é").decode(), store.exists("a/b/1"), store.exists("a/b/2")) == ("a/c é", True, False)
    with pytest.raises(Missing):
        store.get("a/b/2")


def test_only_the_first_creation_counts(store):
    assert (store.create("key", b"first"), store.create("key", b"second"), store.get("key")) == (True, False, b"first")


def test_a_swap_needs_the_current_tag_and_a_conditional_read_a_change(store):
    store.put("key", b"first")
    first = store.get_tagged("key", 100)
    assert (first.content, store.get_tagged("key", 100, unless=first.tag)) == (b"first", None)
    assert (store.swap("key", b"second", first.tag), store.swap("key", b"third", first.tag)) == (True, False)
    assert store.get_tagged("key", 100, unless=first.tag).content == b"second"


def test_partial_and_bulk_reads(store):
    for key in ("a/é +1", "a/b/2", "ab"):
        store.put(key, b"0123456789")
    assert [b"".join(store.stream("ab", start)) for start in (7, 10, 11)] == [b"789", b"", b""]
    assert store.get_many(["a/é +1", "absent"], 4) == [b"0123", None]
    assert {key: listed.size for key, listed in store.listing("a/").items()} == {"a/é +1": 10, "a/b/2": 10}
    assert abs(store.listing("ab")["ab"].modified - store.now()) < 60


def test_one_of_many_racing_creations_wins(tmp_path):
    store = open_store(str(tmp_path))
    won = list(ThreadPoolExecutor(8).map(lambda number: store.create("key", bytes([number]) * 9999), range(8)))
    assert (sum(won), store.get("key")) == (1, bytes([won.index(True)]) * 9999)


def test_a_damaged_blob_is_noticed(store):
    digest = store.put_blob(b"pixels")
    assert store.get_blob(digest) == b"pixels"
    store.put(blob_key(digest), b"pixel")
    with pytest.raises(LightdetError, match="damaged"):
        store.get_blob(digest)


def test_a_document_from_a_newer_release_is_refused(store):
    store.put("progress.json", b'{"format_version": 99}')
    with pytest.raises(InputError, match="newer lightdet"):
        store.read("progress.json", Progress)


def test_a_missing_bucket_is_explained(bucket):
    with pytest.raises(LightdetError, match="Check the bucket's name"):
        open_store("s3://no-such-bucket").put("key", b"")


def test_an_interrupted_write_leaves_the_old_file(tmp_path):
    (path := tmp_path / "file").write_bytes(b"old")
    with pytest.raises(KeyboardInterrupt), atomic_writer(path) as file:
        file.write(b"half")
        raise KeyboardInterrupt
    assert (path.read_bytes(), list(tmp_path.iterdir())) == (b"old", [path])
