"""Keep cards armed with a systemd unit, which works whatever manages the network."""

from __future__ import annotations

from collections.abc import Sequence

from ...errors import MetalwakeError
from ..mac import six_bytes
from . import arming
from .files import HOME, Files, read_settings, run
from .program import pack

_UNIT = """\
[Unit]
Description=Arm Wake-on-LAN (Metalwake)
After=network.target network-online.target

[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart={program} {settings}
# Again on the way down, since network managers and power savers reset the card.
ExecStop={program} {settings}

[Install]
WantedBy=multi-user.target
"""


def choose_cards(wanted: Sequence[str]) -> list[arming.Card]:
    """The cards with these names or MACs, or with none given all that can wake the machine."""
    cards = arming.wakeable_cards()
    chosen = {}
    for text in wanted or [card.name for card in cards]:
        card = next((card for card in cards if text == card.name or six_bytes(text) == card.mac), None)
        if card is None:
            able = ", ".join(card.name for card in cards) or "none"
            raise MetalwakeError(
                f"{text} is not a physical card that wakes on a magic packet (those that do: {able}). "
                "For a bond, bridge or VLAN, name the cards below it."
            )
        chosen[card.mac] = card
    if not chosen:
        raise MetalwakeError("No network card here wakes on a magic packet. Enable Wake-on-LAN in the firmware.")
    return list(chosen.values())


class WolUnit:
    """The `wol` module and the power role each have one, so that neither removes the other's."""

    def __init__(self, name: str, files: Files) -> None:
        self._files = files
        self._service = f"metalwake-{name}.service"
        self._unit = f"/etc/systemd/system/{self._service}"
        self._link = f"/etc/systemd/system/multi-user.target.wants/{self._service}"
        self._program = f"{HOME}/{name}"
        self._settings = f"{HOME}/{name}.json"

    def install(self, cards: Sequence[arming.Card]) -> None:
        files = self._files
        if not files.path("/run/systemd/system").is_dir():
            raise MetalwakeError("Keeping Wake-on-LAN armed takes systemd, which does not run on this host.")
        macs = sorted(card.mac for card in cards)
        ours = self._armed_by_us() | {card.mac for card in cards if not card.armed}
        before = len(files.changes)
        files.write(self._program, pack(arming), 0o755)
        files.write_settings(self._settings, {"macs": macs, "armedByUs": sorted(ours.intersection(macs))})
        files.write(self._unit, _UNIT.format(program=self._program, settings=self._settings).encode())
        stale = len(files.changes) > before or not files.path(self._link).is_symlink() or not self._active()
        for card in cards:
            if not card.armed and files.change(f"arm {card.name}"):
                arming.set_armed(card, True)
        self._disarm(ours.difference(macs))
        if stale and files.change(f"enable {self._service}"):
            run(["systemctl", "daemon-reload"])
            run(["systemctl", "enable", "--now", self._service])

    def remove(self) -> None:
        """A card that was armed before we came stays armed."""
        files = self._files
        ours = self._armed_by_us()
        installed = files.path(self._unit).exists()
        if installed and files.change(f"disable {self._service}"):
            run(["systemctl", "disable", "--now", self._service])
        self._disarm(ours)
        files.remove(self._unit, self._program, self._settings)
        if installed and not files.check_mode:
            run(["systemctl", "daemon-reload"])

    def _armed_by_us(self) -> set[str]:
        return set(read_settings(self._files.path(self._settings)).get("armedByUs", []))

    def _active(self) -> bool:
        return run(["systemctl", "show", "--property=ActiveState", "--value", self._service]).strip() == "active"

    def _disarm(self, macs: set[str]) -> None:
        for card in arming.wakeable_cards() if macs else []:
            if card.mac in macs and card.armed and self._files.change(f"disarm {card.name}"):
                arming.set_armed(card, False)
