"""AMD's device plugin. It cannot share a GPU."""

from __future__ import annotations

from ..manifests import daemon_set, host_path, mount
from ..site import Plan, Settings, Site
from . import device_plugin as shared

_NAME = "metalwake-amd-gpu-plugin"
_ARCHITECTURE = {"kubernetes.io/arch": "amd64"}


def plan(site: Site, settings: Settings) -> Plan:
    labels = shared.selecting_labels("amd", settings)
    machines = [m for m in shared.selected(site.machines, labels) if _ARCHITECTURE.items() <= m.labels.items()]
    if not machines:
        return Plan(notes=["The AMD GPU plugin is left out: no node has a usable AMD GPU."])
    if rival := site.rival("rocm/gpu-operator") or shared.rival_plugin(site, "rocm/k8s-device-plugin"):
        return shared.left_out("AMD GPU plugin", rival)
    # The image has no entrypoint, so `args` would replace its program.
    container = {
        "image": site.image("amd-device-plugin", settings["image"]),
        "resources": settings["resources"],
        "securityContext": {"privileged": True, "capabilities": {"drop": ["ALL"]}},
        "volumeMounts": [mount("sys", "/sys")],
    }
    volumes = [host_path("sys", "/sys")]
    pod = shared.plugin_pod(container, volumes, affinity=shared.affinity(labels), nodeSelector=_ARCHITECTURE)
    # A partitioned card counts once for each partition, so the number is not known beforehand.
    return Plan([daemon_set(site, _NAME, pod)], resources={m.name: {"amd.com/gpu": None} for m in machines})
