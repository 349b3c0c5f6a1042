"""The site's network: one bridge, a cable for each machine that is on, and no route out."""

from __future__ import annotations

import fcntl
import struct
from collections.abc import Iterator
from pathlib import Path

from lab.control_plane import SERVICE_NETWORK
from lab.errors import LabError
from lab.host import run
from lab.layout import LAN, MACHINES, SITE_ADDRESS, MachineSpec

_TUNSETIFF = 0x400454CA
_TAP_WITHOUT_HEADER = 0x1002
_FORWARDING = "/proc/sys/net/ipv4/ip_forward"


def build_site() -> None:
    if run("ip", "route", "show", "table", "all").strip():
        raise LabError("The site needs an empty network namespace. Start the lab with: python -m lab up")
    always_on = next(spec for spec in MACHINES if not spec.may_sleep)
    commands = [
        "link set lo up",
        # A bridge without an address of its own changes it as machines come and go.
        "link add lan address 00:00:5e:00:53:01 type bridge",
        f"address add {SITE_ADDRESS}/{LAN.prefixlen} broadcast + dev lan",
        "link set lan up",
        "tuntap add listener mode tap",
        "link set listener master lan up",
        "route add 255.255.255.255 dev lan",
        f"route add {SERVICE_NETWORK} via {always_on.address}",
        *(f"route add {spec.pod_network} via {spec.address}" for spec in MACHINES),
    ]
    run("ip", "-batch", "-", stdin="\n".join(commands))
    # So that a machine which tries to get out is told "unreachable" at once.
    Path(_FORWARDING).write_text("1")


def plug_in(spec: MachineSpec, namespace: Path) -> None:
    """Make a new network namespace at that path, with an eth0 on the site's bridge."""
    namespace.touch()
    run("unshare", f"--net={namespace}", "sh", "-c", f"echo 1 > {_FORWARDING}")
    cable = ("type", "veth", "peer", "name", "eth0", "address", spec.mac, "netns", namespace)
    run("ip", "link", "add", spec.name, "up", "master", "lan", *cable)
    commands = [
        "link set lo up",
        f"address add {spec.address}/{LAN.prefixlen} broadcast + dev eth0",
        "link set eth0 up",
        f"route add default via {SITE_ADDRESS}",
        *(f"route add {other.pod_network} via {other.address}" for other in MACHINES if other != spec),
    ]
    run("nsenter", f"--net={namespace}", "ip", "-batch", "-", stdin="\n".join(commands))


def unplug(spec: MachineSpec, namespace: Path) -> None:
    run("ip", "link", "delete", spec.name)
    run("umount", "--lazy", namespace)


def flooded_frames() -> Iterator[bytes]:
    """What a switch sends to the port of a sleeping machine: broadcasts, and frames for addresses it does not know."""
    with Path("/dev/net/tun").open("r+b", buffering=0) as tap:
        fcntl.ioctl(tap, _TUNSETIFF, struct.pack("16sH22x", b"listener", _TAP_WITHOUT_HEADER))
        while True:
            yield tap.read(65536)


def magic_pattern(mac: str) -> bytes:
    return b"\xff" * 6 + bytes.fromhex(mac.replace(":", "")) * 16
