"""The rollout's state machine, and what reports make of it."""

import math
from contextlib import suppress
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

import lightdet
from lightdet.fleet import health, rollouts
from lightdet.fleet.state import Change, Device, Entry, State
from lightdet.spec.fleet import fleet_spec
from lightdet_edge.protocol import Report, Trouble, Usage, place_in_line
from lightdet_edge.release import File
from support.commands import answer, run
from support.datasets import put
from support.devices import Camera, publish
from support.releases import fleet, variant

FILE = File(key="", sha256="", size=0)
NOW = 10_000.0


def entry(name, unmeasured=()):
    return Entry(release=name, model=name, request=name, manifest=FILE, gate=FILE, unmeasured=list(unmeasured))


def state_of(**rules):
    change = Change(number=7, time=datetime.now(UTC), by="", action="", detail="")
    rollouts.start(
        state := State(settings=fleet_spec("lab", settings={"rollout": rules}), change=change),
        {},
        entry("old"),
        replace=False,
    )
    return state


device_lists = st.dictionaries(
    st.text("abcdef", min_size=1, max_size=4),
    st.builds(
        Device,
        key=st.just(""),
        target=st.sampled_from(["a", "a", "a", "b"]),
        canary=st.sampled_from([False] * 9 + [True]),
    ),
    min_size=1,
    max_size=60,
)


@given(device_lists, st.lists(st.sampled_from(["promote", "advance", "rollback", "enrol", "retire"]), max_size=12))
def test_any_sequence_of_moves_keeps_the_rules(devices, moves):
    state = state_of()
    for number, move in enumerate(moves):
        before, stable, rollout = set(rollouts.members(state, devices)), state.stable, state.rollout
        if move == "promote":
            rollouts.start(state, devices, entry(f"new-{number}"), replace=True)
        elif move == "advance":
            rollouts.advance(state, devices)
        elif move == "rollback":
            with suppress(lightdet.InputError):
                rollouts.roll_back(state, None)
                assert (state.rollout, rollouts.roll_back(state, None)) == (None, None)
                assert not rollout or state.stable == stable
        else:
            devices = (
                devices | {f"late-{number}": Device(key="", target="c")}
                if move == "enrol"
                else dict(list(devices.items())[1:])
            )
            rollouts.cover(state, devices, before)
        if state.rollout:
            reached = set(rollouts.members(state, devices))
            assert len(reached) >= math.ceil(len(devices) * state.rollout.percent / 100)
            assert {devices[name].target for name in reached} == {device.target for device in devices.values()}
            assert reached >= {name for name, device in devices.items() if device.canary}
            assert state.rollout is not rollout or reached >= before & devices.keys()


def test_stages_take_their_share_and_the_same_devices_each_time():
    state, devices, stages = state_of(), {f"camera-{n}": Device(key="") for n in range(200)}, []
    for release in ("first", "second"):
        rollouts.start(state, devices, entry(release), replace=False)
        while state.rollout:
            stages.append(rollouts.members(state, devices))
            rollouts.advance(state, devices)
    assert ([len(stage) for stage in stages], stages[:3] == stages[3:]) == ([10, 50, 200] * 2, True)
    assert (rollouts.roll_back(state, "old"), rollouts.roll_back(state, "old")) == ("From second back to old.", None)


@pytest.mark.parametrize("canary", "ab")
def test_a_canary_goes_first_and_alone(canary):
    state, devices = state_of(), {name: Device(key="", canary=name == canary) for name in "ab"}
    rollouts.start(state, devices, entry("new"), replace=False)
    assert (state.rollout.percent, rollouts.members(state, devices)) == (5, [canary])


def test_a_rollback_may_name_the_model():
    state = state_of()
    for number in (1, 2, 3):
        rollouts.start(state, {}, entry(f"r{number}").model_copy(update={"model": f"parts/{number}"}), replace=False)
    assert rollouts.roll_back(state, "parts/1") == "From r3 back to r1."


