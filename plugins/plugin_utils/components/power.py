"""What the cluster keeps of the machines that may sleep or be repaired: their guards, and the passwords."""

from __future__ import annotations

import base64
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from ...module_utils.cluster.client import SECRET, Object
from ...module_utils.cluster.nodes import internal_address
from ...module_utils.cluster.records import record_object
from ..component import Component
from ..manifests import secret
from ..power.bmc_check import BmcFindings, check_bmcs, findings_in
from ..power.key import KEY_FILE, KEY_SECRET, remove_key
from ..power.role_settings import CommandSettings, PowerSettings
from ..power.settings import (
    describe_power,
    machine_settings,
    opted_in,
    runs_control_plane,
    to_be_repaired,
    to_sleep,
    wake_macs,
    wakes_without_discovery,
    work_rules,
)
from ..power.stranding import is_with_autoscaler, leaving_nodes, may_be_in_repair, refuse_stranding
from ..power.wake_ports import known_broadcasts, why_no_port_wakes
from ..site import Plan, Site, SiteMachine

if TYPE_CHECKING:
    from ...module_utils.power.config import PowerConfig

PASSWORDS_SECRET = "metalwake-power-passwords"
_TOPIC = "power"


@dataclass
class _Enrolled:
    config: PowerConfig
    secrets: dict[str, str]


def enrolled(site: Site) -> dict[str, PowerConfig]:
    """By node name, the machines that the user opted in and that can be switched both off and on."""
    candidates = {machine.name: _enrolment(machine) for machine in site.machines if to_sleep(machine)}
    return {name: found.config for name, found in candidates.items() if isinstance(found, _Enrolled)}


def repairable(site: Site) -> dict[str, PowerConfig]:
    """By node name, the machines of the repair group that can be rebooted or power-cycled."""
    candidates = {machine.name: _repair_enrolment(machine) for machine in site.machines if to_be_repaired(machine)}
    return {name: found.config for name, found in candidates.items() if isinstance(found, _Enrolled)}


def to_enrol(site: Site, bmcs: Mapping[str, Object] | None = None) -> dict[str, Object]:
    """By host, what the guard is to be installed with. Only hosts that this run has reached. `bmcs`: see `ask_bmcs`."""
    enrolments = {}
    for machine in _reached(site):
        settings = machine_settings(machine)
        macs = wake_macs(settings, machine.hardware)
        # Bad settings stop the run before any host is changed.
        describe_power(machine.name, settings, machine.hardware, macs)
        enrolments[str(machine.host)] = {
            "user": settings.ssh_user,
            "macs": macs,
            "needs_card": not wakes_without_discovery(settings),
            "power_off_command": settings.off_command,
            "work": work_rules(settings),
        }
        if machine.may_repair:
            bmc = findings_in((bmcs or {}).get(str(machine.host), {}), settings)
            enrolments[str(machine.host)] |= {
                "reboot_command": settings.reboot_command,
                "may_power_off": not bmc.problem,
                "sleeps": machine.may_sleep,
            }
    return enrolments


def ask_bmcs(site: Site) -> tuple[dict[str, Object], list[str]]:
    """By host of `to_enrol`, what its BMC's answers add to its record. Also warnings."""
    return check_bmcs(_reached(site), _TOPIC)


def _reached(site: Site) -> list[SiteMachine]:
    return [one for one in site.machines if one.reached and opted_in(one) and not runs_control_plane(one)]


def secrets_volume(name: str) -> Object:
    """A pod's volume with every file that the configs of `enrolled` and `repairable` name."""
    sources = [{"secret": {"name": KEY_SECRET}}, {"secret": {"name": PASSWORDS_SECRET, "optional": True}}]
    return {"name": name, "projected": {"defaultMode": 0o440, "sources": sources}}


