"""generic-device-plugin, which gives unprivileged pods /dev/net/tun and any further device that the user lists."""

from __future__ import annotations

import json
import re

from ...module_utils.cluster.client import Object
from ...module_utils.errors import MetalwakeError
from ...module_utils.names import TUN_LABEL
from ..manifests import daemon_set, host_path, literal, metrics_service, mount, service_monitor
from ..site import Plan, Settings, Site
from .common.device_plugin import plugin_pod

_NAME = "metalwake-tun-plugin"
_TUN = ["/dev/net/tun"]
_PORT = 8080
# The plugin puts the resource's name, in base64, into the path of a Unix socket.
_LONGEST_RESOURCE = 39


def plan(site: Site, settings: Settings) -> Plan:
    if existing := site.existing_install("generic-device-plugin", argument=_TUN[0]):
        return Plan.already_installed(existing, "TUN plugin")
    domain, devices = settings["domain"], settings["devices"]
    tun_only = all(device["paths"] == _TUN for device in devices)
    machines = site.labelled(TUN_LABEL)
    if not devices or (tun_only and not machines):
        return Plan(notes=["The TUN plugin is left out: no node has a device for it."])
    arguments = [f"--domain={domain}", *(f"--device={_device(domain, device)}" for device in devices)]
    container = {
        "image": site.image("generic-device-plugin", settings["image"]),
        "args": [literal(argument) for argument in arguments],
        "ports": [{"name": "metrics", "containerPort": _PORT}],
        "resources": settings["resources"],
        "securityContext": {"privileged": True},
        "volumeMounts": [mount("dev", "/dev")],
    }
    pod = plugin_pod(container, [host_path("dev", "/dev")], nodeSelector={TUN_LABEL: "true"} if tun_only else {})
    counts = {f"{domain}/{device['name']}": device["count"] for device in devices if device["paths"] == _TUN}
    monitor = service_monitor(site, _NAME, interval=settings["scrape_interval"])
    return Plan(
        objects=[daemon_set(site, _NAME, pod), metrics_service(_NAME, _PORT), *monitor],
        resources={machine.name: counts for machine in machines},
    )


def _device(domain: str, device: Object) -> str:
    name, count = device["name"], device["count"]
    if not re.fullmatch(r"[a-z0-9][-a-z0-9]*[a-z0-9]", name) or len(f"{domain}/{name}") > _LONGEST_RESOURCE:
        raise MetalwakeError(
            f"tun_plugin_devices: rename {name!r}. A name has 2 or more lower-case letters, digits and hyphens, "
            f"and at most {_LONGEST_RESOURCE} characters together with the domain."
        )
    if count < 1 or bool(device["paths"]) == bool(device["usb"]):
        raise MetalwakeError(f"tun_plugin_devices: give {name} a count of 1 or more, and either paths or usb.")
    members = {"paths": [{"path": path} for path in device["paths"]]} if device["paths"] else {"usb": _usb(device)}
    return json.dumps({"name": name, "groups": [{"count": count, **members}]})


def _usb(device: Object) -> list[Object]:
    if wrong := [text for text in device["usb"] if not re.fullmatch(r"[0-9a-fA-F]{4}:[0-9a-fA-F]{4}", text)]:
        raise MetalwakeError(f'tun_plugin_devices: write the USB ID {wrong[0]} as lsusb does, in quotes: "1a86:7523".')
    return [dict(zip(("vendor", "product"), text.lower().split(":"), strict=True)) for text in device["usb"]]
