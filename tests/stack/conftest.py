import tempfile

import pytest

from support.servers import tool
from support.stack import POSTGRES, Stack


@pytest.fixture(scope="session")
def services():
    if not (POSTGRES and tool("weed") and tool("docker-compose")):
        pytest.skip("It needs Debian's postgresql, and `make tools`.")
    with tempfile.TemporaryDirectory(dir="/tmp", prefix="stack-") as folder:
        stack = Stack(folder)
        try:
            stack.start_all()
            yield stack
        finally:
            stack.close()


@pytest.fixture
def stack(services, monkeypatch):
    """With this process as a client whose home folder is empty."""
    for name, value in services.client.items():
        monkeypatch.setenv(name, value)
    return services
