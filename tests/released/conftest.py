import subprocess

import pytest

from tests.released.adapter import Api, ControlPlane, nvml, nvml_build  # noqa: F401


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    """An empty cluster for each file. It has no controllers, so the Nodes stay as they were restored."""
    with ControlPlane(tmp_path_factory.mktemp("control-plane"), controllers=False) as plane:
        yield Api(plane)


@pytest.fixture
def start():
    """Starts a program, and ends it with the test."""
    processes = []

    def start_one(*command):
        processes.append(subprocess.Popen(list(map(str, command)), stdin=subprocess.DEVNULL))

    yield start_one
    for process in processes:
        process.kill()
        process.wait()
