"""Whatever happens to an update, the device goes on serving a verified model."""

import json
import os
import resource
import shutil
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import pytest

import lightdet
from lightdet_edge.agent import child, downloads, installing, passes
from lightdet_edge.agent.child import Answer, Board
from lightdet_edge.hosts import Host
from lightdet_edge.installed import DeviceFolder
from lightdet_edge.store.folder import FolderStore
from support.devices import EDGE, Camera, edge, graph_of, newest_artifact, publish
from support.releases import fleet


def health():
    (device,) = lightdet.fleet_status("lab").devices
    return device.health


def test_it_keeps_the_previous_release_prunes_the_rest_and_rolls_back_with_no_download(camera, store):
    releases = [publish(number) and camera.sync() for number in (2, 3)]
    assert (camera.serves(), releases[1]["previous"], releases[1]["model"]) == (3, releases[0]["release"], "tiny/3")
    assert {path.read_bytes() for path in camera.folder.glob("files/*.onnx")} == {graph_of(2), graph_of(3)}
    lightdet.rollback("lab")
    shutil.rmtree(store / "fleets/lab/artifacts")
    assert (camera.sync()["release"], camera.serves()) == (releases[0]["release"], 2)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda content: content[:-1] + b"?", "has been changed"),
        (lambda content: content[:1000], "it has 1,000 of its"),
        (lambda content: content * 20, "has been changed"),
    ],
    ids=["changed", "truncated", "endless"],
)
def test_a_bad_artifact_is_refused_and_the_next_pass_tries_again(damage, cause, camera, store):
    publish(2)
    (path := store / newest_artifact().key).write_bytes(damage(graph_of(2)))
    assert cause in camera.trouble()
    assert (camera.serves(), health(), lightdet.fleet_status("lab").decision.action) == (1, "blocked", "wait")
    path.write_bytes(graph_of(2))
    assert (camera.sync()["trouble"], camera.serves()) == (None, 2)


def test_too_little_room_is_named_before_the_download(camera, monkeypatch):
    publish(2)
    with monkeypatch.context() as patch:
        patch.setattr(downloads.shutil, "disk_usage", lambda _: SimpleNamespace(free=downloads.SPARE_BYTES + 100_000))
        assert "MB free" in camera.trouble()
    assert camera.serves() == 1
    assert camera.sync() and camera.serves() == 2


@pytest.mark.parametrize("room", [1500, 300_000], ids=["for the state", "for the artifact"])
def test_a_disk_that_fills_up(room, camera):
    def limited():
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))

    publish(2)
    result = subprocess.run([EDGE, "sync", *camera.flags], preexec_fn=limited, capture_output=True, text=True)
    assert (result.returncode, "Traceback" in result.stderr, "File too large" in result.stderr) == (1, False, True)
    assert (camera.serves(), health()) == (1, "blocked")
    assert camera.sync() and camera.serves() == 2


def test_a_store_that_goes_away_mid_download_is_resumed_from_where_it_stopped(
    bucket, s3_endpoint, tmp_path, monkeypatch
):
    ranges, cut = [], []

    class Proxy(BaseHTTPRequestHandler):
        def do_GET(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0))) or None
            try:
                answer = urlopen(Request(s3_endpoint + self.path, body, dict(self.headers), method=self.command))
            except HTTPError as error:
                answer = error
            content, is_graph = answer.read(), self.path.endswith(".onnx")
            ranges.extend([self.headers.get("Range")] * is_graph)
            self.send_response_only(answer.status)
            for header in answer.headers.items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(content[:600_000] if is_graph and cut else content)

        do_PUT = do_GET

    monkeypatch.setenv("LIGHTDET_STORE", f"s3://{bucket.name}/team")
    fleet()
    publish(1)
    camera = Camera(tmp_path, "camera")
    with ThreadingHTTPServer(("127.0.0.1", 0), Proxy) as proxy:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        endpoint = {"endpoint": f"http://127.0.0.1:{proxy.server_port}"}
        camera.config.write_text(json.dumps(json.loads(camera.config.read_text()) | endpoint))
        camera.sync()
        cut.append(publish(2))
        assert ("cannot be reached" in camera.trouble(), camera.serves()) == (True, 1)
        cut.clear()
        camera.sync()
        proxy.shutdown()
    assert (camera.serves(), ranges) == (2, [None, None, "bytes=600000-"])
    assert ("cannot be reached" in camera.trouble(), camera.serves()) == (True, 2)


@pytest.mark.parametrize(
    ("fault", "cause"), [("wrong", "check inputs are off"), ("slow", "over the limit"), ("crash", "Segmentation fault")]
)
def test_a_release_that_fails_its_checks_is_reported_and_not_tried_again(fault, cause, camera, monkeypatch):
    if fault == "slow":
        lightdet.update_fleet("lab", settings={"policy.max_p95_ms": 1e-4})
    if fault == "crash":
        monkeypatch.setattr(child, "_COMMAND", [sys.executable, "-c", "import os; os.kill(os.getpid(), 11)"])
    publish(2, checks_of=3 if fault == "wrong" else 2)
    assert cause in camera.trouble()
    monkeypatch.setattr(installing, "prepare", None)
    assert (cause in camera.trouble(), camera.serves(), health()) == (True, 1, "failed")
    assert len(list(camera.folder.glob("files/*.onnx"))) == 1


