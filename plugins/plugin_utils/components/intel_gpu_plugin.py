"""Intel's GPU plugin: as a DaemonSet, or as a GpuDevicePlugin where Intel's operator runs."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import dataclass
from typing import Literal

from ...module_utils.cluster.client import Object
from ...module_utils.errors import MetalwakeError
from .. import forms
from ..component import Component
from ..manifests import TOLERATE_ALL, daemon_set, environment, hardened, host_path, manifest, mount
from ..options import option
from ..site import Plan, Site, SiteMachine, is_ours
from .common import device_plugin as shared
from .common.facts import schedulable_gpus

_NAME = "metalwake-intel-gpu-plugin"
_OPERATOR_API, _OPERATOR_KIND = "deviceplugin.intel.com/v1", "GpuDevicePlugin"
_OPERATOR_IMAGE = "intel-deviceplugin-operator"
_RELEASE_TAG = re.compile(r":(\d+)\.(\d+)\.\d+(?=@|$)")


@dataclass(frozen=True, kw_only=True)
class IntelPluginSettings(shared.SharingPluginSettings):
    """Make Intel GPUs schedulable.

    Runs Intel's GPU plugin on the nodes that have a usable Intel GPU. A pod asks for C(gpu.intel.com/i915) or
    C(gpu.intel.com/xe), after the GPU's driver.

    Where Intel's operator runs, it creates a C(GpuDevicePlugin) instead of the DaemonSet.
    """

    role = "intel_gpu_plugin"

    resources: Object = option(
        "The container's requests and limits.",
        default={"requests": {"cpu": "40m", "memory": "45Mi"}, "limits": {"memory": "90Mi"}},
        form=forms.resources,
    )
    monitoring: bool = option(
        "Also offer the monitoring resource, which gives an exporter all of a node's GPUs.", default=True
    )
    allocation_policy: Literal["none", "balanced", "packed"] = option(
        "How pods are spread over a node's shared GPUs.", default="none"
    )


def plan(site: Site, settings: IntelPluginSettings) -> Plan:
    machines = shared.gpu_machines(site, "intel", settings)
    if not machines:
        return shared.nowhere_to_run(site, "intel", settings)
    operated = site.serves(_OPERATOR_API, _OPERATOR_KIND) and bool(site.existing_install(_OPERATOR_IMAGE))
    if existing := _foreign_resource(site) if operated else site.existing_install("intel-gpu-plugin"):
        return Plan.already_installed(existing, "Intel GPU plugin")
    shares = {machine.name: shared.share_of(machine, "intel", settings) for machine in machines}
    image = _image_for_operator(site, settings) if operated else site.image("intel-gpu-plugin", settings.image)
    result = Plan(
        objects=[
            _operator_resource(settings, image, share) if operated else _daemon_set(site, settings, image, share)
            for share in sorted(set(shares.values()))
        ],
        # The operator's selector cannot ask for a missing label, so with the operator every node gets a label for its
        # factor.
        node_labels={name: shared.share_labels("intel", share, always=operated) for name, share in shares.items()},
        resources={machine.name: _expected(machine, shares[machine.name]) for machine in machines},
        not_waited_for=shared.without_their_gpus(machines, "intel"),
    )
    if site.shared.registry_mirror and not image:
        result.warnings.append(
            "Intel's operator picks the plugin's image, and not from metalwake_registry_mirror, because its own image "
            "names no release. Set intel_gpu_plugin_image to the plugin of the operator's release."
        )
    return result


def _image_for_operator(site: Site, settings: IntelPluginSettings) -> str:
    """The operator refuses a plugin that is older than itself. Given no image, it picks its own release's."""
    operator = next(filter(None, (workload.image(_OPERATOR_IMAGE) for workload in site.foreign_workloads)))
    release, chosen = _RELEASE_TAG.search(operator), _RELEASE_TAG.search(settings.image)
    if release and chosen and [*map(int, chosen.groups())] < [*map(int, release.groups())]:
        raise MetalwakeError(
            f"intel_gpu_plugin_image is {settings.image}, and Intel's operator ({operator}) refuses a plugin that is "
            "older than itself. Name a newer image, or unset the variable."
        )
    if settings.image or not (release and site.shared.registry_mirror):
        return settings.image
    return site.image("intel-gpu-plugin").rpartition(":")[0] + release[0]


def _expected(machine: SiteMachine, share: int) -> dict[str, int]:
    drivers = Counter(gpu["driver"] for gpu in schedulable_gpus(machine.hardware, "intel"))
    return {f"gpu.intel.com/{driver}": count * share for driver, count in drivers.items()}


def _policy(settings: IntelPluginSettings, share: int) -> str:
    # The operator refuses a policy without sharing, where it means nothing.
    return settings.allocation_policy if share > 1 else "none"


def _foreign_resource(site: Site) -> str | None:
    resources = site.cluster.list(site.cluster.kinds(_OPERATOR_API)[_OPERATOR_KIND])
    return next((f"{_OPERATOR_KIND} {obj['metadata']['name']}" for obj in resources if not is_ours(obj)), None)


def _operator_resource(settings: IntelPluginSettings, image: str, share: int) -> Object:
    spec = {
        **({"image": image} if image else {}),
        "sharedDevNum": share,
        "preferredAllocationPolicy": _policy(settings, share),
        "enableMonitoring": settings.monitoring,
        "nodeSelector": shared.share_labels("intel", share, always=True),
        "tolerations": TOLERATE_ALL,
    }
    return manifest(_OPERATOR_API, _OPERATOR_KIND, shared.shared_name(_NAME, share), spec=spec)


def _daemon_set(site: Site, settings: IntelPluginSettings, image: str, share: int) -> Object:
    monitoring = ["-enable-monitoring"] if settings.monitoring else []
    container = {
        "image": image,
        "args": [f"-shared-dev-num={share}", f"-allocation-policy={_policy(settings, share)}", *monitoring],
        "env": environment({}, NODE_NAME="spec.nodeName", HOST_IP="status.hostIP"),
        "resources": settings.resources,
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
    pod = shared.gpu_plugin_pod("intel", settings, container, volumes, shared.share_term("intel", share))
    return daemon_set(site, shared.shared_name(_NAME, share), pod, app=_NAME)


COMPONENT = Component(IntelPluginSettings, plan)
