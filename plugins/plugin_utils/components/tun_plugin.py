"""generic-device-plugin, which gives unprivileged pods /dev/net/tun and any further device that the user lists."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass

from ...module_utils.cluster.client import Object
from ...module_utils.errors import MetalwakeError
from ...module_utils.names import TUN_LABEL
from .. import forms
from ..component import Component
from ..manifests import daemon_set, host_path, literal, metrics_service, mount, service_monitor
from ..options import ComponentSettings, option
from ..site import Plan, Site
from .common.device_plugin import plugin_pod

_NAME = "metalwake-tun-plugin"
_TUN = ["/dev/net/tun"]
_PORT = 8080
# The plugin puts the resource's name, in base64, into the path of a Unix socket.
_LONGEST_RESOURCE = 39


@dataclass(frozen=True, kw_only=True)
class DeviceSettings:
    """One entry of `tun_plugin_devices`."""

    name: str = option("The resource's name after the domain.")
    paths: list[str] | None = option("The device files that a pod gets. Each may be a glob.", default=None)
    usb: list[str] | None = option("Instead of paths, USB IDs as C(lsusb) prints them.", default=None)
    count: int = option("How many pods may use the device at once.", default=1, form=forms.Number(least=1))


@dataclass(frozen=True, kw_only=True)
class TunPluginSettings(ComponentSettings):
    """Give unprivileged pods the TUN device.

    Runs generic-device-plugin. A pod asks for C(squat.ai/tun) in its limits.
    """

    role = "tun_plugin"

    image: str = option("An image to run instead of the pinned one.", default="", form=forms.IMAGE)
    resources: Object = option(
        "The container's requests and limits.",
        default={"requests": {"cpu": "10m", "memory": "16Mi"}, "limits": {"memory": "64Mi"}},
        form=forms.resources,
    )
    domain: str = option("What the resources' names start with.", default="squat.ai", form=forms.NAME)
    devices: list[DeviceSettings] = option(
        "The devices to offer. A node offers only those that it has.",
        default=[DeviceSettings(name="tun", paths=["/dev/net/tun"], count=1000)],
    )
    scrape_interval: str = option(
        "How often Prometheus scrapes it, where the Prometheus Operator runs.", default="15s", form=forms.SCRAPE_TIME
    )


def plan(site: Site, settings: TunPluginSettings) -> Plan:
    if existing := site.existing_install("generic-device-plugin", argument=_TUN[0]):
        return Plan.already_installed(existing, "TUN plugin")
    domain, devices = settings.domain, settings.devices
    tun_only = all(device.paths == _TUN for device in devices)
    machines = site.labelled(TUN_LABEL)
    if not devices or (tun_only and not machines):
        return Plan(notes=["The TUN plugin is left out: no node has a device for it."])
    arguments = [f"--domain={domain}", *(f"--device={_device(domain, device)}" for device in devices)]
    container = {
        "image": site.image("generic-device-plugin", settings.image),
        "args": [literal(argument) for argument in arguments],
        "ports": [{"name": "metrics", "containerPort": _PORT}],
        "resources": settings.resources,
        "securityContext": {"privileged": True},
        "volumeMounts": [mount("dev", "/dev")],
    }
    pod = plugin_pod(container, [host_path("dev", "/dev")], nodeSelector={TUN_LABEL: "true"} if tun_only else {})
    counts = {f"{domain}/{device.name}": device.count for device in devices if device.paths == _TUN}
    monitor = service_monitor(site, _NAME, interval=settings.scrape_interval)
    return Plan(
        objects=[daemon_set(site, _NAME, pod), metrics_service(_NAME, _PORT), *monitor],
        resources={machine.name: counts for machine in machines},
    )


def _device(domain: str, device: DeviceSettings) -> str:
    name, count = device.name, device.count
    if not re.fullmatch(r"[a-z0-9][-a-z0-9]*[a-z0-9]", name) or len(f"{domain}/{name}") > _LONGEST_RESOURCE:
        raise MetalwakeError(
            f"tun_plugin_devices: rename {name!r}. A name has 2 or more lower-case letters, digits and hyphens, "
            f"and at most {_LONGEST_RESOURCE} characters together with the domain."
        )
    if bool(device.paths) == bool(device.usb):
        raise MetalwakeError(f"tun_plugin_devices: give {name} either paths or usb.")
    members = {"paths": [{"path": path} for path in device.paths]} if device.paths else {"usb": _usb(device.usb or [])}
    return json.dumps({"name": name, "groups": [{"count": count, **members}]})


def _usb(ids: list[str]) -> list[Object]:
    if wrong := [text for text in ids if not re.fullmatch(r"[0-9a-fA-F]{4}:[0-9a-fA-F]{4}", text)]:
        raise MetalwakeError(f'tun_plugin_devices: write the USB ID {wrong[0]} as lsusb does, in quotes: "1a86:7523".')
    return [dict(zip(("vendor", "product"), text.lower().split(":"), strict=True)) for text in ids]


COMPONENT = Component(TunPluginSettings, plan)
