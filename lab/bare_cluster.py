"""An API server on loopback with no controllers, and a client for it."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.client import Cluster
from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.credentials import connect
from lab.control_plane import ControlPlane


@contextmanager
def bare_cluster() -> Iterator[tuple[ControlPlane, Cluster]]:
    with tempfile.TemporaryDirectory() as folder, ControlPlane(Path(folder), controllers=False) as plane:
        yield plane, connect(str(plane.kubeconfig))