def plan(site: Site, settings: PowerSettings) -> Plan:
    refuse_early(site, settings)
    result = Plan()
    secrets = _secrets_of_sleepers(site)
    for machine in site.machines:
        record = _record(machine)
        if to_be_repaired(machine):
            found = _repair_enrolment(machine)
            secrets.update(found.secrets if isinstance(found, _Enrolled) else {})
            result.warnings += _repair_warnings(machine, found)
        elif record.get("reboots") and not machine.reached:
            result.warnings.append(
                f"{machine.name} is no longer repaired, but its key can still reboot it. "
                "Run site.yml while it is on and in the inventory."
            )
        if to_sleep(machine):
            found = _enrolment(machine)
            if isinstance(found, _Enrolled):
                secrets.update(found.secrets)
                result.warnings += _unknown_lan_warnings(machine, found.config)
            else:
                result.warnings.append(f"{machine.host} will not sleep: {found}.")
        elif record and not (machine.reached or opted_in(machine) or record.get("reboots")):
            result.warnings.append(
                f"{machine.name} may no longer sleep, but still has the power-off key. "
                "Wake it, and run site.yml with it in the inventory."
            )
        if record and (opted_in(machine) or not machine.reached):
            result.objects.append(record_object(_TOPIC, machine.name, record))
    if secrets:
        result.objects.append(secret(PASSWORDS_SECRET, secrets))
    return result


def _repair_warnings(machine: SiteMachine, found: _Enrolled | str) -> list[str]:
    if isinstance(found, str):
        return [f"{machine.host} will not be repaired: {found}."]
    if not found.config.can_reboot:
        return [f"A repair can power-cycle {machine.host}, but not reboot it: {_why_no_reboot(_record(machine))}."]
    if machine.may_sleep:
        return []  # It gets the warnings for a machine that may sleep instead.
    if found.config.can_power_cycle:
        return _unknown_lan_warnings(machine, found.config)
    # A machine that is only repaired needs no way to be woken. But if the user named one, it should work.
    if wakes_without_discovery(machine_settings(machine)):
        return [f"A repair can reboot {machine.host}, but not power-cycle it: {_enrolment(machine)}."]
    return []


def _unknown_lan_warnings(machine: SiteMachine, config: PowerConfig) -> list[str]:
    settings, macs = machine_settings(machine), [target.mac for target in config.wake_on_lan]
    if wakes_without_discovery(settings) or settings.broadcast or known_broadcasts(machine.hardware, macs):
        return []
    return [
        f"No port that wakes {machine.host} has an IPv4 subnet, so its magic packets may not reach its LAN. Prove one "
        "wake with the playbook metalwake.k8s.cycle. Setting power_mac or power_broadcast ends this warning."
    ]


def refuse_early(site: Site, settings: PowerSettings) -> None:
    """Refuse now, because the autoscaler role would refuse only after this role had pruned a sleeping machine's
    password.
    """
    if leaving_nodes(site.nodes, keep=()):
        sleepers, repaired = (enrolled(site), repairable(site)) if settings.enabled else ({}, {})
        refuse_stranding(site, leaving_nodes(site.nodes, sleepers, repaired))


def before_removal(site: Site) -> bool:
    refuse_stranding(site, leaving_nodes(site.nodes, keep=()))
    return remove_key(site.cluster, site.namespace, dry_run=site.check_mode)


def _secrets_of_sleepers(site: Site) -> dict[str, str]:
    """A sleeping machine's power settings may have changed in the inventory.

    The running service still needs the old secrets.
    """
    with_service = (one for one in site.machines if is_with_autoscaler(one.node) or may_be_in_repair(one.node))
    sleepers = tuple(f"{one.name}." for one in with_service if not one.awake)
    stored = site.cluster.get(SECRET, PASSWORDS_SECRET, site.namespace) if sleepers else None
    data = (stored or {}).get("data") or {}
    return {key: base64.b64decode(value).decode() for key, value in data.items() if key.startswith(sleepers)}


