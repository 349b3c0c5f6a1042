import pytest

from ansible_collections.metalwake.k8s.services.drm import files
from lab.stand_ins.drm import Host


@pytest.fixture
def host(tmp_path):
    return Host(tmp_path / "host")


@pytest.fixture
def reads(monkeypatch):
    """The path of every file that is opened."""
    paths, read_bytes = [], files.read_bytes
    monkeypatch.setattr(files, "read_bytes", lambda path: paths.append(path) or read_bytes(path))
    return paths
