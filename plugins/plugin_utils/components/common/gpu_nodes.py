"""Where the pods that watch GPUs run. Only a node with an NVIDIA GPU needs a pod that has NVIDIA's driver."""

from __future__ import annotations

from collections.abc import Iterable

from ....module_utils.cluster.client import Object
from ....module_utils.names import GPU_VENDORS, gpu_label
from ...site import Site, SiteMachine
from .variants import narrowed

# Ends the name of the DaemonSet for the other nodes, whose GPUs are read through the kernel's DRM files.
WITHOUT_NVIDIA_SUFFIX = "-drm"

_NVIDIA = gpu_label("nvidia")


def vendors_of(machine: SiteMachine) -> list[str]:
    return [vendor for vendor in GPU_VENDORS if machine.labels.get(gpu_label(vendor)) == "true"]


def with_gpus(site: Site) -> list[SiteMachine]:
    return [machine for machine in site.machines if vendors_of(machine)]


def with_nvidia(site: Site) -> list[SiteMachine]:
    """The machines with an NVIDIA GPU. Their pods watch the machine's other GPUs too."""
    return site.labelled(_NVIDIA)


def without_nvidia(site: Site) -> list[SiteMachine]:
    return [machine for machine in with_gpus(site) if "nvidia" not in vendors_of(machine)]


def on_nodes_with_gpus(pod: Object) -> Object:
    return _on_any_of(pod, GPU_VENDORS)


def on_nodes_with_nvidia(pod: Object) -> Object:
    return {**pod, "nodeSelector": {**pod.get("nodeSelector", {}), _NVIDIA: "true"}}


def on_nodes_without_nvidia(pod: Object) -> Object:
    others = _on_any_of(pod, (vendor for vendor in GPU_VENDORS if vendor != "nvidia"))
    return narrowed(others, [{"key": _NVIDIA, "operator": "NotIn", "values": ["true"]}])


def _on_any_of(pod: Object, vendors: Iterable[str]) -> Object:
    return narrowed(pod, *([{"key": gpu_label(vendor), "operator": "In", "values": ["true"]}] for vendor in vendors))
