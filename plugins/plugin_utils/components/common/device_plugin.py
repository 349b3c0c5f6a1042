"""What the four device plugins have in common."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from ....module_utils.cluster.client import Object
from ....module_utils.cluster.wait import advertised
from ....module_utils.errors import MetalwakeError
from ....module_utils.hardware.model import VENDOR_TITLES
from ....module_utils.names import gpu_label
from ... import forms
from ...manifests import TOLERATE_ALL, host_path, mount
from ...options import ComponentSettings, option
from ...site import Plan, Site, SiteMachine

# A constant in the kubelet: no distribution moves it.
_PLUGIN_FOLDER = "/var/lib/kubelet/device-plugins"
_SHARE_VARIABLE = "gpu_shared_across_max_pods"
_AMD64_ONLY = ("intel", "amd")
_NFD_LABELS = {
    "nvidia": ("pci-0300_10de", "pci-0302_10de", "pci-10de"),
    "intel": ("pci-0300_8086", "pci-0380_8086"),
    "amd": ("pci-0300_1002", "pci-0380_1002", "pci-1200_1002"),
}


@dataclass(frozen=True, kw_only=True)
class GpuPluginSettings(ComponentSettings):
    image: str = option("An image to run instead of the pinned one.", default="", form=forms.IMAGE)
    select_by: Literal["metalwake", "nfd"] = option(
        "Which labels choose the nodes to run on, those of the role C(discovery) or those of Node Feature Discovery.",
        default="metalwake",
    )


@dataclass(frozen=True, kw_only=True)
class SharingPluginSettings(GpuPluginSettings):
    share: int | None = option(
        "How many pods may share one GPU; 1 if not set. It can differ by host, so set it in the inventory or with "
        "C(-e).",
        default=None,
        per_host=True,
        shared_name=_SHARE_VARIABLE,
        form=forms.Number(least=1),
    )


def plugin_pod(container: Object, volumes: Sequence[Object], **fields: object) -> Object:
    mounts = [mount("device-plugins", _PLUGIN_FOLDER), *container.get("volumeMounts", [])]
    return {
        "priorityClassName": "system-node-critical",
        "tolerations": TOLERATE_ALL,
        "containers": [{"name": "plugin", **container, "volumeMounts": mounts}],
        "volumes": [host_path("device-plugins", _PLUGIN_FOLDER), *volumes],
        **fields,
    }


def existing_plugin(site: Site, image_name: str) -> str | None:
    """Vendors ship their node labellers in their plugins' images, but only a plugin talks to the kubelet."""
    return site.existing_install(image_name, host_path="device-plugins")


def offered_and_known(machine: SiteMachine, resource: str) -> tuple[int, int]:
    """A device that its plugin calls unhealthy stays in the Node's capacity."""
    as_if_healthy = {"status": {"allocatable": machine.node["status"].get("capacity", {})}}
    return advertised(machine.node, resource), advertised(as_if_healthy, resource)


def gpu_machines(site: Site, vendor: str, settings: GpuPluginSettings) -> list[SiteMachine]:
    """The machines on which the vendor's plugin runs."""
    selector = _architecture(vendor)
    return [machine for machine in _selected(site, vendor, settings) if selector.items() <= machine.labels.items()]


def without_their_gpus(machines: Sequence[SiteMachine], vendor: str) -> set[str]:
    """The machines that have lost their last GPU of this vendor.

    The plugin stays for when the GPU is back, and may not start until then.
    """
    return {machine.name for machine in machines if machine.labels.get(gpu_label(vendor, "count")) == "0"}


def nowhere_to_run(site: Site, vendor: str, settings: GpuPluginSettings) -> Plan:
    title = VENDOR_TITLES[vendor]
    if others := _selected(site, vendor, settings):
        why = f"it runs only on amd64, so not on {', '.join(machine.name for machine in others)}"
    elif settings.select_by == "nfd":
        why = f"no node has Node Feature Discovery's label for an {title} GPU"
    elif owners := [m.name for m in site.machines if any(gpu["vendor"] == vendor for gpu in m.hardware["gpus"])]:
        why = f"pods cannot use the {title} GPUs of {', '.join(owners)}. The role discovery says why"
    else:
        why = f"no node has a usable {title} GPU"
    return Plan(notes=[f"The {title} GPU plugin is left out: {why}."])


def gpu_plugin_pod(
    vendor: str, settings: GpuPluginSettings, container: Object, volumes: Sequence[Object], *also: Object
) -> Object:
    """A pod for those of `gpu_machines` that `also` meet these node selector requirements."""
    terms = [
        {"matchExpressions": [{"key": label, "operator": "In", "values": ["true"]}, *also]}
        for label in _selecting_labels(vendor, settings)
    ]
    affinity = {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}}
    return plugin_pod(container, volumes, affinity=affinity, nodeSelector=_architecture(vendor))


def _architecture(vendor: str) -> dict[str, str]:
    return {"kubernetes.io/arch": "amd64"} if vendor in _AMD64_ONLY else {}


def _selecting_labels(vendor: str, settings: GpuPluginSettings) -> list[str]:
    """A node that has any of these labels gets the vendor's plugin."""
    if settings.select_by == "nfd":
        return [f"feature.node.kubernetes.io/{name}.present" for name in _NFD_LABELS[vendor]]
    return [gpu_label(vendor)]


def _selected(site: Site, vendor: str, settings: GpuPluginSettings) -> list[SiteMachine]:
    labels = _selecting_labels(vendor, settings)
    return [machine for machine in site.machines if any(machine.labels.get(label) == "true" for label in labels)]


def share_of(machine: SiteMachine, vendor: str, settings: SharingPluginSettings) -> int:
    """A plugin has one sharing factor for all its nodes, so each factor in use gets a plugin of its own."""
    # A machine that is not in this inventory keeps its present sharing factor.
    unset = 1 if machine.host else machine.labels.get(gpu_label(vendor, "share"), 1)
    chosen = machine.settings(settings).share
    share = str(unset if chosen is None else chosen)
    if not share.isdecimal() or int(share) < 1:
        raise MetalwakeError(f"{_SHARE_VARIABLE} of {machine.host} is {share!r}. Give a whole number, 1 or more.")
    return int(share)


def share_labels(vendor: str, share: int, *, always: bool = False) -> dict[str, str]:
    return {gpu_label(vendor, "share"): str(share)} if share > 1 or always else {}


def share_term(vendor: str, share: int) -> Object:
    key = gpu_label(vendor, "share")
    return (
        {"key": key, "operator": "In", "values": [str(share)]}
        if share > 1
        else {"key": key, "operator": "DoesNotExist"}
    )


def shared_name(name: str, share: int) -> str:
    return f"{name}-x{share}" if share > 1 else name
