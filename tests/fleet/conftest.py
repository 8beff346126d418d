import pytest

from lightdet_edge.agent.child import Board
from lightdet_edge.hosts import Host
from support.devices import Camera, publish
from support.releases import fleet


@pytest.fixture(autouse=True)
def board(monkeypatch):
    """Spares each test the child processes that look at the runtimes."""
    hosts, inspect = {"onnxruntime": Host.here("onnxruntime")}, Board.inspect
    monkeypatch.setattr(
        Board, "inspect", lambda: Board(fingerprint=Board.current_fingerprint(), hosts=hosts, problems={})
    )
    return hosts, inspect


@pytest.fixture
def store(home):
    return home / "store"


@pytest.fixture
def camera(tmp_path):
    """The one device of the fleet `lab`, running model 1."""
    fleet(rollout={"healthy_for": "0.001s"})
    publish(1)
    (camera := Camera(tmp_path, "camera")).sync()
    return camera
