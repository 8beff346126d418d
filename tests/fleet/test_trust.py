"""Write access to the store is not enough to change what a device runs, or to steer a rollout."""

import json
import shutil
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import lightdet
from lightdet.fleet.fleets import Fleet
from lightdet.fleet.repository import Repository
from lightdet.store import open_store
from lightdet_edge.store.folder import FolderStore
from support.commands import answer, run
from support.devices import Camera, publish
from support.releases import fleet


def restore(copy, store):
    shutil.rmtree(store / "fleets/lab")
    shutil.copytree(copy, store / "fleets/lab")


@pytest.mark.parametrize("forger", ["a fleet of the same name", "another fleet"])
def test_metadata_under_a_wrong_key_is_refused(forger, camera, store, tmp_path, monkeypatch):
    name = "other" if forger == "another fleet" else "lab"
    with monkeypatch.context() as patch:
        patch.setenv("LIGHTDET_HOME", str(tmp_path / "forger"))
        fleet(name=name)
        for number in range(2, 8):
            publish(number, name)
    restore(tmp_path / f"forger/store/fleets/{name}", store)
    assert ("not lab's own" in camera.trouble(), camera.serves()) == (True, 1)
    assert "key" in run("fleet", "renew", "lab", status=2).stderr
    assert "none of this is verified" in run("fleet", "status", "lab").stdout


def test_a_replay_is_refused_and_the_operator_does_not_sign_it_anew(camera, store, tmp_path):
    old = (store / "fleets/lab/signed/timestamp.json").read_bytes()
    second = publish(2)
    camera.sync()
    (store / "fleets/lab/signed/timestamp.json").write_bytes(old)
    max(store.glob("fleets/lab/signed/*.targets.json")).unlink()
    assert ("replay" in camera.trouble(), camera.serves()) == (True, 2)
    shutil.rmtree(camera.folder / "metadata")  # As a power cut could leave it.
    assert ("older" in camera.trouble(), camera.serves()) == (True, 2)
    assert answer("fleet", "renew", "lab")["release"] == camera.sync()["release"] == second


def test_expired_signatures_stop_updates_until_they_are_renewed(camera):
    lightdet.update_fleet("lab", settings={"signatures_last": "1s"})
    publish(2)
    time.sleep(1.1)
    assert ("fleet renew" in camera.trouble(), camera.serves()) == (True, 1)
    assert "EXPIRED" in run("fleet", "status", "lab").stdout
    lightdet.update_fleet("lab", settings={"signatures_last": "1h"})
    assert camera.sync() and camera.serves() == 2


def test_watch_renews_what_is_half_spent(camera, monkeypatch):
    monkeypatch.setattr(Repository, "is_due", lambda self, life: self.version < 5)
    events = []
    for _ in range(3):
        lightdet.watch("lab", until="once", tell=events.append)
    assert [event.event for event in events].count("renew") == 2
    assert camera.sync()["trouble"] is None


@pytest.mark.parametrize("name", ["plan.json", "state.json", "devices.json"])
def test_an_edited_document_is_noticed(name, camera, store):
    publish(2)
    path = store / f"fleets/lab/signed/{Fleet('lab', open_store()).repository.hash_of(name)}.{name}"
    path.write_bytes(path.read_bytes().replace(b"a", b"b", 1))
    if name == "plan.json":
        assert ("not lab's own" in camera.trouble(), camera.serves()) == (True, 1)
    else:
        assert "not what was signed" in run("fleet", "advance", "lab", status=1).stderr


def test_a_forged_next_version_is_not_built_on(camera, store):
    last = max(store.glob("fleets/lab/signed/*.targets.json"))
    document = json.loads(last.read_bytes())
    document["signed"]["version"] += 1
    last.with_name(f"{document['signed']['version']}.targets.json").write_text(json.dumps(document))
    assert "tampered with" in run("fleet", "renew", "lab", status=1).stderr


