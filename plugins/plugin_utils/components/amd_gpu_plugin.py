"""AMD's device plugin. It cannot share a GPU."""

from __future__ import annotations

from dataclasses import dataclass

from ...module_utils.cluster.client import Object
from .. import forms
from ..component import Component
from ..manifests import daemon_set, host_path, mount
from ..options import option
from ..site import Plan, Site
from .common import device_plugin as shared

_NAME = "metalwake-amd-gpu-plugin"


@dataclass(frozen=True, kw_only=True)
class AmdPluginSettings(shared.GpuPluginSettings):
    """Make AMD GPUs schedulable.

    Runs AMD's device plugin on the nodes that have a usable AMD GPU. A pod asks for C(amd.com/gpu).
    """

    role = "amd_gpu_plugin"

    resources: Object = option(
        "The container's requests and limits.",
        default={"requests": {"cpu": "20m", "memory": "32Mi"}},
        form=forms.resources,
    )


def plan(site: Site, settings: AmdPluginSettings) -> Plan:
    machines = shared.gpu_machines(site, "amd", settings)
    if not machines:
        return shared.nowhere_to_run(site, "amd", settings)
    if existing := site.existing_install("rocm/gpu-operator") or shared.existing_plugin(site, "rocm/k8s-device-plugin"):
        return Plan.already_installed(existing, "AMD GPU plugin")
    # The image has no entrypoint, so `args` would replace its program.
    container = {
        "image": site.image("amd-device-plugin", settings.image),
        "resources": settings.resources,
        "securityContext": {"privileged": True, "capabilities": {"drop": ["ALL"]}},
        "volumeMounts": [mount("sys", "/sys")],
    }
    pod = shared.gpu_plugin_pod("amd", settings, container, [host_path("sys", "/sys")])
    # A partitioned card counts once for each partition, so the number is not known beforehand.
    return Plan(
        [daemon_set(site, _NAME, pod)],
        resources={machine.name: {"amd.com/gpu": None} for machine in machines},
        not_waited_for=shared.without_their_gpus(machines, "amd"),
    )


COMPONENT = Component(AmdPluginSettings, plan)
