"""Keep cards armed with a systemd unit, which works whatever manages the network.

systemd is never reloaded, as `systemctl enable` and `disable` would do too. A reload drops the device rules that
NVIDIA's container hook added behind systemd's back, so running pods lose their GPUs. None is needed: systemd reads a
new unit when it is first started, and a changed or removed one at the next boot.
"""

from __future__ import annotations

from collections.abc import Sequence

from ...errors import MetalwakeError
from ...hardware.nics import find_nics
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
# A failure here must not cancel the second try below.
ExecStart=-{program} {settings}
# Again on the way down, since network managers and power savers reset the card.
ExecStop={program} {settings}

[Install]
WantedBy=multi-user.target
"""
_NETWORK_MANAGER_HOOK = """\
#!/bin/sh
# Metalwake: NetworkManager sets Wake-on-LAN from the profile at each activation. netplan's profiles switch it off.
case "$2" in up | reapply) exec {program} {settings} ;; esac
"""
_TLP_SETTING = """\
# Metalwake: by default TLP disarms every card late in the boot, and at each change of power source.
WOL_DISABLE=N
"""
_NOT_LOADED = 5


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
        ports = ", ".join(port["name"] for port in find_nics())
        raise MetalwakeError(
            f"The driver of {ports} reports no Wake-on-LAN. If the card has it, enable it in the firmware."
            if ports
            else "This host has no wired network port, so no magic packet can wake it."
        )
    return list(chosen.values())


class WolUnit:
    """The `wol` module and the power role each have one, so that neither removes the other's."""

    def __init__(self, name: str, files: Files) -> None:
        self._files = files
        self._service = f"metalwake-{name}.service"
        self._unit = f"/etc/systemd/system/{self._service}"
        self._link = f"/etc/systemd/system/multi-user.target.wants/{self._service}"
        self._hook = f"/etc/NetworkManager/dispatcher.d/90-metalwake-{name}"
        self._tlp_setting = f"/etc/tlp.d/90-metalwake-{name}.conf"
        self._program = f"{HOME}/{name}"
        self._settings = f"{HOME}/{name}.json"

    def install(self, cards: Sequence[arming.Card], *, may_fail: Sequence[arming.Card] = ()) -> None:
        files = self._files
        if not files.path("/run/systemd/system").is_dir():
            raise MetalwakeError("Keeping Wake-on-LAN armed takes systemd, which does not run on this host.")
        macs = sorted(card.mac for card in cards)
        ours = self._armed_by_us() | {card.mac for card in cards if not card.armed}
        paths = {"program": self._program, "settings": self._settings}
        before = len(files.changes)
        files.write(self._program, pack(arming), 0o755)
        files.write_settings(self._settings, {"macs": macs, "armedByUs": sorted(ours.intersection(macs))})
        files.write(self._unit, _UNIT.format(**paths).encode())
        files.link(self._link, self._unit)
        if files.path(self._hook).parent.is_dir():
            files.write(self._hook, _NETWORK_MANAGER_HOOK.format(**paths).encode(), 0o755)
        if files.path(self._tlp_setting).parent.is_dir():
            files.write(self._tlp_setting, _TLP_SETTING.encode())
        stale = len(files.changes) > before or self._state() != "active"
        for card in cards:
            if not card.armed and files.change(f"arm {card.name}"):
                try:
                    arming.set_armed(card, True)
                except MetalwakeError:
                    if card not in may_fail:
                        raise
                    files.changes.pop()
        self._disarm(ours.difference(macs))
        if stale and files.change(f"start {self._service}"):
            run(["systemctl", "start", self._service])

    def remove(self) -> None:
        """A card that was armed before Metalwake was installed stays armed."""
        files = self._files
        ours = self._armed_by_us()
        if files.path(self._unit).exists() and files.change(f"stop {self._service}"):
            run(["systemctl", "stop", self._service], accept=(0, _NOT_LOADED))
            # With no reload, a unit whose last run failed would stay on the list of failed ones.
            if self._state() == "failed":
                run(["systemctl", "reset-failed", self._service])
        files.remove(self._hook, self._tlp_setting)
        self._disarm(ours)
        files.remove(self._link, self._unit, self._program, self._settings)

    def _armed_by_us(self) -> set[str]:
        return set(read_settings(self._files.path(self._settings)).get("armedByUs", []))

    def _state(self) -> str:
        return run(["systemctl", "show", "--property=ActiveState", "--value", self._service]).strip()

    def _disarm(self, macs: set[str]) -> None:
        for card in arming.wakeable_cards() if macs else []:
            if card.mac in macs and card.armed and self._files.change(f"disarm {card.name}"):
                arming.set_armed(card, False)