def _record(machine: SiteMachine) -> Object:
    """What the role's tasks found in this run, else in the last run that reached the host."""
    on_host = machine.variable("__power_guard", {}).get("record")
    if not on_host:
        return machine.records.get(_TOPIC, {}) if on_host is None else {}
    settings = machine_settings(machine)
    chosen = machine.variable("__power_chosen", {}) if settings.ipmi or settings.redfish else {}
    return {**on_host, **chosen.get("bmcs", {}).get(machine.host, {})}


def _enrolment(machine: SiteMachine) -> _Enrolled | str:
    """How to switch the machine, or why it is left out. The inventory counts as it is now, also for a sleeper."""
    settings = machine_settings(machine)
    record = _record(machine)
    if runs_control_plane(machine) or "control_plane" in record:
        return "it runs the control plane or etcd. Take it out of the sleep group"
    macs = wake_macs(settings, machine.hardware)
    if record and not wakes_without_discovery(settings):
        macs = [mac for mac in macs if mac in record["armed"]]
        if not macs:
            return why_no_port_wakes(machine.hardware)
    if "user" not in record:
        return "it has no power-off key yet. Run site.yml while it is on"
    bmc = findings_in(record, settings)
    if bmc.problem:
        return f"{bmc.problem}. Then run site.yml while it is on"
    if not record.get("powers_off", True):
        return "its key cannot power it off yet. Run site.yml while it is on"
    if "missing_program" in record and not _switch_shuts_down(settings, bmc):
        return (
            f"it has no way to shut down cleanly. No BMC or command offers one, and {record['missing_program']} is "
            "not installed on it. Correct power_off_command"
        )
    if settings.redfish and bmc.system:
        # Two machines of one chassis may then share its BMC, and a wake does not depend on reading the UUID again.
        settings = replace(settings, redfish=replace(settings.redfish, system=bmc.system))
    return _Enrolled(*describe_power(machine.name, settings, machine.hardware, macs, _ssh(machine, settings, record)))


def _repair_enrolment(machine: SiteMachine) -> _Enrolled | str:
    """The same as for sleep, if the machine can be switched off and on.

    Otherwise an enrolment that can only reboot it.
    """
    settings, record = machine_settings(machine), _record(machine)
    if runs_control_plane(machine) or "control_plane" in record:
        return "it runs the control plane or etcd. Take it out of the repair group"
    if isinstance(found := _enrolment(machine), _Enrolled):
        return found
    if why := _why_no_reboot(record):
        return why
    plug = settings.command
    asks = CommandSettings(status=plug.status, environment=plug.environment, timeout=plug.timeout) if plug else None
    settings = replace(settings, ipmi=None, redfish=None, secure_on="", command=asks if asks and asks.status else None)
    ssh = {**_ssh(machine, settings, record), "powersOff": False}
    return _Enrolled(*describe_power(machine.name, settings, machine.hardware, [], ssh))


def _why_no_reboot(record: Object) -> str:
    if "missing_reboot_program" in record:
        return f"{record['missing_reboot_program']} is not installed on it. Correct power_reboot_command"
    return "" if record.get("reboots") else "it has no key that may reboot it yet. Run site.yml while it is on"


def _ssh(machine: SiteMachine, settings: PowerSettings, record: Object) -> Object:
    return {
        "host": settings.ssh_host or internal_address(machine.node) or machine.variable("ansible_host", machine.host),
        "port": settings.ssh_port or machine.variable("ansible_port", None) or 22,
        "user": record["user"],
        "keyFile": KEY_FILE,
        "hostKeys": record["host_keys"],
        "reboots": machine.may_repair and not _why_no_reboot(record),
    }


def _switch_shuts_down(settings: PowerSettings, bmc: BmcFindings) -> bool:
    if settings.ipmi or settings.redfish:
        return bmc.shuts_down
    return bool(settings.command and settings.command.power_off)


COMPONENT = Component(PowerSettings, plan, refuse_early=refuse_early, before_removal=before_removal)
