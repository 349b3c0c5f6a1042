"""What the cluster keeps of the machines that may sleep: how to reach each one's guard, and the passwords."""

from __future__ import annotations

import base64
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from ...module_utils.cluster.client import SECRET, Object
from ...module_utils.cluster.nodes import internal_address
from ...module_utils.cluster.records import record_object
from ..component import Component
from ..manifests import secret
from ..power.bmc_check import BmcFindings, check_bmcs, findings_in
from ..power.key import KEY_FILE, KEY_SECRET, remove_key
from ..power.role_settings import PowerSettings
from ..power.settings import (
    describe_power,
    machine_settings,
    opted_in,
    runs_control_plane,
    wake_macs,
    wakes_without_discovery,
)
from ..power.stranding import is_with_autoscaler, leaving_nodes, refuse_stranding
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
    candidates = {machine.name: _enrolment(machine) for machine in site.machines if opted_in(machine)}
    return {name: found.config for name, found in candidates.items() if isinstance(found, _Enrolled)}


def to_enrol(site: Site) -> dict[str, Object]:
    """By host, what the guard is to be installed with. Only hosts that this run has reached."""
    enrolments = {}
    for machine in _reached_sleepers(site):
        settings = machine_settings(machine)
        macs = wake_macs(settings, machine.hardware)
        # Bad settings stop the run before any host is changed.
        describe_power(machine.name, settings, machine.hardware, macs)
        enrolments[str(machine.host)] = {
            "user": settings.ssh_user,
            "macs": macs,
            "needs_card": not wakes_without_discovery(settings),
            "power_off_command": settings.off_command,
        }
    return enrolments


def ask_bmcs(site: Site) -> tuple[dict[str, Object], list[str]]:
    """By host of `to_enrol`, what its BMC's answers add to its record. Also warnings."""
    return check_bmcs(_reached_sleepers(site), _TOPIC)


def _reached_sleepers(site: Site) -> list[SiteMachine]:
    return [one for one in site.machines if one.reached and opted_in(one) and not runs_control_plane(one)]


def secrets_volume(name: str) -> Object:
    """A pod's volume with every file that the configs of `enrolled` name."""
    sources = [{"secret": {"name": KEY_SECRET}}, {"secret": {"name": PASSWORDS_SECRET, "optional": True}}]
    return {"name": name, "projected": {"defaultMode": 0o440, "sources": sources}}


def plan(site: Site, settings: PowerSettings) -> Plan:
    refuse_early(site, settings)
    result = Plan()
    secrets = _secrets_of_sleepers(site)
    for machine in site.machines:
        record = _record(machine)
        if opted_in(machine):
            found = _enrolment(machine)
            if isinstance(found, _Enrolled):
                secrets.update(found.secrets)
                result.warnings += _unknown_lan_warnings(machine, found.config)
            else:
                result.warnings.append(f"{machine.host} will not sleep: {found}.")
        elif record and not machine.reached:
            result.warnings.append(
                f"{machine.name} may no longer sleep, but still has the power-off key. "
                "Wake it, and run site.yml with it in the inventory."
            )
        if record and (opted_in(machine) or not machine.reached):
            result.objects.append(record_object(_TOPIC, machine.name, record))
    if secrets:
        result.objects.append(secret(PASSWORDS_SECRET, secrets))
    return result


def _unknown_lan_warnings(machine: SiteMachine, config: PowerConfig) -> list[str]:
    settings, macs = machine_settings(machine), [target.mac for target in config.wake_on_lan]
    if wakes_without_discovery(settings) or settings.broadcast or known_broadcasts(machine.hardware, macs):
        return []
    return [
        f"No port that wakes {machine.host} has an IPv4 subnet, so its magic packets may not reach its LAN. Prove one "
        "wake with the playbook metalwake.k8s.cycle. Setting power_mac or power_broadcast ends this warning."
    ]


def refuse_early(site: Site, settings: PowerSettings) -> None:
    """The autoscaler's own refusal would come after this role has pruned the sleeper's password."""
    if leaving_nodes(site.nodes, keep=()):
        refuse_stranding(site, leaving_nodes(site.nodes, enrolled(site) if settings.enabled else ()))


def before_removal(site: Site) -> bool:
    refuse_stranding(site, leaving_nodes(site.nodes, keep=()))
    return remove_key(site.cluster, site.namespace, dry_run=site.check_mode)


def _secrets_of_sleepers(site: Site) -> dict[str, str]:
    """A sleeper's switch may have changed in the inventory. The running service needs the old one's secrets."""
    sleepers = tuple(f"{one.name}." for one in site.machines if is_with_autoscaler(one.node) and not one.awake)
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
    if "missing_program" in record and not _switch_shuts_down(settings, bmc):
        return (
            f"it has no graceful way off. No BMC or command offers one, and {record['missing_program']} is not "
            "installed on it. Correct power_off_command"
        )
    if settings.redfish and bmc.system:
        # Two machines of one chassis may then share its BMC, and a wake does not depend on reading the UUID again.
        settings = replace(settings, redfish=replace(settings.redfish, system=bmc.system))
    ssh = {
        "host": settings.ssh_host or internal_address(machine.node) or machine.variable("ansible_host", machine.host),
        "port": settings.ssh_port or machine.variable("ansible_port", None) or 22,
        "user": record["user"],
        "keyFile": KEY_FILE,
        "hostKeys": record["host_keys"],
    }
    return _Enrolled(*describe_power(machine.name, settings, machine.hardware, macs, ssh))


def _switch_shuts_down(settings: PowerSettings, bmc: BmcFindings) -> bool:
    if settings.ipmi or settings.redfish:
        return bmc.shuts_down
    return bool(settings.command and settings.command.power_off)


COMPONENT = Component(PowerSettings, plan, refuse_early=refuse_early, before_removal=before_removal)
