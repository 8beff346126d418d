import json
import shutil
from types import SimpleNamespace

import pytest

from support.commands import processes_of, start


@pytest.fixture(scope="session")
def first_job(tmp_path_factory, shapes):
    """One whole job on real Ray and MLflow with two workers, traced where strace is installed."""
    root = tmp_path_factory.mktemp("first job é")
    home, trace, data = root / "home", root / "trace", shutil.copytree(shapes, root / "shapes")
    tracer = ["strace", "-f", "-qq", "--seccomp-bpf", "-e", "trace=connect,bind,sendto", "-s", "0", "-o", trace]
    process = start(
        *("submit", "--data", data, "--name", "shapes", "--epochs", 14, "--size", 96, "--workers", 2, "--seed", 5),
        *("--set", "model.polygons=true", "--set", "train.device=cpu", "--json"),
        before=tracer if shutil.which("strace") else (),
        LIGHTDET_HOME=home,
    )
    output, progress = process.communicate(timeout=600)
    assert process.returncode == 0, progress
    shutil.rmtree(data)  # Everything later must work without it.
    return SimpleNamespace(home=home, trace=trace, progress=progress, left=processes_of(home), **json.loads(output))


@pytest.fixture
def trained(first_job, monkeypatch):
    monkeypatch.setenv("LIGHTDET_HOME", str(first_job.home))
    return first_job
