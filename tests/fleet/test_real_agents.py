"""Real agent processes: against SeaweedFS, and killed."""

import json
import os
import random
import shutil
import subprocess
import sys
from collections import Counter
from contextlib import ExitStack

import pytest

import lightdet
from lightdet.store import open_store
from lightdet_edge.store.base import Denied
from support.commands import answer, start, wait_for
from support.devices import EDGE, Camera, publish
from support.releases import fleet, variant
from support.servers import ROOT, policy, seaweedfs, tool

pytestmark = pytest.mark.slow
NAMES = [f"camera-{number}" for number in range(5)]


@pytest.fixture
def team(tmp_path_factory, monkeypatch):
    """A server on which the operator and each device have only what the shipped policies allow."""
    if not tool("weed"):
        pytest.skip("SeaweedFS is absent. `make tools` installs it.")
    names = {"BUCKET": "team", "PREFIX": "lightdet", "FLEET": "gates"}
    users = {"operator": policy("operator", **names)} | dict.fromkeys(NAMES, policy("device", **names))
    with seaweedfs(tmp_path_factory.mktemp("weed"), users) as endpoint:
        for name, value in (credentials("operator") | {"AWS_ENDPOINT_URL": endpoint}).items():
            monkeypatch.setenv(name, value)
        monkeypatch.setenv("LIGHTDET_STORE", "s3://team/lightdet")
        yield


def credentials(user):
    return {"AWS_ACCESS_KEY_ID": user, "AWS_SECRET_ACCESS_KEY": user}


def test_a_rollout_runs_to_its_end_and_a_failing_one_stops_at_the_canaries(trained, team, tmp_path, monkeypatch):
    def watched():
        output, errors = (
            watch := start("fleet", "watch", "gates", "--until-settled", "--every", 0.3, "--json")
        ).communicate(timeout=240)
        assert watch.returncode == 0, errors
        return [event["event"] for event in map(json.loads, output.splitlines()) if event["event"] != "wait"]

    def all_run(model):
        status = lightdet.fleet_status("gates")
        return status.model == model and status.counts == {"healthy": len(NAMES)}

    fleet(name="gates", rollout={"healthy_for": "2s"})
    answer("promote", "shapes", "--fleet", "gates")
    cameras = [Camera(tmp_path, name, "gates") for name in NAMES]
    bare = {name: value for name, value in os.environ.items() if not name.startswith(("AWS_", "LIGHTDET_"))}
    with ExitStack() as stack:
        for camera in cameras:
            log = stack.enter_context((tmp_path / f"{camera.name}.log").open("wb"))
            command = [EDGE, "run", *camera.flags, "--every", "0.3", "--json"]
            agent = stack.enter_context(subprocess.Popen(command, env=bare | credentials(camera.name), stdout=log))
            stack.callback(agent.terminate)
        wait_for(lambda: all_run("shapes/1"))
        answer("promote", good := variant(), "--fleet", "gates")
        assert watched() == ["advance"] * 3
        assert all_run(good)

        answer("fleet", "update", "gates", "--set", "policy.max_p95_ms=0.001")
        bad = answer("promote", variant(), "--fleet", "gates")["release"]
        canaries = [each.device for each in lightdet.fleet_status("gates").devices if each.in_rollout]
        assert watched() == ["rollback"]
        wait_for(lambda: all_run(good))
    assert len(canaries) == 1
    assert [name for name in NAMES if bad in (tmp_path / f"{name}.log").read_text()] == canaries
    assert [version["model"] for version in answer("models", "list") if "gates" in version["aliases"]] == [good]

    for name, value in credentials("camera-0").items():
        monkeypatch.setenv(name, value)
    for key in ("reports/gates/camera-1", "fleets/gates/signed/timestamp.json"):
        with pytest.raises(Denied):
            open_store().put(key, b"forged")
    with pytest.raises(Denied):
        open_store().get("reports/gates/camera-1")


def test_killed_at_200_points_of_an_update(camera, tmp_path):
    def ask(last):
        driver.stdin.write(f"{camera.folder} {last}\n")
        driver.stdin.flush()
        return driver.stdout.readline().strip()

    def reset():
        shutil.rmtree(camera.folder)
        shutil.copytree(start_state, camera.folder, symlinks=True)

    publish(2)
    camera.sync()
    publish(3)  # So that the update prunes too.
    start_state, served = shutil.copytree(camera.folder, tmp_path / "start", symlinks=True), Counter()
    command = [sys.executable, ROOT / "tests/support/dying_agent.py", camera.config]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as driver:
        reset()
        for number, point in enumerate(random.Random(0).sample(range(1, int(ask(-1)) - 5), 200)):
            reset()
            assert ask(point) == "killed"
            served[camera.serves()] += 1
            if number % 4 == 0:
                assert (ask(-1).isdecimal(), camera.serves()) == (True, 3)
        driver.stdin.close()
    assert served.keys() == {2, 3}