def test_devices_that_join_a_small_fleet_mid_rollout_get_only_the_stages_share():
    last_in_line = sorted("abcdefgh", key=lambda name: place_in_line("lab", name))[-2:]
    state, devices = state_of(), {name: Device(key="") for name in last_in_line}
    rollouts.start(state, devices, entry("new"), replace=False)
    (first,) = rollouts.members(state, devices)
    devices |= {f"camera-{n}": Device(key="") for n in range(998)}
    rollouts.cover(state, devices, [first])
    assert (first in rollouts.members(state, devices), len(rollouts.members(state, devices))) == (True, 51)


def verdicts(state, reports, devices=None):
    devices = devices or {name: Device(key="", canary=True) for name in reports}
    if not state.rollout:
        rollouts.start(state, devices, entry("new"), replace=False)
    usual = {"fleet": "lab", "time": NOW, "plan": 7, "agent": "", "release": "new", "target": "a", "since": 0}
    heard = {
        name: health.Heard(Report(**usual | {"device": name} | changes), NOW, ("", ""))
        for name, changes in reports.items()
        if changes is not None
    }
    found = health.assess(state, devices, heard, NOW)
    return [each.health for each in found], health.decide(state, found)


FAILED = {"release": "old", "trouble": Trouble(kind="failed", release="new", message="wrong")}
BEFORE = Usage(frames=1000, detections=2000, p50_ms=10)


@pytest.mark.parametrize(
    ("report", "expected", "action"),
    [
        ({}, "healthy", "advance"),
        (None, "silent", "wait"),
        ({"time": NOW - 3601}, "silent", "wait"),
        ({"since": NOW - 60}, "settling", "wait"),
        ({"release": "old"}, "updating", "wait"),
        (FAILED, "failed", "rollback"),
        (FAILED | {"time": 1}, "failed", "rollback"),
        (FAILED | {"plan": 6}, "updating", "wait"),
        ({"usage": Usage(frames=100, errors=2)}, "healthy", "advance"),
        ({"usage": Usage(frames=100, errors=9)}, "failed", "rollback"),
        ({"before": BEFORE}, "settling", "wait"),
        ({"before": BEFORE, "usage": Usage(frames=500, detections=700, p50_ms=15)}, "healthy", "advance"),
        ({"before": BEFORE, "usage": Usage(frames=500, detections=700, p50_ms=31)}, "failed", "rollback"),
        ({"before": BEFORE, "usage": Usage(frames=500, detections=3)}, "failed", "rollback"),
        ({"before": BEFORE, "usage": Usage(frames=500, detections=90_000)}, "failed", "rollback"),
        ({"before": BEFORE, "usage": Usage(frames=20)}, "healthy", "advance"),
    ],
)
def test_what_one_canary_says(report, expected, action):
    healths, decision = verdicts(state_of(), {"camera": report})
    assert (healths, decision.action, decision.devices) == ([expected], action, ["camera"] * (action != "advance"))


def test_thresholds_hold_for_each_target_on_its_own():
    crowd = {f"camera-{number}": {} for number in range(19)}
    assert verdicts(state_of(), crowd | {"last": FAILED})[1].action == "advance"
    assert verdicts(state_of(max_failed=0), crowd | {"last": FAILED})[1].action == "rollback"
    assert verdicts(state_of(), crowd | {"last": FAILED | {"target": "rare"}})[1].action == "rollback"


def test_an_unmeasured_artifact_waits_for_a_person():
    state, devices = state_of(), {"camera": Device(key="")}
    rollouts.start(state, devices, entry("new", ["orin"]), replace=False)
    assert (state.rollout.percent, "orin" in verdicts(state, {"camera": {}}, devices)[1].reason) == (5, True)
    rollouts.advance(state, devices)
    assert verdicts(state, {"camera": {}}, devices)[1].action == "advance"


