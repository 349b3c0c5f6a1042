import tempfile
from pathlib import Path

import pytest

from lab.control_plane import ControlPlane
from lab.rack import Rack


@pytest.fixture(scope="package")
def control_plane(tmp_path_factory):
    """With a scheduler, and of its own, because these tests stop it and count every Node."""
    with ControlPlane(tmp_path_factory.mktemp("control-plane")) as plane:
        yield plane


@pytest.fixture
def rack(cluster, control_plane):
    # A Unix socket's path must be short.
    with tempfile.TemporaryDirectory() as folder:
        rack = Rack(cluster, Path(folder), control_plane.kubeconfig)
        yield rack
        for log in Path(folder).glob("*.log"):
            print(f"--- {log.name}\n{log.read_text()[-8000:]}")
        rack.close()
