import shutil

import pytest
from huggingface_hub.constants import HF_HOME

from lightdet.registry.versions import GRAPH, fetch, find_version


@pytest.fixture
def store(trained, tmp_path, monkeypatch):
    """An empty folder store beside the trained model's registry, with nothing built yet."""
    monkeypatch.setenv("LIGHTDET_STORE", str(tmp_path / "store"))
    monkeypatch.setenv("HF_HOME", HF_HOME)  # Or the pretrained weights would be sought in the new cache.
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    shutil.rmtree(trained.home / "cache/engines", ignore_errors=True)
    return tmp_path / "store"


@pytest.fixture
def graph(trained):
    return fetch(find_version("shapes/1"), GRAPH).read_bytes()
