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


def wheel(folder):
    call(sys.executable, "-m", "build", "--outdir", folder, ROOT)  # By way of the source archive.
    return next(folder.glob("*.whl"))


def git_url(folder):
    if not (ROOT / ".git").exists() or not shutil.which("git"):
        pytest.skip("This is not a git checkout.")
    return f"git+{ROOT.as_uri()}"


@pytest.mark.parametrize("source", [wheel, git_url])
def test_the_installed_demo(source, tmp_path):
    environment = tmp_path / "venv"
    call(sys.executable, "-m", "venv", environment)
    call(environment / "bin/pip", "install", "--no-deps", source(tmp_path / "dist"))
    # The dependencies are borrowed. A folder named in a .pth file has its own .pth files, and so the checkout, ignored.
    next(environment.glob("lib/*/site-packages")).joinpath("borrowed.pth").write_text(site.getsitepackages()[0])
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
