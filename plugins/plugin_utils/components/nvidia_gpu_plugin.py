"""NVIDIA's device plugin, with time-slicing where a host shares its GPUs."""

from __future__ import annotations

import json
from dataclasses import dataclass
from typing import Literal

from ...module_utils.cluster.client import Object
from ..component import Component
from ..manifests import config_map, config_volume, daemon_set, environment, hardened, mount
from ..options import option
from ..site import Plan, Site, SiteMachine
from .common import device_plugin as shared
from .common.facts import schedulable_gpus
from .common.gpu_driver import lacks_nvidia_handler, without_nvidia_driver

_NAME = "metalwake-nvidia-gpu-plugin"
_RESOURCE = "nvidia.com/gpu"


@dataclass(frozen=True, kw_only=True)
class NvidiaPluginSettings(shared.SharingPluginSettings):
    """Make NVIDIA GPUs schedulable.

    Runs NVIDIA's device plugin on the nodes that have its driver and its Container Toolkit. It installs neither. A pod
    asks for C(nvidia.com/gpu). Sharing is by time-slicing, which isolates no memory.
    """

    role = "nvidia_gpu_plugin"

    resources: Object = option(
        "The container's requests and limits.", default={"requests": {"cpu": "20m", "memory": "64Mi"}}
    )
    mig_strategy: Literal["none", "single", "mixed"] = option(
        "How MIG slices are offered. The plugin creates none.", default="none"
    )


def plan(site: Site, settings: NvidiaPluginSettings) -> Plan:
    machines = shared.gpu_machines(site, "nvidia", settings)
    if not machines:
        return shared.nowhere_to_run(site, "nvidia", settings)
    managers = ("nvidia/gpu-operator", "k8s-dra-driver-gpu", "dra-driver-nvidia-gpu")
    if existing := site.existing_install(*managers) or shared.existing_plugin(site, "nvidia/k8s-device-plugin"):
        return Plan.already_installed(existing, "NVIDIA GPU plugin")
    shares = {machine.name: shared.share_of(machine, "nvidia", settings) for machine in machines}
    result = Plan(
        objects=[obj for share in sorted(set(shares.values())) for obj in _objects(site, settings, share)],
        node_labels={name: shared.share_labels("nvidia", share) for name, share in shares.items()},
        resources={m.name: _expected(m, shares[m.name], settings.mig_strategy) for m in machines},
        not_waited_for=without_nvidia_driver(site, machines),
    )
    result.warnings = [
        f"{machine.host or machine.name}: no container runtime named nvidia was found, so pods may not get its GPUs. "
        "Run `nvidia-ctk runtime configure` and restart containerd or CRI-O (k3s and RKE2 need only the restart)."
        for machine in machines
        if lacks_nvidia_handler(site, machine)
    ]
    if site.nvidia_runtime_class:
        result.notes.append(
            f"A pod that asks for {_RESOURCE} also needs runtimeClassName: {site.nvidia_runtime_class}."
        )
    return result


def _expected(machine: SiteMachine, share: int, mig_strategy: str) -> dict[str, int | None]:
    gpus = schedulable_gpus(machine.hardware, "nvidia")
    # How a card is sliced, and so the number and names of its resources, is not among the facts.
    return {_RESOURCE: len(gpus) * share} if mig_strategy == "none" else {"nvidia.com/": None}


def _objects(site: Site, settings: NvidiaPluginSettings, share: int) -> list[Object]:
    name, uses_mig = shared.shared_name(_NAME, share), settings.mig_strategy != "none"
    config: Object = {"version": "v1", "flags": {"migStrategy": settings.mig_strategy, "failOnInitError": True}}
    if share > 1:
        slices = {"failRequestsGreaterThanOne": True, "resources": [{"name": _RESOURCE, "replicas": share}]}
        config["sharing"] = {"timeSlicing": slices}
    variables = {"CONFIG_FILE": "/config/config.yaml", **({"NVIDIA_MIG_MONITOR_DEVICES": "all"} if uses_mig else {})}
    security = hardened(user=None, capabilities=["SYS_ADMIN"] if uses_mig else [])
    container = {
        "image": site.image("nvidia-device-plugin", settings.image),
        "env": environment({"NVIDIA_VISIBLE_DEVICES": "all", **variables}),
        "resources": settings.resources,
        # Upstream runs it on a writable root, and the API refuses SYS_ADMIN without escalation.
        "securityContext": {**security, "readOnlyRootFilesystem": False, "allowPrivilegeEscalation": uses_mig},
        "volumeMounts": [mount("config", "/config", read_only=True)],
    }
    volumes = [config_volume("config", name)]
    pod = shared.gpu_plugin_pod("nvidia", settings, container, volumes, shared.share_term("nvidia", share))
    if site.nvidia_runtime_class:
        pod["runtimeClassName"] = site.nvidia_runtime_class
    return [
        config_map(name, {"config.yaml": json.dumps(config, indent=2) + "\n"}),
        daemon_set(site, name, pod, app=_NAME, restart_on=config),
    ]


COMPONENT = Component(NvidiaPluginSettings, plan)
