"""The upstream images that the roles run, pinned, and matched to the cluster's version where upstream asks for it."""

from __future__ import annotations

from collections.abc import Mapping

_AUTOSCALER = {30: "v1.30.5", 31: "v1.31.3", 32: "v1.32.2", 33: "v1.33.1", 34: "v1.34.5", 35: "v1.35.2", 36: "v1.36.1"}
_DESCHEDULER = {30: "v0.30.2", 31: "v0.31.0", 32: "v0.32.2", 33: "v0.33.0", 34: "v0.34.0", 35: "v0.35.1", 36: "v0.36.0"}
_INTEL = {30: "0.30.0", 31: "0.31.1", 32: "0.32.1", 33: "0.34.1", 34: "0.34.1", 35: "0.35.0", 36: "0.36.0"}

OLDEST_MINOR = min(_AUTOSCALER)
NEWEST_MINOR = max(_AUTOSCALER)
# Older releases exit when fewer than two nodes are Ready.
DESCHEDULER_SURVIVES_ONE_NODE = 34


def default_images(kubernetes_minor: int) -> Mapping[str, str]:
    """Images by program for Kubernetes 1.<minor>. A version outside our tables gets the nearest that we know."""
    minor = min(max(kubernetes_minor, OLDEST_MINOR), NEWEST_MINOR)
    return {
        "python": "docker.io/library/python:3.11-slim-bookworm",
        "generic-device-plugin": "ghcr.io/squat/generic-device-plugin:0.2.0",
        "intel-gpu-plugin": f"docker.io/intel/intel-gpu-plugin:{_INTEL[minor]}",
        "nvidia-device-plugin": "nvcr.io/nvidia/k8s-device-plugin:v0.20.0",
        "amd-device-plugin": "docker.io/rocm/k8s-device-plugin:1.31.0.10",
        "descheduler": f"registry.k8s.io/descheduler/descheduler:{_DESCHEDULER[minor]}",
        "node-problem-detector": "registry.k8s.io/node-problem-detector/node-problem-detector:v1.36.0",
        "cluster-autoscaler": f"registry.k8s.io/autoscaling/cluster-autoscaler:{_AUTOSCALER[minor]}",
    }


def all_images(kubernetes_minor: int) -> list[str]:
    sturdy = default_images(max(kubernetes_minor, DESCHEDULER_SURVIVES_ONE_NODE))["descheduler"]
    return sorted({*default_images(kubernetes_minor).values(), sturdy})


def mirrored(image: str, mirror: str) -> str:
    """The same repository and tag under another registry, as pull-through caches and `skopeo sync` lay them out."""
    return f"{mirror.rstrip('/')}/{image.partition('/')[2]}" if mirror else image
