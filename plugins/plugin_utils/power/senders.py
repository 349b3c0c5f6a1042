"""Who sends the magic packets: the controller where it is on the machine's LAN, else a host that is."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from ...module_utils.errors import MetalwakeError
from ...module_utils.power import lan
from ...module_utils.power.config import WakeOnLan
from ...module_utils.power.drivers.wake_on_lan import magic_packet
from ...module_utils.power.secrets import Secrets

RunPython = Callable[[str, str], str]


def _segment(target: WakeOnLan, address: str | None) -> str:
    """An address on the machine's segment. The limited broadcast address, like IPv6's group, is on all of them."""
    return address if address and target.broadcast in (lan.LIMITED_BROADCAST, lan.ALL_NODES) else target.broadcast


def reachable_from_here(targets: Sequence[WakeOnLan], address: str | None) -> list[WakeOnLan]:
    """The targets on a segment of the controller's, each with the source address that leads there."""
    sources = [(target, lan.source_for(target.broadcast, _segment(target, address))) for target in targets]
    return [
        WakeOnLan(target.mac, target.broadcast, target.port, target.source or source, target.secure_on_file)
        for target, source in sources
        if source
    ]


@dataclass
class Peer:
    host: str
    run: RunPython
    address: str | None
    """The address of the machine to wake."""

    def is_on_lan(self, targets: Sequence[WakeOnLan]) -> bool:
        segments = [(target.broadcast, _segment(target, self.address)) for target in targets]
        return "on the LAN" in self._call(f"if any(source_for(*one) for one in {segments!r}): print('on the LAN')")

    def send(self, targets: Sequence[WakeOnLan], secrets: Secrets) -> None:
        """The packets are built here; the peer only sends the bytes."""
        packets = [
            (
                magic_packet(target, secrets),
                target.broadcast,
                target.port,
                target.source,
                _segment(target, self.address),
            )
            for target in targets
        ]
        self._call(f"relay({packets!r})")

    def _call(self, statement: str) -> str:
        try:
            return self.run(self.host, f"{inspect.getsource(lan)}\n{statement}\n")
        except MetalwakeError as error:
            raise MetalwakeError(f"{self.host} could not send the magic packet: {error}") from error


def first_on_lan(peers: Iterable[Peer], targets: Sequence[WakeOnLan]) -> Peer | None:
    for peer in peers:
        try:
            if peer.is_on_lan(targets):
                return peer
        except MetalwakeError:
            continue  # It may be asleep too.
    return None
