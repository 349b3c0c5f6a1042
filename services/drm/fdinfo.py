"""What the kernel says about one open GPU, in the format of its drm-usage-stats.rst."""

from __future__ import annotations

import re
from typing import NamedTuple

# A pattern that starts with a line feed is searched much faster than one with ^.
_NAME = re.compile(r"\n(?:drm-)?(driver|pdev|client-id|pasid):[ \t]*(\S+)")
_FIGURE = re.compile(
    r"\ndrm-(engine-capacity|engine|cycles|total-cycles|resident|memory)-([\w-]+):[ \t]*(\d{1,20})\b[ \t]*(\w*)",
    re.ASCII,
)
# amdgpu in Linux 5.14 to 5.18.
_OLD_MEMORY = re.compile(r"^(vram|gtt|cpu) mem:[ \t]*(\d{1,20}) kB", re.MULTILINE | re.ASCII)
_UNITS = {"": 1, "B": 1, "KiB": 2**10, "kB": 2**10, "MiB": 2**20, "GiB": 2**30}
_ON_THE_CARD = ("vram", "local")
_IN_RAM = ("system", "gtt", "cpu")


class Counter(NamedTuple):
    busy: int
    """In nanoseconds, or in the ticks of `clock` where there is one."""
    clock: int | None
    capacity: int


class Client(NamedTuple):
    """One opening of a GPU. Any number of descriptors, in any number of processes, may share it."""

    driver: str
    address: str
    id: str
    vram: int | None
    system: int | None
    counters: dict[str, Counter]


def parse(fdinfo: str) -> Client:
    # As pasted into a bug report, the lines may be indented.
    if "\n " in fdinfo:
        fdinfo = "\n".join(map(str.strip, fdinfo.splitlines()))
    fdinfo = f"\n{fdinfo}"
    names = dict(_NAME.findall(fdinfo))
    figures: dict[str, dict[str, int]] = {}
    for kind, name, number, unit in _FIGURE.findall(fdinfo):
        figures.setdefault(kind, {})[name] = int(number) * _UNITS.get(unit, 1)
    # drm-memory-* is the older name of drm-resident-*, and amdgpu prints both.
    memory = figures.get("memory", {}) | figures.get("resident", {})
    memory = memory or {name: int(size) * 1024 for name, size in _OLD_MEMORY.findall(fdinfo)}
    capacities, clocks = figures.get("engine-capacity", {}), figures.get("total-cycles", {})
    busy = {name: ticks for name, ticks in figures.get("cycles", {}).items() if name in clocks}
    counters = {name: Counter(ticks, clocks[name], capacities.get(name) or 1) for name, ticks in busy.items()}
    counters |= {name: Counter(ns, None, capacities.get(name) or 1) for name, ns in figures.get("engine", {}).items()}
    client = names.get("client-id") or names.get("pasid", "")
    vram, system = _total(memory, _ON_THE_CARD), _total(memory, _IN_RAM)
    return Client(names.get("driver", ""), names.get("pdev", ""), client, vram, system, counters)


def _total(memory: dict[str, int], regions: tuple[str, ...]) -> int | None:
    sizes = [size for region, size in memory.items() if region.startswith(regions)]
    return sum(sizes) if sizes else None
