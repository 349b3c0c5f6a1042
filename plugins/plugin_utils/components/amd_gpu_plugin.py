"""AMD's device plugin. It cannot share a GPU."""

from __future__ import annotations

from ..manifests import daemon_set, host_path, mount
from ..site import Plan, Settings, Site
from .common import device_plugin as shared

_NAME = "metalwake-amd-gpu-plugin"


def plan(site: Site, settings: Settings) -> Plan:
    machines = shared.gpu_machines(site, "amd", settings)
    if not machines:
        return shared.nowhere_to_run(site, "amd", settings)
    if existing := site.existing_install("rocm/gpu-operator") or shared.existing_plugin(site, "rocm/k8s-device-plugin"):
        return Plan.already_installed(existing, "AMD GPU plugin")
    # The image has no entrypoint, so `args` would replace its program.
    container = {
        "image": site.image("amd-device-plugin", settings["image"]),
        "resources": settings["resources"],
        "securityContext": {"privileged": True, "capabilities": {"drop": ["ALL"]}},
        "volumeMounts": [mount("sys", "/sys")],
    }
    pod = shared.gpu_plugin_pod("amd", settings, container, [host_path("sys", "/sys")])
    # A partitioned card counts once for each partition, so the number is not known beforehand.
    return Plan([daemon_set(site, _NAME, pod)], resources={m.name: {"amd.com/gpu": None} for m in machines})
