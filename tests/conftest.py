import json
import os
import shutil
import uuid
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import HealthCheck, settings

import lightdet  # noqa: F401  It turns its dependencies' telemetry off, so it comes before them.
from support.commands import processes_of, start

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("seeded")

# Tests must never reach the developer's own services.
for name in list(os.environ):
    if name.startswith(("AWS_", "RAY_ADDRESS", "MLFLOW_TRACKING", "LIGHTDET_STORE", "LIGHTDET_KEYS")):
        del os.environ[name]
os.environ |= {
    "AWS_ACCESS_KEY_ID": "test",
    "AWS_SECRET_ACCESS_KEY": "test",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_ENDPOINT_URL": "http://127.0.0.1:9",
    "AWS_EC2_METADATA_DISABLED": "true",
    # Suites run side by side, and threads that spin while they wait would starve each other.
    "OMP_WAIT_POLICY": "PASSIVE",
}


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("LIGHTDET_HOME", str(folder := tmp_path_factory.mktemp("home")))
    return folder


@pytest.fixture(scope="session")
def real_data():
    folder = Path(os.environ.get("LIGHTDET_TEST_DATA") or Path(__file__).parents[2] / "shared" / "data")
    if not folder.is_dir():
        pytest.skip("The public datasets are absent. LIGHTDET_TEST_DATA names their folder.")
    return folder


@pytest.fixture(scope="session")
def shapes(tmp_path_factory):
    """A small drawn dataset with polygons. Its val split does not divide among two workers."""
    from lightdet.data.shapes import draw_dataset

    draw_dataset(folder := tmp_path_factory.mktemp("shapes"), {"train": 64, "val": 15}, side=96)
    return folder


@pytest.fixture(scope="session")
def s3_endpoint():
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    yield "http://{}:{}".format(*server.get_host_and_port())
    server.stop()


@pytest.fixture
def bucket(s3_endpoint, monkeypatch):
    """An empty bucket on a real S3 server, as boto3's resource."""
    import boto3

    monkeypatch.setenv("AWS_ENDPOINT_URL", s3_endpoint)
    return boto3.Session().resource("s3").create_bucket(Bucket=f"test-{uuid.uuid4().hex}")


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
