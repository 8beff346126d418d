"""Every TensorRT and CUDA name that the code uses exists in the real bindings."""

import ast
import platform
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import lightdet_edge
from support.servers import tool

PACKAGE = Path(lightdet_edge.__file__).parent
CLASSES = {
    "trt": "",
    "builder": "Builder.",
    "network": "INetworkDefinition.",
    "parser": "OnnxParser.",
    "images": "ITensor.",
    "profile": "IOptimizationProfile.",
    "config": "IBuilderConfig.",
    "timing_cache": "ITimingCache.",
    "runtime": "Runtime.",
    "engine": "ICudaEngine.",
    "context": "IExecutionContext.",
}
"""The variables that hold TensorRT's objects."""
MISSING = """
import functools, importlib, os, sys
sys.setdlopenflags(os.RTLD_LAZY)
trt = importlib.import_module(sys.argv[1])
for name in sys.argv[2:]:
    if functools.reduce(lambda owner, part: getattr(owner, part, None), name.split("."), trt) is None:
        print(name)
"""


def names_used():
    sources = (PACKAGE / file for file in ("compilers/tensorrt.py", "runtimes/tensorrt_runtime.py"))
    nodes = (node for source in sources for node in ast.walk(ast.parse(source.read_text())))
    dotted = (ast.unparse(node).partition(".") for node in nodes if isinstance(node, ast.Attribute))
    return {CLASSES[owner] + rest for owner, _, rest in dotted if owner in CLASSES and re.fullmatch(r"[\w.]+", rest)}


def missing_from(module, python=sys.executable, **options):
    names = names_used()
    assert {"IExecutionContext.execute_async_v3", "NetworkDefinitionCreationFlag.STRONGLY_TYPED"} <= names
    command = [python, "-c", MISSING, module, *names, "Builder.build_engine"]  # That one went in version 10.
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True, **options).stdout.split()


def test_tensorrt_rtx():
    pytest.importorskip("tensorrt_rtx")
    assert missing_from("tensorrt_rtx") == ["Builder.build_engine"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("wheel", "major"), [("tensorrt-cu12-bindings==10.3.0", 10), ("tensorrt-cu13-bindings==11.4.0.106", 11)]
)
def test_classic_tensorrt(wheel, major, tmp_path):
    python = tool("python3.10") if major == 10 else sys.executable  # As in JetPack 6.
    if platform.machine() != "x86_64" or not shutil.which("gcc") or not python:
        pytest.skip("It needs x86-64, gcc and `make tools`.")
    subprocess.run([python, "-m", "pip", "install", "--no-deps", "--target", tmp_path, wheel], check=True)
    # The bindings are real. The libraries under them are not to be had, so these only let them load.
    source = "".join(
        f"int {name}(void) {{ return 0; }}"
        for name in ("getNvOnnxParserVersion", "getPluginRegistry", "getBuilderPluginRegistry", "initLibNvInferPlugins")
    )
    for library in ("nvinfer", "nvinfer_plugin", "nvonnxparser"):
        command = ["gcc", "-shared", "-x", "c", "-", "-o", tmp_path / f"lib{library}.so.{major}"]
        subprocess.run(command, input=source.encode(), check=True)
    environment = {"LD_LIBRARY_PATH": str(tmp_path), "PYTHONPATH": str(tmp_path / "tensorrt_bindings")}
    assert missing_from("tensorrt", python, env=environment) == ["Builder.build_engine"]


def test_cuda():
    driver = pytest.importorskip("cuda.bindings.driver")
    source = "".join((PACKAGE / file).read_text() for file in ("cuda.py", "runtimes/tensorrt_runtime.py"))
    functions, attributes = set(re.findall(r'"(cu[A-Z]\w+)"', source)), set(re.findall(r"Attribute\.(\w+)", source))
    assert len(functions) > 10
    assert (functions - set(dir(driver)), attributes - set(dir(driver.CUdevice_attribute))) == (set(), set())
