"""A host's `power_*` variables and what is known of its hardware, turned into a power config."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from ...module_utils.cluster.nodes import is_control_plane
from ...module_utils.errors import MetalwakeError
from ...module_utils.hardware.model import Hardware
from ...module_utils.power.mac import parse_mac, six_bytes
from ...module_utils.power.node.work_rules import WorkRules
from ..read_settings import read_settings
from ..site import SiteMachine
from .role_settings import PowerSettings
from .wake_ports import connected_macs, destinations

if TYPE_CHECKING:
    from ...module_utils.power.config import PowerConfig


def host_settings(host: str, variable: Callable[..., Any]) -> PowerSettings:
    try:
        return read_settings(PowerSettings, variable)
    except MetalwakeError as error:
        raise MetalwakeError(f"The power variables of {host}: {error}") from error


def parse_macs(value: object) -> list[str]:
    if value in ("", None):
        return []
    items = value.split(",") if isinstance(value, str) else value if isinstance(value, list) else [value]
    return list(dict.fromkeys(map(parse_mac, items)))


def control_plane_group(settings: PowerSettings, groups: Sequence[str]) -> str | None:
    return next((group for group in settings.control_plane_groups if group in groups), None)


def machine_settings(machine: SiteMachine) -> PowerSettings:
    return host_settings(machine.host or machine.name, machine.variable)


def opted_in(machine: SiteMachine) -> bool:
    return to_sleep(machine) or to_be_repaired(machine)


def to_sleep(machine: SiteMachine) -> bool:
    return bool(machine.host and machine.may_sleep and machine_settings(machine).enabled)


def to_be_repaired(machine: SiteMachine) -> bool:
    return bool(machine.host and machine.may_repair and machine_settings(machine).enabled)


def runs_control_plane(machine: SiteMachine) -> bool:
    groups = machine.variable("group_names", [])
    return is_control_plane(machine.node) or bool(control_plane_group(machine_settings(machine), groups))


def wakes_without_discovery(settings: PowerSettings) -> bool:
    """Whether the user named a way to wake the host, so that it does not depend on a card that we can arm."""
    return bool(settings.mac or settings.ipmi or settings.redfish or (settings.command and settings.command.power_on))


def wake_macs(settings: PowerSettings, hardware: Hardware | None) -> list[str]:
    """The user's choice, else each connected card that is not known to lack Wake-on-LAN, unless something else wakes
    it.
    """
    if wakes_without_discovery(settings):
        return parse_macs(settings.mac)
    return connected_macs(hardware)


def work_rules(settings: PowerSettings) -> dict[str, Any]:
    """The option `work` of the modules that run on the host."""
    rules = {name: getattr(settings, name) for name in WorkRules._fields}
    # The command must not promise users what the host then ignores.
    return {**rules, "keep_awake_limit": 0} if "user-keep-awake" in settings.ignore_holds else rules


def _camel(section: Mapping[str, Any]) -> dict[str, Any]:
    return {re.sub("_(.)", lambda letter: letter[1].upper(), key): value for key, value in section.items()}


def describe_power(
    name: str,
    settings: PowerSettings,
    hardware: Hardware | None,
    macs: Sequence[str],
    ssh: Mapping[str, Any] | None = None,
) -> tuple[PowerConfig, dict[str, str]]:
    """The config of the machine `name`, and the secrets that it refers to, by key."""
    # Imported inside the task, which can report that msgspec is missing.
    from ...module_utils.power.config import parse_config

    secrets: dict[str, str] = {}

    def store(key: str, value: object) -> str:
        secrets[f"{name}.{key}"] = str(value)
        return f"{name}.{key}"

    packet = {"port": settings.port, "source": settings.source}
    if settings.secure_on:
        password = settings.secure_on
        if not isinstance(password, str) or six_bytes(password) is None:
            raise MetalwakeError(f"The SecureOn password of {name} must be in quotes and written like a MAC address.")
        packet["secureOnFile"] = store("secure-on", password)
    config: dict[str, Any] = {
        "wakeOnLan": [
            {"mac": mac, "broadcast": broadcast, **packet}
            for mac in macs
            for broadcast in ([settings.broadcast] if settings.broadcast else destinations(hardware, mac))
        ],
        "ssh": ssh,
        "machineId": (hardware and hardware["machine_id"]) or "",
        "systemUuid": (hardware and hardware["system_uuid"]) or "",
        "ignoreHolds": settings.ignore_holds,
    }
    for bmc, section in (("ipmi", settings.ipmi), ("redfish", settings.redfish)):
        if section:
            config[bmc] = _camel(asdict(section))
            config[bmc]["passwordFile"] = store("bmc-password", config[bmc].pop("password"))
    if settings.command:
        config["command"] = _camel(asdict(settings.command))
        environment = config["command"].pop("environment")
        config["command"]["environmentFiles"] = {key: store(f"env.{key}", environment[key]) for key in environment}
    return parse_config(config, f"The power settings of {name}"), secrets
