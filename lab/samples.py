"""Made-up Nodes and hardware facts, for a control plane that has no machines behind it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.client import Object

_DRIVERS = {"nvidia": "nvidia", "intel": "i915", "amd": "amdgpu"}


def make_node(
    name: str,
    *,
    ready: bool = True,
    labels: Mapping[str, str] | None = None,
    annotations: Mapping[str, str] | None = None,
    taints: Iterable[Object] = (),
    allocatable: Mapping[str, str] | None = None,
) -> Object:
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


def make_gpu(vendor: str = "nvidia", **overrides: object) -> Object:
    driver = _DRIVERS[vendor]
    gpu = {"vendor": vendor, "pci_address": "0000:01:00.0", "device_id": "0x2330", "driver": driver, "usable": True}
    return {**gpu, **overrides}


def make_hardware(name: str, **overrides: object) -> Object:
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


def make_runtime(nvidia_handler: str | None, **overrides: object) -> Object:
    """The facts about a containerd that has answered."""
    runtime = {
        "name": "containerd",
        "distribution": None,
        "config": "/etc/containerd/config.toml",
        "answered": True,
        "handlers": sorted({"runc", nvidia_handler or "runc"}),
        "default_handler": "runc",
        "nvidia_handler": nvidia_handler,
        "nvidia_awaits_restart": False,
        **overrides,
    }
    return {"container_runtime": runtime, "nvidia_runtime": {"installed": True, "handler": bool(nvidia_handler)}}


def make_mac(number: int) -> str:
    return (0x020000000000 + number).to_bytes(6).hex(":")


def make_full_node(name: str, *, ready: bool) -> Object:
    """As large as a GPU node's that has been in use for a while: 40 labels, and the 50 images that a kubelet lists."""
    features = {f"feature.node.kubernetes.io/cpu-cpuid.FEATURE{number}": "true" for number in range(37)}
    node = make_node(name, ready=ready, labels=features)
    repositories = (f"registry.invalid/team/image-{number}" for number in range(50))
    node["status"]["images"] = [
        {"names": [f"{repository}@sha256:{'0' * 64}", f"{repository}:v1.2.3"], "sizeBytes": 1 << 30}
        for repository in repositories
    ]
    times = dict.fromkeys(("lastHeartbeatTime", "lastTransitionTime"), "2020-01-01T00:00:00Z")
    node["status"]["conditions"] += [
        {"type": f"Problem{number}", "status": "False", "reason": "NoProblem", "message": "It is fine.", **times}
        for number in range(12)
    ]
    return node
