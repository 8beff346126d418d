"""An application on the device: batches, video, and changing model while it runs."""

import functools
import json
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from itertools import groupby

import cv2
import numpy as np
import pytest

import lightdet
from lightdet_edge import Detector, following
from lightdet_edge.video import read_frames
from support.commands import run, wait_for
from support.datasets import put
from support.devices import INPUTS, edge, graph_of, publish


def test_a_running_application_changes_model_with_no_dropped_frame(camera, monkeypatch):
    def application():
        while not stop.wait(0.002):
            labels.append(detector(INPUTS[0]).labels[0])

    monkeypatch.setattr(following, "LOOK_SECONDS", 0.02)
    labels, stop = [], threading.Event()
    with Detector.follow(camera.folder) as detector:
        (thread := threading.Thread(target=application)).start()
        wait_for(lambda: camera.sync()["usage"])
        second = publish(2)
        camera.sync()
        wait_for(lambda: labels[-1] == "class-2")
        assert thread.is_alive()
        stop.set()
        thread.join()
    camera.sync()
    (device,) = lightdet.fleet_status("lab").devices
    assert ([label for label, _ in groupby(labels)], detector.release) == (["class-1", "class-2"], second)
    assert (device.health, device.usage.frames, device.usage.errors) == ("healthy", labels.count("class-2"), 0)


def test_the_applications_errors_roll_a_release_back(camera):
    publish(2)
    camera.sync()
    with Detector.follow(camera.folder) as detector:
        with pytest.raises(lightdet.InputError):
            detector(np.zeros((4, 4)))
        assert detector(INPUTS[0]) and not camera.sync()["trouble"]
        detector.report_error("The tracker lost \x1b[2Jevery object.")
    camera.sync()
    assert "\x1b" not in run("fleet", "status", "lab").stdout
    assert "1 errors in 1 frames" in run("fleet", "watch", "lab", "--once").stdout
    assert camera.sync() and camera.serves() == 1


def test_an_application_that_finds_the_active_file_damaged_takes_the_previous(camera):
    publish(2)
    put(camera.folder / camera.sync()["path"], "rot")
    with Detector.follow(camera.folder) as detector:
        assert detector.card.classes == ["class-1"]


@pytest.mark.parametrize("batch", [1, 2])
def test_a_batch_gives_what_its_images_give_one_by_one(batch, tmp_path):
    detector = Detector(put(tmp_path / "tiny.onnx", graph_of(1)), batch=batch)
    for images in (INPUTS, [INPUTS[0], INPUTS[1][:20], INPUTS[2]], []):
        for together, image in zip(detector(images), images, strict=True):
            np.testing.assert_allclose(together.boxes, detector(image).boxes, atol=1e-3)


def test_video_files_and_streams(camera, tmp_path):
    writer = cv2.VideoWriter(str(video := tmp_path / "clip.avi"), cv2.VideoWriter.fourcc(*"MJPG"), 10, (64, 48))
    for _ in range(5):
        writer.write(np.full((48, 64, 3), (255, 0, 0), np.uint8))
    writer.release()
    assert next(read_frames(str(video)))[0, 0].argmax() == 2
    assert [line["frame"] for line in edge("predict", "--dir", camera.folder, video)] == list(range(5))
    lines = run("predict", camera.sync()["path"], video, "--save", tmp_path / "out", "--frames", 3, "--json").stdout
    assert [json.loads(line)["frame"] for line in lines.splitlines()] == [0, 1, 2]
    assert len(list(read_frames(str(tmp_path / "out/clip.avi.mp4")))) == 3
    handler = functools.partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address = f"127.0.0.1:{server.server_port}"
        streamed = edge(
            "predict", "--dir", camera.folder, f"http://admin:secret@{address}/clip.avi?key=secret", "--frames", 2
        )
        (failure,) = edge("predict", "--dir", camera.folder, f"http://admin:secret@{address}/absent", status=1)
        server.shutdown()
    assert ([line["image"] for line in streamed], "secret" in failure["error"]) == (
        [f"http://{address}/clip.avi"] * 2,
        False,
    )
    assert (
        "cannot be opened"
        in edge("predict", "--dir", camera.folder, put(tmp_path / "bad.mp4", "?"), status=2)[0]["error"]
    )
