"""Builders that tests of several parts share."""

import time
from pathlib import Path

import yaml

from ansible_collections.metalwake.k8s.plugins.plugin_utils.site import Machine, Site

ROOT = Path(__file__).parent.parent


def eventually(probe, timeout=60, interval=0.1):
    """The first true value of `probe()`."""
    deadline = time.monotonic() + timeout
    while not (value := probe()):
        assert time.monotonic() < deadline, f"{probe} still gives {value!r} after {timeout} s"
        time.sleep(interval)
    return value


def role_settings(role, **overrides):
    """The role's defaults as its component gets them."""
    defaults = yaml.safe_load((ROOT / "roles" / role / "defaults/main.yml").read_text())
    settings = {name.removeprefix(f"{role}_"): value for name, value in defaults.items()}
    assert overrides.keys() <= settings.keys()
    return {**settings, **overrides}


def make_node(name, *, ready=True, labels=None, annotations=None, taints=(), allocatable=None):
    resources = {"cpu": "4", "memory": "8Gi", "pods": "110", **(allocatable or {})}
    usual = {"kubernetes.io/hostname": name, "kubernetes.io/os": "linux", "kubernetes.io/arch": "amd64"}
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": {**usual, **(labels or {})}, "annotations": dict(annotations or {})},
        "spec": {"taints": list(taints)},
        "status": {
            "capacity": resources,
            "allocatable": dict(resources),
            "conditions": [{"type": "Ready", "status": "True" if ready else "Unknown"}],
            "nodeInfo": {"machineID": f"id-of-{name}", "systemUUID": f"uuid-of-{name}"},
        },
    }


def make_gpu(vendor="nvidia", **overrides):
    driver = {"nvidia": "nvidia", "intel": "i915", "amd": "amdgpu"}[vendor]
    gpu = {"vendor": vendor, "pci_address": "0000:01:00.0", "device_id": "0x2330", "driver": driver, "usable": True}
    return {**gpu, **overrides}


def make_hardware(name, **overrides):
    return {
        "hostname": name,
        "machine_id": f"id-of-{name}",
        "system_uuid": f"uuid-of-{name}",
        "architecture": "x86_64",
        "cpu": {"count": 4, "model": "Test CPU"},
        "memory": {"total_bytes": 8 << 30},
        "gpus": [],
        "nvidia_runtime": {"installed": True, "handler": True},
        "tun": {"usable": True, "loaded": True, "reason": None},
        "nics": [],
        **overrides,
    }


def make_machine(name, *, gpus=(), may_sleep=False, variables=None, records=None, hardware=None, **node):
    return Machine(
        make_node(name, **node),
        make_hardware(name, **{"gpus": list(gpus), **(hardware or {})}),
        host=name,
        may_sleep=may_sleep,
        reached=node.get("ready", True),
        records=records or {},
        variable=(variables or {}).get,
    )


class EmptyCluster:
    """Stands in for a cluster that holds only `objects`, for plans that are not applied."""

    url = "https://cluster.invalid"

    def __init__(self, *objects):
        self.objects = objects

    def list(self, kind, namespace=None, **selectors):
        return [obj for obj in self.objects if obj["kind"] == kind.name]

    def get(self, kind, name, namespace=None):
        return next((obj for obj in self.list(kind) if obj["metadata"]["name"] == name), None)

    def kinds(self, api_version):
        return {}


def make_site(machines=(), cluster=None, minor=34, **shared):
    nodes = [machine.node for machine in machines]
    return Site(cluster or EmptyCluster(), role_settings("metalwake", **shared), minor, list(machines), nodes)
