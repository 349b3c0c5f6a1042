"""Intel's GPU plugin: as a DaemonSet, or as a GpuDevicePlugin where Intel's operator runs."""

from __future__ import annotations

from collections import Counter

from ...module_utils.cluster.client import Object
from ..manifests import TOLERATE_ALL, daemon_set, environment, hardened, host_path, manifest, mount
from ..site import Plan, Settings, Site, is_ours
from . import device_plugin as shared
from .discovery import schedulable_gpus

_NAME = "metalwake-intel-gpu-plugin"
_OPERATOR_API, _OPERATOR_KIND = "deviceplugin.intel.com/v1", "GpuDevicePlugin"
_ARCHITECTURE = {"kubernetes.io/arch": "amd64"}


def plan(site: Site, settings: Settings) -> Plan:
    labels = shared.selecting_labels("intel", settings)
    machines = [m for m in shared.selected(site.machines, labels) if _ARCHITECTURE.items() <= m.labels.items()]
    if not machines:
        return Plan(notes=["The Intel GPU plugin is left out: no node has a usable Intel GPU."])
    operated = site.serves(_OPERATOR_API, _OPERATOR_KIND) and bool(site.rival("intel-deviceplugin-operator"))
    if rival := _foreign_resource(site) if operated else site.rival("intel-gpu-plugin"):
        return shared.left_out("Intel GPU plugin", rival)
    result = Plan()
    for share, group in shared.by_share(machines, "intel").items():
        # The operator refuses a policy without sharing, where it means nothing.
        policy = settings["allocation_policy"] if share > 1 else "none"
        build = _operator_resource if operated else _daemon_set
        result.objects.append(build(site, settings, share, policy))
        for machine in group:
            drivers = Counter(gpu["driver"] for gpu in schedulable_gpus(machine.hardware, "intel"))
            # The operator's selector cannot ask for a missing label, so there every node is told its factor.
            result.node_labels[machine.name] = shared.share_labels("intel", share, always=operated)
            result.resources[machine.name] = {f"gpu.intel.com/{name}": n * share for name, n in drivers.items()}
    return result


def _foreign_resource(site: Site) -> str | None:
    resources = site.cluster.list(site.cluster.kinds(_OPERATOR_API)[_OPERATOR_KIND])
    return next((f"{_OPERATOR_KIND} {obj['metadata']['name']}" for obj in resources if not is_ours(obj)), None)


def _operator_resource(site: Site, settings: Settings, share: int, policy: str) -> Object:
    spec = {
        "image": site.image("intel-gpu-plugin", settings["image"]),
        "sharedDevNum": share,
        "preferredAllocationPolicy": policy,
        "enableMonitoring": settings["monitoring"],
        "nodeSelector": shared.share_labels("intel", share, always=True),
        "tolerations": TOLERATE_ALL,
    }
    return manifest(_OPERATOR_API, _OPERATOR_KIND, shared.shared_name(_NAME, share), spec=spec)


def _daemon_set(site: Site, settings: Settings, share: int, policy: str) -> Object:
    monitoring = ["-enable-monitoring"] if settings["monitoring"] else []
    container = {
        "image": site.image("intel-gpu-plugin", settings["image"]),
        "args": [f"-shared-dev-num={share}", f"-allocation-policy={policy}", *monitoring],
        "env": environment({}, NODE_NAME="spec.nodeName", HOST_IP="status.hostIP"),
        "resources": settings["resources"],
        "securityContext": {**hardened(user=None), "seLinuxOptions": {"type": "container_device_plugin_t"}},
        "volumeMounts": [
            mount("dri", "/dev/dri", read_only=True),
            mount("drm", "/sys/class/drm", read_only=True),
            mount("cdi", "/var/run/cdi"),
        ],
    }
    volumes = [
        host_path("dri", "/dev/dri"),
        host_path("drm", "/sys/class/drm"),
        host_path("cdi", "/var/run/cdi", "DirectoryOrCreate"),
    ]
    affinity = shared.affinity(shared.selecting_labels("intel", settings), shared.share_term("intel", share))
    pod = shared.plugin_pod(container, volumes, affinity=affinity, nodeSelector=_ARCHITECTURE)
    return daemon_set(site, shared.shared_name(_NAME, share), pod, app=_NAME)
