import os

import pytest

from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.credentials import connect
from tests.api_support import Rig


@pytest.fixture(scope="package")
def _servers(tmp_path_factory):
    with Rig(tmp_path_factory.mktemp("certificates")) as servers:
        yield servers


@pytest.fixture
def rig(_servers, monkeypatch, tmp_path):
    """With none of this machine's clusters or proxies, in a home folder of its own."""
    for name in list(os.environ):
        if name.startswith(("K8S_AUTH_", "KUBE")) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    _servers.reset()
    return _servers


@pytest.fixture
def arrange(rig, monkeypatch, tmp_path):
    """Writes files into the home folder and sets environment variables."""

    def write(files, **variables):
        rig.write(tmp_path, files)
        for name, value in variables.items():
            monkeypatch.setenv(name, rig.fill(value))

    return write


@pytest.fixture
def client(arrange):
    def connect_with(config, **options):
        arrange({".kube/config": config})
        return connect(**options)

    return connect_with
