"""How a module powers a machine on: by its BMC or command, or by packets from whoever is on its LAN."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from ...module_utils.cluster.nodes import is_awake
from ...module_utils.errors import MetalwakeError
from ...module_utils.power.control import PowerControl
from ..matching import Host
from .role_settings import PowerSettings
from .senders import Peer, first_on_lan, reachable_from_here
from .settings import describe_power, wake_macs
from .target import HostAction
from .wake_ports import why_no_port_wakes

REPEAT_SECONDS = 3
_MOST_PEERS = 8


class Means(NamedTuple):
    """How a machine is to be powered on."""

    attempt: Callable[[], None]
    sent: dict[str, Any]
    """The return values that tell of the magic packets."""
    off_lan: bool
    """Whether packets must leave from outside its LAN."""


def choose_means(action: HostAction, settings: PowerSettings, via: str | None, address: str | None) -> Means:
    hardware = action.remembered.hardware if address else None
    config, secrets = describe_power(action.host, settings, hardware, wake_macs(settings, hardware))
    if not config.can_power_on:
        cause = action.remembered.problem and f" {action.remembered.problem}"
        raise MetalwakeError(f"{action.host} cannot be woken: {why_no_port_wakes(hardware)}.{cause}")

    targets, run = config.wake_on_lan, action.run_on_peer
    peer = Peer(via, run, address) if via and targets else None
    local = reachable_from_here(targets, address)
    if targets and address and not (peer or local or action.arguments.get("via")):
        peer = first_on_lan((Peer(host, run, address) for host in _likely_peers(action, address)), targets)
    # If no sender is on its LAN, send anyway: a router may forward directed broadcasts.
    config.wake_on_lan = [] if peer else local or targets

    def attempt() -> None:
        try:
            if peer:
                peer.send(targets, secrets.__getitem__)
        except MetalwakeError as error:
            if not config.can_power_on:
                raise
            action.warn(str(error))
        if config.can_power_on:
            PowerControl(config, secrets.__getitem__).power_on()

    sent = {"macs": sorted({one.mac for one in targets}), "via": peer.host if peer else "localhost"}
    return Means(attempt, sent if targets else {}, off_lan=bool(targets) and not (peer or local))


def _likely_peers(action: HostAction, address: str) -> list[str]:
    """Hosts that are not known to be off: the nearest by address first, and of them those that never sleep."""

    def rank(host: Host) -> tuple[int, bool]:
        theirs = str(host.variable("ansible_host", host.name)).split(".")
        return -sum(theirs[:length] == address.split(".")[:length] for length in (1, 2, 3)), host.may_sleep

    def may_be_on(host: Host) -> bool:
        node = action.remembered.matcher.likely_node(host)
        return host.name != action.host and (node is None or is_awake(node))

    return [host.name for host in sorted(filter(may_be_on, action.hosts()), key=rank)[:_MOST_PEERS]]
