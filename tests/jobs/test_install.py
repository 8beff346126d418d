"""Installed outside the checkout, the package runs its demo."""

import json
import os
import shutil
import site
import subprocess
import sys
from pathlib import Path

import pytest

from support.datasets import put
from support.devices import Camera, noise_png, publish
from support.releases import fleet
from support.servers import tool

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]


def call(*command, **options):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout


def install(source, environment):
    call(sys.executable, "-m", "venv", environment)
    call(environment / "bin/pip", "install", "--no-deps", source)
    return next(environment.glob("lib/*/site-packages"))


def test_an_install_from_git_has_every_file_of_both_packages(tmp_path):
    if not (ROOT / ".git").exists() or not shutil.which("git"):
        pytest.skip("This is not a git checkout.")
    packages = install(f"git+{ROOT.as_uri()}", tmp_path)
    tracked = call("git", "ls-tree", "-r", "--name-only", "HEAD", "platform/lightdet", "edge/lightdet_edge", cwd=ROOT)
    assert {(packages / name.split("/", 1)[1]).is_file() for name in tracked.splitlines()} == {True}
    assert (tmp_path / "bin/lightdet-platform").is_file()


def test_the_demo_runs_from_a_wheel(tmp_path):
    call(sys.executable, "-m", "build", "--outdir", tmp_path, ROOT)  # By way of the source archive.
    packages = install(next(tmp_path.glob("*.whl")), environment := tmp_path / "venv")
    # The dependencies are borrowed. A folder named in a .pth file has its own .pth files, and so the checkout, ignored.
    (packages / "borrowed.pth").write_text(site.getsitepackages()[0])
    outside = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": ""}}
    assert str(environment) in call(environment / "bin/python", "-c", "import lightdet; print(lightdet)", **outside)

    demo = json.loads(call(environment / "bin/lightdet-platform", "demo", "--json", **outside))
    assert demo["trained"]["metrics"]["ap50"] > 0.5
    assert all(Path(artifact["uri"]).is_file() for artifact in demo["promoted"]["artifacts"])
    assert (tmp_path / demo["picture"]).is_file()
    assert demo["device"]["release"] == demo["promoted"]["release"]


def test_the_edge_package_alone_on_its_oldest_python(tmp_path):
    if not (python := tool("python3.10")):
        pytest.skip("Python 3.10 is absent. `make tools` installs it.")
    call(python, "-m", "venv", environment := tmp_path / "venv")
    call(environment / "bin/pip", "install", "--quiet", ROOT / "edge")
    assert not {"torch", "ray", "mlflow"} & {path.name for path in environment.glob("lib/*/site-packages/*")}
    fleet()
    release, camera = publish(1), Camera(tmp_path, "camera")
    photo = put(tmp_path / "photo.png", noise_png())
    edge = environment / "bin/lightdet-edge"
    assert json.loads(call(edge, "sync", *camera.flags, "--json"))["release"] == release
    assert json.loads(call(edge, "predict", "--dir", camera.folder, photo, "--json"))["detections"]
    assert "verifies" in call(edge, "doctor", *camera.flags)
