"""Building on a target's own hardware: a bench device or a Ray node."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from lightdet_edge.cli import cli as edge
from lightdet_edge.cuda import gpu_name
from support.commands import answer, run
from support.datasets import put
from support.releases import fleet, variant, whole_release

ROOT = Path(__file__).parents[2]
LENIENT = {"max_ap_lost": 0.9, "max_class_ap_lost": None}


def on_bench(*arguments, status=0):
    result = CliRunner().invoke(edge, ["build", *map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


def test_a_bench_device_builds_and_its_result_is_gated_and_published(store, tmp_path):
    kit, built = tmp_path / "kit.zip", tmp_path / "built.zip"
    fleet({"kind": "onnx-cpu", "name": "pi"}, "tensorrt", policy=LENIENT)
    assert answer("promote", "shapes", "--fleet", "lab", "--kit", kit)["targets"] == ["pi", "tensorrt"]
    assert whole_release(store) is None
    assert "--target: pi, tensorrt" in on_bench(kit, status=2)
    timed = json.loads(on_bench(kit, "--target", "pi", "--out", built, "--json"))["builds"]

    for model, file, cause in (
        ("shapes", kit, "is a kit"),
        (variant(classes=["a", "b", "circle"]), built, "another model"),
        ("shapes", put(tmp_path / "x.zip", "text"), "not a whole file"),
    ):
        assert cause in run("promote", model, "--fleet", "lab", "--artifact", file, status=2).stderr
    promoted = answer("promote", "shapes", "--fleet", "lab", "--artifact", built)
    fastest, (pi, jetson) = min(timed, key=lambda row: row["p50_ms"]), whole_release(store).artifacts
    assert (pi.precision, pi.p95_ms, jetson.ap) == (fastest["precision"], fastest["p95_ms"], None)
    assert promoted["gate"][0]["ap"] == pytest.approx(answer("models", "show", "shapes")["ap"], abs=0.01)
    assert promoted["gate"][0]["checks"][2] | {"limit": ""} == {
        "check": "mask AP lost",
        "value": pytest.approx(0, abs=1e-6),
        "limit": "",
        "passed": True,
    }


def test_a_bench_device_with_no_gpu_says_so(store, tmp_path):
    pytest.importorskip("tensorrt_rtx")
    if gpu_name():
        pytest.skip("This machine has a GPU.")
    fleet({"kind": "tensorrt-rtx", "precision": "fp16"})
    run("promote", "shapes", "--fleet", "lab", "--kit", tmp_path / "kit.zip")
    assert "needs an NVIDIA GPU" in on_bench(tmp_path / "kit.zip", "--out", tmp_path / "built.zip", status=1)
    assert not (tmp_path / "built.zip").exists()


def test_a_resource_needs_a_cluster(store):
    fleet({"kind": "tensorrt", "resource": "orin"})
    assert "needs RAY_ADDRESS" in run("promote", "shapes", "--fleet", "lab", status=2).stderr


@pytest.mark.slow
def test_gpu_check_needs_neither_ray_nor_mlflow_and_says_what_it_could_not_run():
    pytest.importorskip("tensorrt_rtx")
    code = "import runpy, sys; sys.modules |= dict.fromkeys('ray mlflow timm boto3 pandas click rich'.split()); "
    code += "sys.path.append('bench'); runpy.run_path('bench/gpu_check.py', run_name='__main__')"
    no_gpu = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    result = subprocess.run([sys.executable, "-c", code], cwd=ROOT, env=no_gpu, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    for line in (
        "not run  mixed-precision training",
        "passed   tensorrt-rtx int8: build",
        "not run  tensorrt-rtx fp16: run",
    ):
        assert line in result.stdout
