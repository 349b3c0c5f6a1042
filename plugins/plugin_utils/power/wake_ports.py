"""Which of a machine's ports can wake it, and where their magic packets go. A port needs no address to wake."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from ...module_utils.hardware.addresses import has_broadcast
from ...module_utils.hardware.model import Hardware, Nic
from ...module_utils.power.lan import ALL_NODES, LIMITED_BROADCAST

_OTHER_WAYS = "give it power_mac, power_ipmi, power_redfish or power_command"


def _ports(hardware: Hardware | None) -> list[Nic]:
    return hardware["nics"] if hardware else []


def _may_wake(port: Nic) -> bool:
    return port["wake_on_lan"]["supported"] is not False


def connected_macs(hardware: Hardware | None) -> list[str]:
    """The MAC address of each port that has a link and is not known to lack Wake-on-LAN."""
    return list(dict.fromkeys(port["mac"] for port in _ports(hardware) if port["link_up"] and _may_wake(port)))


def _subnet_broadcasts(ports: Iterable[Nic]) -> list[str]:
    return list(dict.fromkeys(one["broadcast"] for port in ports for one in port["addresses"] if has_broadcast(one)))


def known_broadcasts(hardware: Hardware | None, macs: Sequence[str]) -> list[str]:
    return _subnet_broadcasts(port for port in _ports(hardware) if port["mac"] in macs)


def destinations(hardware: Hardware | None, mac: str) -> list[str]:
    """The port's own subnets. A port with no IPv4 address is most likely on a LAN of the machine's other ports."""
    ports = _ports(hardware)
    if all(port["mac"] != mac for port in ports):
        return [LIMITED_BROADCAST]
    return known_broadcasts(hardware, [mac]) or [LIMITED_BROADCAST, *(_subnet_broadcasts(ports) or [ALL_NODES])]


def why_no_port_wakes(hardware: Hardware | None) -> str:
    """The cause and its cure, for a machine that has no armed port and no other way to be woken."""
    if hardware is None:
        return f"its network cards are not known. Run site.yml while it is on, or {_OTHER_WAYS}"
    ports = hardware["nics"]
    able = [port for port in ports if port["wake_on_lan"]["supported"]]
    if connected := [port for port in able if port["link_up"]]:
        return f"Wake-on-LAN is not armed on {_names(connected)}. Run site.yml while it is on, or {_OTHER_WAYS}"
    if able:
        return f"Wake-on-LAN needs a link, and there is none on {_names(able)}. Connect and enable it, or {_OTHER_WAYS}"
    if not ports:
        return f"it has no wired network port. Add one, or {_OTHER_WAYS}"
    return (
        f"the driver of {_names(ports)} reports no Wake-on-LAN. Enable Wake-on-LAN in its firmware and run site.yml "
        f"while it is on. If the card has none, {_OTHER_WAYS}"
    )


def _names(ports: Iterable[Nic]) -> str:
    return ", ".join(port["name"] for port in ports)