def test_forged_borrowed_oversized_and_replayed_reports_count_for_nothing(camera, store, tmp_path, monkeypatch):
    def seen():
        return next(each for each in lightdet.fleet_status("lab").devices if each.device == "camera")

    Camera(tmp_path, "other").sync()
    genuine = (path := store / "reports/lab/camera").read_bytes()
    assert seen().health == "healthy"
    for content, cause in (
        (genuine.replace(b"tiny-1", b"tiny-2"), "not signed"),
        (path.with_name("other").read_bytes(), "not signed"),
        (b"\xff", "not signed"),
        (genuine + b" " * 9000, "8 KB"),
    ):
        path.write_bytes(content)
        assert (seen().health, cause in seen().reason) == ("silent", True)
    path.write_bytes(genuine)
    listing, later = FolderStore.listing, time.time() + 7200
    monkeypatch.setattr(FolderStore, "now", lambda _: later)
    monkeypatch.setattr(
        FolderStore, "listing", lambda *a: {k: v._replace(modified=later) for k, v in listing(*a).items()}
    )
    assert seen().health == "silent"


def test_keys_are_private_made_once_and_in_no_store_or_device_file(camera, store, home):
    def keys():
        return {path: path.read_bytes() for path in home.glob("keys/*/*.pem")}

    before = keys()
    fleet(rollout={"healthy_for": "0.001s"})
    assert (keys(), {path.stat().st_mode & 0o777 for path in (*before, camera.config)}) == (before, {0o600})
    public = b"".join(path.read_bytes() for path in (*store.rglob("*"), camera.config) if path.is_file())
    assert [key.splitlines()[1] in public for key in before.values()] == [False, False]
    shutil.rmtree(store)
    assert "Restore it" in run("fleet", "create", "lab", status=2).stderr
    assert keys() == before


def test_a_lost_signing_key_is_replaced_with_the_offline_root_key(camera, home, store, tmp_path, monkeypatch):
    stolen = shutil.copytree(home / "keys", tmp_path / "stolen")
    offline = shutil.move(next(home.glob("keys/*/root-*.pem")), tmp_path)
    publish(2)
    next(home.glob("keys/*/signing-*.pem")).unlink()
    assert "--root-key" in run("fleet", "rotate", "lab", status=2).stderr
    before = shutil.copytree(store / "fleets/lab", tmp_path / "before")
    run("fleet", "rotate", "lab", "--root", "--root-key", offline)
    assert "current root key" in run("fleet", "rotate", "lab", "--root-key", offline, status=2).stderr
    assert camera.sync() and camera.serves() == 2
    restore(before, store)
    monkeypatch.setenv("LIGHTDET_KEYS", str(stolen))
    for number in (3, 4):
        publish(number)
    assert ("not lab's own" in camera.trouble(), camera.serves()) == (True, 2)


def test_two_operators_at_once_lose_no_change_and_advance_one_stage(tmp_path, monkeypatch):
    fleet()
    publish(1)
    cameras = list(ThreadPoolExecutor(4).map(lambda number: Camera(tmp_path, f"camera-{number}"), range(12)))
    assert len(lightdet.fleet_status("lab").devices) == 12
    publish(2)
    commit = Repository.commit

    def overtaken(*arguments):
        monkeypatch.setattr(Repository, "commit", commit)
        lightdet.advance("lab")
        return commit(*arguments)

    monkeypatch.setattr(Repository, "commit", overtaken)
    assert ((late := lightdet.advance("lab")).changed, late.percent) == (False, 25)
    assert [change.number for change in lightdet.fleet_history("lab")] == list(range(16, 0, -1))
    assert cameras[0].sync() and cameras[0].serves() in (1, 2)


def test_an_operator_killed_after_committing_is_finished_by_the_next(camera, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(Repository, "announce", lambda _: None)
        publish(2)
    assert camera.sync() and camera.serves() == 1
    lightdet.watch("lab", until="once", tell=lambda _: None)
    assert camera.sync() and camera.serves() == 2


def test_a_store_that_ignores_conditions_is_refused(monkeypatch):
    monkeypatch.setattr(FolderStore, "swap", lambda *_: True)
    assert "conditional writes" in run("fleet", "create", "lab", status=2).stderr
