"""The autoscaler service on a real API server with no controllers. Magic packets go to 127.0.0.1."""

import json
import socket
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.client import NODE, connect
from benchmarks.probes import api_calls
from lab.control_plane import ControlPlane
from tests.autoscaler_rack import Rack
from tests.support import eventually, make_node


@contextmanager
def control_plane():
    with tempfile.TemporaryDirectory() as folder, ControlPlane(Path(folder), controllers=False) as plane:
        yield plane, connect(str(plane.kubeconfig))


@contextmanager
def empty_rack():
    with control_plane() as (plane, cluster), tempfile.TemporaryDirectory() as folder:
        rack = Rack(cluster, Path(folder), plane.kubeconfig)
        try:
            yield plane, rack
        finally:
            plane.start_api()
            rack.close()


def admit(cluster, name):
    """Lift the taint that a new Node is given, as the node controller would."""
    cluster.patch(NODE, name, {"spec": {"taints": None}})


@contextmanager
def bare_fleet(count, *, on):
    """The service, settled, with Nodes that have no kubelet. One socket hears the magic packets of them all."""
    with empty_rack() as (plane, rack), socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as wire:
        wire.bind(("127.0.0.1", 0))
        wire.settimeout(10)
        entries = []
        for number in range(count):
            name, mac = f"machine-{number}", (0x020000000000 + number).to_bytes(6).hex(":")
            rack.cluster.create(NODE, make_node(name, ready=on))
            admit(rack.cluster, name)
            nic = {"mac": mac, "broadcast": "127.0.0.1", "port": wire.getsockname()[1]}
            entries.append({"hostname": name, "power": {"wakeOnLan": [nic], "command": {"powerOff": ["true"]}}})
        rack.config.write_text(json.dumps({"nodeGroup": {"id": "g"}, "nodes": entries}))
        rack.start()
        settle(plane)
        yield plane, rack, wire


def settle(plane):
    def quiet():
        before = api_calls(plane)
        time.sleep(1)
        return api_calls(plane) == before

    eventually(quiet, timeout=180)
