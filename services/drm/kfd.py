"""ROCm's work, which goes through the compute driver KFD and adds no engine time to fdinfo."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from ..gpus.readings import GpuProcess
from .files import CardFiles, names_in, read_text, whole_number
from .location import Location, resolve


class Kfd:
    """One card's part of KFD's data."""

    def __init__(self, location: Location) -> None:
        self._location = location
        self._folder = resolve(location.root, "sys/class/kfd/kfd")
        self._files = CardFiles()

    def partitions(self) -> tuple[str, ...]:
        """The platform devices of a partitioned card, and their render nodes."""
        nodes = {f"renderD{minor}" for minor in self._nodes().values()}
        return tuple(name for device, node in self._platform_nodes if node in nodes for name in (device, node))

    def added_to(self, processes: Iterable[GpuProcess], *, may_touch: bool) -> tuple[GpuProcess, ...]:
        by_pid = {process.pid: process for process in processes}
        pids = [name for name in names_in(f"{self._folder}/proc") if name.isdecimal()]
        ids = self._ids(pids) if pids else []
        for pid in pids:
            folder = f"{self._folder}/proc/{pid}"
            # A ROCm process has these files for every GPU that it can see, used or not.
            if not (vram := sum(whole_number(read_text(f"{folder}/vram_{one}")) or 0 for one in ids)):
                continue
            paths = [f"{folder}/stats_{one}/cu_occupancy" for one in ids if may_touch]
            units = [number for path in paths if (number := whole_number(read_text(path))) is not None]
            known = by_pid.get(int(pid)) or GpuProcess(int(pid), None)
            # fdinfo may count the same memory, so the two are not added.
            most = max(vram, known.memory_bytes or 0)
            by_pid[known.pid] = replace(known, memory_bytes=most, compute_units=sum(units) if units else None)
        return tuple(by_pid.values())

    def _ids(self, pids: list[str]) -> list[str]:
        if nodes := self._nodes():
            return list(nodes)
        # The kernel shows the topology only to a container that may open the card. With one card, we do not need it.
        if self._location.alone:
            names = {name for pid in pids for name in names_in(f"{self._folder}/proc/{pid}")}
            return [name.removeprefix("vram_") for name in names if name.startswith("vram_")]
        return []

    def _nodes(self) -> dict[str, int]:
        """The render minor of each of the card's KFD ids."""
        return self._files.seldom("topology", self._read_topology)

    def _read_topology(self) -> dict[str, int]:
        found, folder = {}, f"{self._folder}/topology/nodes"
        for node in names_in(folder):
            lines = read_text(f"{folder}/{node}/properties").splitlines()
            told = defaultdict(
                int, {key: whole_number(rest) or 0 for key, _, rest in (x.partition(" ") for x in lines)}
            )
            place, minor = told["location_id"], told["drm_render_minor"]
            # The function's bits number the partitions.
            slot = f"{told['domain']:04x}:{place >> 8:02x}:{place >> 3 & 31:02x}."
            is_ours = f"renderD{minor}" in self._location.nodes or self._location.address.startswith(slot)
            if minor > 0 and is_ours and (gpu_id := whole_number(read_text(f"{folder}/{node}/gpu_id"))):
                found[str(gpu_id)] = minor
        return found

    @cached_property
    def _platform_nodes(self) -> list[tuple[str, str]]:
        nodes = Path(self._location.root).glob("sys/devices/platform/amdgpu_xcp*/drm/renderD*")
        # AMD's device plugin takes the folder's name as the device's ID.
        return sorted((node.parents[1].name, node.name) for node in nodes)
