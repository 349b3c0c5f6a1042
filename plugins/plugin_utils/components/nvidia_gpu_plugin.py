"""NVIDIA's device plugin, with time-slicing where a host shares its GPUs."""

from __future__ import annotations

import json
from dataclasses import dataclass
from typing import Literal

from ...module_utils.cluster.client import Object
from ...module_utils.gpu_health.taint import should_be_tainted
from ...module_utils.names import GPU_RESOURCE_DOMAINS
from .. import forms
from ..component import Component
from ..manifests import config_map, config_volume, daemon_set, environment, hardened, mount
from ..options import option
from ..site import Plan, Site, SiteMachine
from .common import device_plugin as shared
from .common.facts import schedulable_gpus
from .common.gpu_driver import without_nvidia_driver
from .common.nvidia_runtime import NvidiaRuntimes
from .common.xid_classes import plugin_environment, read_xid_classes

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
        "The container's requests and limits.",
        default={"requests": {"cpu": "20m", "memory": "64Mi"}},
        form=forms.resources,
    )
    mig_strategy: Literal["none", "single", "mixed"] = option(
        "How MIG slices are offered. The plugin creates none.", default="none"
    )
    xid_classes: Object = option(
        "XIDs to treat differently, in the same form as for the role C(gpu_health). The plugin withdraws a GPU after "
        "an XID of any class but C(application) and C(informational).",
        default={},
        shared_name="gpu_health_xid_classes",
    )


def plan(site: Site, settings: NvidiaPluginSettings) -> Plan:
    machines = shared.gpu_machines(site, "nvidia", settings)
    if not machines:
        return shared.nowhere_to_run(site, "nvidia", settings)
    managers = ("nvidia/gpu-operator", "k8s-dra-driver-gpu", "dra-driver-nvidia-gpu")
    if existing := site.existing_install(*managers) or shared.existing_plugin(site, "nvidia/k8s-device-plugin"):
        result = Plan.already_installed(existing, "NVIDIA GPU plugin")
        told = " ".join(map("=".join, plugin_environment(read_xid_classes(settings.xid_classes)).items()))
        result.notes.append(f"For that plugin to keep a GPU after a harmless XID, give it this environment: {told}")
        return result
    shares = {machine.name: shared.share_of(machine, "nvidia", settings) for machine in machines}
    runtimes = NvidiaRuntimes(site)
    result = Plan(
        node_labels={name: shared.share_labels("nvidia", share) for name, share in shares.items()},
        resources={m.name: _expected(m, shares[m.name], settings.mig_strategy) for m in machines},
        not_waited_for=without_nvidia_driver(runtimes, machines),
        warnings=[f"{m.host or m.name}: {obstacle}" for m in machines if (obstacle := runtimes.obstacle(m))],
        notes=_advice_for_pods(runtimes, machines),
    )
    for machine in filter(_has_withdrawn_gpus, machines):
        result.not_waited_for.add(machine.name)
        result.warnings.append(
            f"{machine.host or machine.name}: NVIDIA's plugin has withdrawn a GPU, and its log says why. Once the GPU "
            "works again, delete the plugin's pod on that node."
        )
    for share in sorted(set(shares.values())):
        name, config = shared.shared_name(_NAME, share), _config(settings, share)
        result.objects.append(config_map(name, {"config.yaml": json.dumps(config, indent=2) + "\n"}))
        for handler in runtimes.split.values(machine for machine in machines if shares[machine.name] == share):
            pod = runtimes.with_driver(_pod(site, settings, share), handler)
            suffix = runtimes.split.suffix(handler)
            result.objects.append(daemon_set(site, name + suffix, pod, app=_NAME, restart_on=config))
    return result


def _has_withdrawn_gpus(machine: SiteMachine) -> bool:
    offered, known = shared.offered_and_known(machine, GPU_RESOURCE_DOMAINS["nvidia"])
    # A plugin that is only starting offers none either.
    return machine.awake and offered < known and (offered > 0 or should_be_tainted(machine.node))


def _advice_for_pods(runtimes: NvidiaRuntimes, machines: list[SiteMachine]) -> list[str]:
    handlers, notes = runtimes.split.values(machines), []
    for handler in handlers:
        if (name := runtimes.class_for(handler)) and not runtimes.is_default(handler):
            nodes = ", ".join(machine.name for machine in machines if runtimes.split.value_of(machine) == handler)
            where = f" on {nodes}" if len(handlers) > 1 else ""
            notes.append(f"A pod that asks for {_RESOURCE}{where} also needs runtimeClassName: {name}.")
    return notes


def _expected(machine: SiteMachine, share: int, mig_strategy: str) -> dict[str, int | None]:
    gpus = schedulable_gpus(machine.hardware, "nvidia")
    # How a card is sliced, and so the number and names of its resources, is not among the facts.
    return {_RESOURCE: len(gpus) * share} if mig_strategy == "none" else {"nvidia.com/": None}


def _config(settings: NvidiaPluginSettings, share: int) -> Object:
    config: Object = {"version": "v1", "flags": {"migStrategy": settings.mig_strategy, "failOnInitError": True}}
    if share > 1:
        slices = {"failRequestsGreaterThanOne": True, "resources": [{"name": _RESOURCE, "replicas": share}]}
        config["sharing"] = {"timeSlicing": slices}
    return config


def _pod(site: Site, settings: NvidiaPluginSettings, share: int) -> Object:
    uses_mig = settings.mig_strategy != "none"
    variables = {
        "CONFIG_FILE": "/config/config.yaml",
        **plugin_environment(read_xid_classes(settings.xid_classes)),
        **({"NVIDIA_MIG_MONITOR_DEVICES": "all"} if uses_mig else {}),
    }
    security = hardened(user=None, capabilities=["SYS_ADMIN"] if uses_mig else [])
    container = {
        "image": site.image("nvidia-device-plugin", settings.image),
        "env": environment({"NVIDIA_VISIBLE_DEVICES": "all", **variables}),
        "resources": settings.resources,
        # Upstream runs it on a writable root, and the API refuses SYS_ADMIN without escalation.
        "securityContext": {**security, "readOnlyRootFilesystem": False, "allowPrivilegeEscalation": uses_mig},
        "volumeMounts": [mount("config", "/config", read_only=True)],
    }
    volumes = [config_volume("config", shared.shared_name(_NAME, share))]
    return shared.gpu_plugin_pod("nvidia", settings, container, volumes, shared.share_term("nvidia", share))


COMPONENT = Component(NvidiaPluginSettings, plan)
