"""The autoscaler service on a real API server with no controllers. Magic packets go to 127.0.0.1."""

from __future__ import annotations

import json
import socket
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.client import NODE, Cluster
from benchmarks.probes import api_calls
from lab import packages
from lab.bare_cluster import bare_cluster
from lab.control_plane import ControlPlane
from lab.disk import make_ssh_key
from lab.host import eventually
from lab.rack import Rack
from lab.samples import make_full_node, make_mac


@contextmanager
def empty_rack() -> Iterator[tuple[ControlPlane, Rack]]:
    with bare_cluster() as (plane, cluster), tempfile.TemporaryDirectory() as folder:
        rack = Rack(cluster, Path(folder), plane.kubeconfig)
        try:
            yield plane, rack
        finally:
            plane.start_api()
            rack.close()


def admit(cluster: Cluster, name: str) -> None:
    """Lift the taint that a new Node is given, as the node controller would."""
    cluster.patch(NODE, name, {"spec": {"taints": None}})


@contextmanager
def bare_fleet(count: int, *, on: bool) -> Iterator[tuple[ControlPlane, Rack, socket.socket]]:
    """The service, settled, with Nodes that have no kubelet. One socket hears the magic packets of them all."""
    packages.require("openssh-client")
    with (
        empty_rack() as (plane, rack),
        socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as wire,
        socket.socket() as closed_door,
    ):
        wire.bind(("127.0.0.1", 0))
        wire.settimeout(10)
        # Bound and not listening, so that an SSH call is refused and can reach nothing else.
        closed_door.bind(("127.1.0.1", 0))
        make_ssh_key(rack.folder / "key")
        host_key, entries = (rack.folder / "key.pub").read_text().strip(), []
        for number in range(count):
            name = f"machine-{number}"
            rack.cluster.create(NODE, make_full_node(name, ready=on))
            admit(rack.cluster, name)
            nic = {"mac": make_mac(number), "broadcast": "127.0.0.1", "port": wire.getsockname()[1]}
            address = {"host": f"127.1.{number // 250}.{number % 250 + 1}", "port": closed_door.getsockname()[1]}
            ssh = {**address, "user": "root", "keyFile": "key", "hostKeys": [host_key]}
            # A refused connection shows a running kernel, and loopback cannot be silent.
            entries.append({"hostname": name, "power": {"wakeOnLan": [nic], "ssh": ssh if on else None}})
        rack.config.write_text(json.dumps({"nodeGroup": {"id": "g"}, "nodes": entries}))
        rack.start()
        settle(plane)
        yield plane, rack, wire


def settle(plane: ControlPlane) -> None:
    def quiet() -> bool:
        before = api_calls(plane)
        time.sleep(1)
        return api_calls(plane) == before

    eventually(quiet, timeout=180)
