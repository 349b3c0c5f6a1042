"""The roles' work in the cluster for 5,000 machines beside 500, on a real API server and without Ansible's tasks."""

from __future__ import annotations

import base64
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from ansible_collections.metalwake.k8s.plugins.module_utils.autoscaler_config import MAX_MACHINES, load
from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.client import DEPLOYMENT, NODE, Cluster, Object
from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.records import read_records
from ansible_collections.metalwake.k8s.plugins.module_utils.names import AUTOSCALER_APP, DEFAULT_NAMESPACE
from ansible_collections.metalwake.k8s.plugins.plugin_utils.components.registry import COMPONENTS
from ansible_collections.metalwake.k8s.plugins.plugin_utils.install import apply_plan
from ansible_collections.metalwake.k8s.plugins.plugin_utils.matching import Host, NodeMatcher
from ansible_collections.metalwake.k8s.plugins.plugin_utils.read_settings import read_settings
from ansible_collections.metalwake.k8s.plugins.plugin_utils.shared_settings import SharedSettings
from ansible_collections.metalwake.k8s.plugins.plugin_utils.site import Site, no_variables
from benchmarks.figure import Figure
from lab.bare_cluster import bare_cluster
from lab.samples import make_gpu, make_hardware, make_mac, make_node
from lab.stand_ins.volumes import files_in

FEW = MAX_MACHINES // 10
_KEY_BYTES = {"ssh-ed25519": 51, "ecdsa-sha2-nistp256": 104, "ssh-rsa": 407}


def _host(number: int) -> Host:
    """With the three host keys that sshd makes. The first stays on."""
    name, mac = f"node-{number:04}.rack.example.com", make_mac(number)
    address = {"address": f"127.1.{number // 250}.{number % 250 + 1}", "prefix": 16, "broadcast": "127.1.255.255"}
    wake = {"supported": True, "enabled": True}
    nic = {"name": "eth0", "mac": mac, "link_up": True, "addresses": [address], "wake_on_lan": wake}
    keys = [f"{kind} {base64.b64encode(number.to_bytes(size)).decode()}" for kind, size in _KEY_BYTES.items()]
    record = {"user": "root", "host_keys": keys, "armed": [mac]} if number else {}
    variables: Object = {"ansible_host": address["address"], "__power_guard": {"record": record}}
    hardware = make_hardware(name, gpus=[make_gpu()], nics=[nic])
    return Host(name, bool(number), hardware, variables.get)  # type: ignore[arg-type]


def _run_roles(cluster: Cluster, hosts: list[Host]) -> int:
    """Returns the number of changes."""
    changes = 0
    for role in ("metalwake", "discovery", "power", "autoscaler"):
        nodes, component = cluster.list(NODE), COMPONENTS[role]
        machines = NodeMatcher(nodes, read_records(cluster, DEFAULT_NAMESPACE), lambda: hosts).machines(hosts)
        site = Site(cluster, read_settings(SharedSettings, no_variables), 34, machines, nodes)
        plan = component.plan(site, read_settings(component.settings, no_variables))
        component.before_apply(site, plan)
        changes += len(apply_plan(site, role, plan).changes)
    return changes


def _machines_in_mounted_config(cluster: Cluster) -> int:
    pod = cluster.request("GET", DEPLOYMENT.path(AUTOSCALER_APP, DEFAULT_NAMESPACE))["spec"]["template"]["spec"]
    volume = next(one for one in pod["volumes"] if one["name"] == "config")
    with tempfile.TemporaryDirectory() as folder:
        for name, text in files_in(volume, cluster, DEFAULT_NAMESPACE).items():
            Path(folder, name).write_text(text)
        return len(load(Path(folder, "config.json")).machines)


def _cpu_seconds(count: int) -> tuple[float, float]:
    hosts = [_host(number) for number in range(count + 1)]
    with bare_cluster() as (_plane, cluster):
        for host in hosts:
            cluster.create(NODE, make_node(host.name, allocatable={"nvidia.com/gpu": "1"}))
        started = time.process_time()
        _run_roles(cluster, hosts)
        installed = time.process_time()
        assert _run_roles(cluster, hosts) == 0
        repeated = time.process_time()
        assert _machines_in_mounted_config(cluster) == count
    return installed - started, repeated - installed


def measure() -> Iterator[Figure]:
    for what, few, many in zip(("first run", "no change"), _cpu_seconds(FEW), _cpu_seconds(MAX_MACHINES), strict=True):
        yield Figure(f"{MAX_MACHINES} machines / {FEW}: CPU, {what}", many, "s", few, max_ratio=15)