def test_promotion_to_devices_is_explicit_and_the_alias_follows(trained, tmp_path, monkeypatch):
    def aliased():
        return [version["model"] for version in answer("models", "list") if "gates" in version["aliases"]]

    monkeypatch.setenv("LIGHTDET_STORE", str(tmp_path / "store"))
    fleet(name="gates")
    first = answer("promote", "shapes", "--fleet", "gates")["release"]
    cameras, second, third = [Camera(tmp_path, name, "gates") for name in "abc"], variant(), variant()
    assert "name the very version" in run("promote", second[:-2], "--fleet", "gates", status=2).stderr
    assert (answer("promote", second, "--fleet", "gates")["percent"], aliased()) == (5, [second])
    assert "--replace" in run("promote", third, "--fleet", "gates", status=2).stderr
    run("promote", third, "--fleet", "gates", "--replace")
    assert sorted(camera.sync()["model"] for camera in cameras) == ["shapes/1", "shapes/1", third]
    assert [answer("fleet", "rollback", "gates")["changed"] for _ in range(2)] == [True, False]
    assert ({camera.sync()["release"] for camera in cameras}, aliased()) == ({first}, ["shapes/1"])
    actions = [change["action"] for change in answer("fleet", "history", "gates", "--last", 3)]
    assert actions == ["rollback", "promote", "promote"]


@pytest.mark.parametrize(
    "text",
    [
        "device,target,canary,site\ngate-é,onnx-cpu,yes,north\n007,,\n",
        "\ufeffDevice;Target;Canary\r\n\r\n gate-e\u0301 ;onnx-cpu;TRUE\r\n007;;FALSE\r\n;;\r\n",
        'sep=;\n"canary";"device";"target";\n1;"gate-é";onnx-cpu;\n0;007',
    ],
)
def test_bulk_enrolment_and_retirement(text, tmp_path, store):
    fleet()
    files = answer("fleet", "enroll", "lab", "--csv", put(tmp_path / "all.csv", text), "--out", tmp_path / "out")[
        "files"
    ]
    assert sorted(files) == sorted(path.stem for path in tmp_path.glob("out/*")) == ["007", "gate-é"]
    publish(1)
    assert next(each for each in lightdet.fleet_status("lab").devices if each.device == "gate-é").in_rollout
    run("fleet", "retire", "lab", "gate-é")
    assert [(each.device, each.in_rollout) for each in lightdet.fleet_status("lab").devices] == [("007", True)]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a\nb\n", "must name the columns"),
        ("device,canery\na,1\n", "Did you mean 'canary'"),
        ("device\na\nA\n", "line 3: A is on line 2 too"),
        ("device\n../a\n", "line 2: device"),
        ("device\na,b\n", "under no column"),
        ("device,target\na,onnx-cpu\nb,orin\n", "no target 'orin'"),
    ],
)
def test_a_bad_list_enrols_nobody(text, cause, tmp_path):
    fleet()
    file = put(tmp_path / "all.csv", text)
    assert cause in run("fleet", "enroll", "lab", "--csv", file, "--out", tmp_path / "out", status=2).stderr
    assert (lightdet.fleet_status("lab").devices, (tmp_path / "out").exists()) == ([], False)


def test_enrolment_writes_over_nothing_by_accident(camera, tmp_path):
    original = camera.config.read_bytes()
    assert "--replace" in run("fleet", "enroll", "lab", "camera", "--out", camera.config, status=2).stderr
    assert "exists" in run("fleet", "enroll", "lab", "other", "--out", camera.config, status=2).stderr
    assert camera.config.read_bytes() == original
    run("fleet", "enroll", "lab", "camera", "--out", camera.config, "--replace")
    assert lightdet.fleet_status("lab").counts == {"silent": 1}
    camera.sync()
    assert lightdet.fleet_status("lab").counts == {"healthy": 1}