def test_an_idle_poll_is_one_read_and_writes_nothing_until_the_heartbeat(camera, monkeypatch):
    agent, calls = camera.agent(), []
    agent.sync()
    for name in ("stream", "get_tagged", "put"):
        method = getattr(FolderStore, name)
        monkeypatch.setattr(FolderStore, name, lambda *a, name=name, method=method: calls.append(name) or method(*a))
    files = {path: path.stat().st_mtime_ns for path in camera.folder.rglob("*")}
    agent.sync()
    assert (calls, {path: path.stat().st_mtime_ns for path in camera.folder.rglob("*")}) == (["get_tagged"], files)
    now = time.time()
    monkeypatch.setattr(time, "time", lambda: now + 901)
    agent.sync()
    assert calls == ["get_tagged", "get_tagged", "put"]


def test_the_idle_agent_loads_no_runtime():
    code = "import sys, lightdet_edge.cli, lightdet_edge.agent.passes; print({'numpy', 'cv2'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_polls_back_off_with_jitter():
    for setbacks, middle in ((0, 60), (2, 240), (10_000, 900)):
        pauses = {passes.pause(60, setbacks) for _ in range(50)}
        assert (len(pauses), 0.75 * middle <= min(pauses), max(pauses) <= 1.25 * middle) == (50, True, True)


@pytest.mark.parametrize("days", [-9000, 400])
def test_a_wrong_clock_is_named(days, camera, monkeypatch):
    now = time.time()
    monkeypatch.setattr(FolderStore, "now", lambda _: now)
    monkeypatch.setattr(time, "time", lambda: now + days * 86400)
    assert ("clock is wrong" in camera.trouble(), camera.serves()) == (True, 1)
    assert lightdet.fleet_status("lab").devices[0].age_seconds < 60


def test_a_damaged_file_on_the_device_is_fetched_again(camera):
    with open(camera.sync()["path"], "r+b") as file:
        file.write(b"rot")
    assert camera.sync() and camera.serves() == 1


def test_an_engine_for_another_version_is_built_again_offline_too(board, tmp_path, store, monkeypatch):
    def pretend(task):
        tasks.append((task.build, task.installed.host.runtime_version, task.installed.file.key.rpartition(".")[2]))
        return Answer(installed=task.installed)

    def upgrade(version):
        board[0]["tensorrt"] = Host(runtime_version=version, platform="linux-aarch64", gpu="Orin sm_87")
        monkeypatch.setattr(Board, "current_fingerprint", lambda: version)

    tasks = []
    monkeypatch.setattr(installing, "ask", pretend)
    fleet("onnx-cpu", "tensorrt")
    upgrade("10.3")
    publish(1, engine=b"engine", host=board[0]["tensorrt"])
    camera = Camera(tmp_path, "camera")
    assert camera.sync()["target"] == "tensorrt"
    camera.sync()
    upgrade("10.13")
    shutil.rmtree(store / "fleets")
    camera.sync(status=1)
    assert tasks == [(False, "10.3", "engine"), (True, "10.13", "onnx")]


def test_a_device_really_builds_an_engine_from_the_prepared_graph(board, tmp_path):
    from lightdet_edge.cuda import gpu_name

    pytest.importorskip("tensorrt_rtx")
    board[0]["tensorrt-rtx"] = Host.here("tensorrt-rtx")
    fleet("tensorrt-rtx")
    publish(1)
    agent, folder = Camera(tmp_path, "camera").agent(), DeviceFolder(tmp_path / "camera")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(installing, "prune", lambda _: None)
        status = agent.sync()
    assert [path.read_bytes()[1:4] for path in folder.files.glob("*.engine")] == [b"trt"]
    assert gpu_name() or ("needs an NVIDIA GPU" in status.trouble.message and not status.release)


def test_doctor_and_a_device_with_no_runtime_for_its_target(board, tmp_path, monkeypatch):
    monkeypatch.setattr(Board, "inspect", board[1])
    fleet("onnx-cpu", "tensorrt")
    publish(1)
    camera = Camera(tmp_path, "camera", target="tensorrt")
    assert "tensorrt needs tensorrt" in camera.trouble()
    found = {each["part"]: each["ok"] for each in edge("doctor", *camera.flags)[0]}
    assert [found[part] for part in ("onnxruntime", "tensorrt", "disk", "fleet")] == [True, None, True, True]
    assert "no release yet" in edge("predict", "--dir", camera.folder, __file__, status=1)[0]["error"]
    assert "fleet enroll" in edge("sync", "--config", os.devnull, "--dir", tmp_path, status=2)[0]["error"]
