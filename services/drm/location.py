"""Finds the GPUs in sysfs. A copy of another machine's sysfs may be partial, and have folders in place of links."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from ...plugins.module_utils.hardware.sysfs import inside, link_target
from .files import names_in, read_text

_ADDRESS = re.compile(r"[0-9a-f]{4,8}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]")
_NODE = re.compile(r"(card|renderD)\d+")


@dataclass(frozen=True)
class Location:
    address: str  # The card's name, where a copy of sysfs does not tell its PCI address.
    driver: str
    device: str
    """The PCI device's folder."""
    card: str
    """The folder of cardN."""
    nodes: tuple[str, ...]
    """Its names in /dev/dri."""
    hwmon: str
    root: Path
    alone: bool = True
    """Whether no other card has its driver."""


def locate(root: Path, telltales: Mapping[str, tuple[str, ...]]) -> list[Location]:
    """`telltales` has, for each driver, files of the device or the card that only this driver makes."""
    found: dict[str, Location] = {}
    for device, node, folder in _candidates(root, telltales):
        uevent = dict(line.partition("=")[::2] for line in read_text(f"{device}/uevent").splitlines())
        address = _address(device, uevent) or _address_in(link_target(root / "sys/class/drm" / node) if node else "")
        card = folder if node.startswith("card") else ""
        if known := found.get(address) or next((one for one in found.values() if one.device == device), None):
            nodes = tuple(sorted({*known.nodes, node} - {""}))
            found[known.address] = replace(known, nodes=nodes, card=known.card or card)
        elif (driver := _driver(device, card, uevent, telltales)) in telltales and (address or card):
            name = address or node
            found[name] = Location(name, driver, device, card, (node,) if node else (), _hwmon(device), root)
    drivers = [one.driver for one in found.values()]
    return [replace(one, alone=drivers.count(one.driver) == 1) for _name, one in sorted(found.items())]


def outline(root: Path, drivers: Iterable[str], known: Iterable[Location]) -> list[object]:
    """Much cheaper than `locate`, and changes when a card comes, goes or is bound anew."""
    nodes = f"{root}/sys/class/drm"
    folders = [nodes, *(f"{root}/sys/bus/pci/drivers/{driver}" for driver in drivers)]
    found: list[object] = [names_in(folder) for folder in folders]
    for one in known:
        found += (names_in(f"{one.device}/hwmon"), names_in(f"{one.device}/drm"), os.access(one.device, os.F_OK))
    return found


def resolve(root: Path, path: str) -> str:
    """The folder that the machine's `path` leads to. A link never leads out of `root`."""
    real = os.path.realpath(root / path)
    return real if Path(real).is_relative_to(root) else str(inside(root, path))


def _candidates(root: Path, drivers: Mapping[str, object]) -> Iterator[tuple[str, str, str]]:
    """A device's folder, with the name and folder of each of its nodes."""
    nodes = [node for node in names_in(f"{root}/sys/class/drm") if _NODE.fullmatch(node)]
    for node in nodes:
        folder = resolve(root, f"sys/class/drm/{node}")
        device = resolve(root, f"sys/class/drm/{node}/device")
        if not os.access(f"{device}/.", os.F_OK) and Path(folder).parents[1] != root / "sys/class":
            device = str(Path(folder).parents[1])
        yield device, node, folder
    folders = [f"sys/bus/pci/drivers/{driver}" for driver in drivers]
    # The whole bus is long, and a running kernel always has the two shorter lists.
    for parent in folders if root == Path("/") else [*folders, "sys/bus/pci/devices"]:
        for name in filter(_ADDRESS.fullmatch, names_in(f"{root}/{parent}")):
            device = resolve(root, f"{parent}/{name}")
            for node in [node for node in names_in(f"{device}/drm") if _NODE.fullmatch(node)] or [""]:
                yield device, node, f"{device}/drm/{node}"
    # A copy that has lost its links has the cards only where those led.
    if root != Path("/"):
        for path in sorted(root.glob("sys/devices/pci*/**/drm/*")):
            if _NODE.fullmatch(path.name) and _ADDRESS.fullmatch(path.parents[1].name):
                yield str(path.parents[1]), path.name, str(path)


def _address(device: str, uevent: Mapping[str, str]) -> str:
    # An archive that cannot hold links may have a file with the link's text.
    names = (Path(device).name, uevent.get("PCI_SLOT_NAME", ""), Path(read_text(device)).name)
    return next((name for name in names if _ADDRESS.fullmatch(name)), "")


def _address_in(link: str) -> str:
    parent = Path(link).parent.parent.name
    return parent if _ADDRESS.fullmatch(parent) else ""


def _driver(device: str, card: str, uevent: Mapping[str, str], telltales: Mapping[str, tuple[str, ...]]) -> str:
    if told := link_target(Path(device, "driver")) or uevent.get("DRIVER") or read_text(f"{device}/driver"):
        return Path(told).name
    # The platform devices of a partitioned card have no driver and none of these files.
    for driver, names in telltales.items():
        if any(os.access(f"{folder}/{name}", os.F_OK) for folder in (device, card) if folder for name in names):
            return driver
    return read_text(f"{_hwmon(device)}/name")


def _hwmon(device: str) -> str:
    folders = [f"{device}/hwmon/{name}" for name in names_in(f"{device}/hwmon") if name.startswith("hwmon")]
    if len(folders) > 1:
        # i915 may add one for each tile, named i915_gt0 and so on.
        folders.sort(key=lambda folder: "_gt" in read_text(f"{folder}/name"))
    return folders[0] if folders else f"{device}/hwmon"
