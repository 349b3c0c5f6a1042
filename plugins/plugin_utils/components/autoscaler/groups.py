"""Sorting machines into node groups. Cluster Autoscaler judges a group by one member, so members must be alike."""

from __future__ import annotations

import itertools
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from ....module_utils.cluster.client import Object
from ....module_utils.cluster.diff import checksum
from ....module_utils.cluster.quantity import parse_quantity
from ....module_utils.engine.node import NodeView, view_of
from ....module_utils.engine.record import Phase
from ....module_utils.errors import MetalwakeError
from ....module_utils.names import GPU_RESOURCE_DOMAINS, GPU_VENDORS, GROUP_LABEL, MAY_REPAIR_LABEL, PREFIX, gpu_label
from ...site import SiteMachine
from ..gpu_health.settings import GpuHealthSettings
from .settings import GroupSettings, WindowSettings

GPU_LABEL = f"{PREFIX}/autoscaler-gpu"
# A checksum of what the machine was like when it was grouped. It shows which machine of a group has changed.
SHAPE_ANNOTATION = f"{PREFIX}/group-shape"

# Each GPU resource's vendor, and the first Cluster Autoscaler that is known to count it.
_KNOWN_GPUS = {
    "nvidia.com/gpu": ("nvidia", (0, 0)),
    "amd.com/gpu": ("amd", (34, 5)),
    "gpu.intel.com/xe": ("intel", (35, 2)),
}
_LABEL_VALUE = r"[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"
_PRIORITY_WITH_GPU, _PRIORITY_WITHOUT_GPU = 10, 20

Devices = Mapping[str, int]


@dataclass
class NodeGroup:
    name: str
    machines: list[SiteMachine]
    overrides: GroupSettings

    @property
    def priority(self) -> int:
        """Unless the user says otherwise, a GPU machine is not woken for work that a plain one can do."""
        usual = _PRIORITY_WITH_GPU if any(map(_vendors, self.machines)) else _PRIORITY_WITHOUT_GPU
        return usual if self.overrides.priority is None else self.overrides.priority

    def config(self) -> Object:
        entry: Object = {
            "id": self.name,
            "minSize": self.overrides.min_size or 0,
            "maxSize": len(self.machines) if self.overrides.max_size is None else self.overrides.max_size,
        }
        schedule = self.overrides.schedule
        return entry | _those_set(
            unneededSeconds=self.overrides.unneeded_time,
            spare=self.overrides.spare,
            schedule=schedule and {"timeZone": schedule.time_zone, "windows": list(map(_window, schedule.windows))},
        )


def _window(window: WindowSettings) -> Object:
    sizes = {"minSize": window.min_size, "maxSize": window.max_size, "spare": window.spare}
    return _those_set(days=window.days, start=window.start, end=window.end, **sizes)


def _those_set(**values: object) -> Object:
    return {key: value for key, value in values.items() if value is not None}


def devices_of(machine: SiteMachine, known: Devices | None) -> dict[str, int]:
    """Its extended resources. A Node forgets them while it boots, so only a running one can change what is `known`."""
    view = view_of(machine.node)
    running = machine.awake and (view.marks.record is None or view.marks.record.phase is Phase.ON)
    # A repair must not be told that a GPU which it is to bring back was never there.
    if known is not None and (not running or (machine.may_repair and view.gpu_fault)):
        return _without_removed_gpus(machine, view, known) if machine.may_repair and machine.reached else dict(known)
    # A device that was taken out of its plugin keeps its capacity for five minutes, and would be awaited at each wake.
    names = view.devices & view.working_devices if running else view.devices
    return {name: int(parse_quantity(view.allocatable[name])) for name in sorted(names)}


def _without_removed_gpus(machine: SiteMachine, view: NodeView, known: Devices) -> dict[str, int]:
    """Forget GPUs that were removed.

    Otherwise a machine that is handed back with one card fewer would be repaired for lacking it.
    """
    devices = dict(known)
    for vendor, domain in GPU_RESOURCE_DOMAINS.items():
        has_none = all(gpu["vendor"] != vendor for gpu in machine.hardware["gpus"])
        offered = sorted(name for name in view.devices & view.working_devices if name.startswith(domain))
        forgets = vendor == "nvidia" and machine.settings(GpuHealthSettings()).forget_missing_gpus
        # Without the label it has no device plugin, so no restart could bring the resource back.
        if (has_none and gpu_label(vendor) not in machine.labels) or (forgets and offered):
            devices = {name: count for name, count in devices.items() if not name.startswith(domain)}
            devices |= {name: int(parse_quantity(view.allocatable[name])) for name in offered}
    return devices


def gpu_type(machine: SiteMachine, devices: Devices, image: str) -> str | None:
    """The value of GPU_LABEL. A node that has the label, but no GPU that Cluster Autoscaler knows, never counts as
    ready.
    """
    tag = re.search(r":v?1\.(\d+)\.(\d+)", image)
    version = (int(tag[1]), int(tag[2])) if tag else (0, 0)
    vendors = (vendor for resource, (vendor, since) in _KNOWN_GPUS.items() if resource in devices and version >= since)
    return next((machine.labels.get(gpu_label(vendor, "model")) or vendor for vendor in vendors), None)


def _vendors(machine: SiteMachine) -> list[str]:
    return [vendor for vendor in GPU_VENDORS if gpu_label(vendor) in machine.labels]


def _gibibytes(machine: SiteMachine) -> int:
    return round(machine.hardware["memory"]["total_bytes"] / (1 << 30))


def shape(machine: SiteMachine, devices: Devices) -> str:
    own_names = (machine.name, machine.labels.get("kubernetes.io/hostname"))
    ours = (GROUP_LABEL, GPU_LABEL, MAY_REPAIR_LABEL)
    labels = {k: v for k, v in machine.labels.items() if v not in own_names and k not in ours}
    taints = [(taint.key, taint.effect, taint.value) for taint in view_of(machine.node).lasting_taints]
    return checksum(machine.hardware["cpu"]["count"], _gibibytes(machine), dict(devices), labels, taints)


def _automatic(machines: Sequence[SiteMachine], devices: Mapping[str, Devices]) -> list[NodeGroup]:
    """Users' overrides go by a group's name, so a name stays with the machines that had it."""
    alike: dict[str, list[SiteMachine]] = defaultdict(list)
    for machine in machines:
        alike[shape(machine, devices[machine.name])].append(machine)
    names: dict[str, str] = {}
    taken: set[str] = set()
    for _rank, name, key in sorted(itertools.chain(*itertools.starmap(_bids, alike.items()))):
        if key not in names and name not in taken:
            names[key] = name
            taken.add(name)
    free_names: dict[str, Iterator[str]] = {}
    for key, members in alike.items():
        base = _base_name(members[0])
        names[key] = names.get(key) or next(free_names.setdefault(base, _free_names(base, taken)))
    return [NodeGroup(names[key], members, GroupSettings(name=names[key])) for key, members in alike.items()]


def _free_names(base: str, taken: set[str]) -> Iterator[str]:
    return (name for n in itertools.count(1) if (name := f"{base}-{n}" if n > 1 else base) not in taken)


def _base_name(machine: SiteMachine) -> str:
    return "-".join([*_vendors(machine), f"{machine.hardware['cpu']['count']}cpu", f"{_gibibytes(machine)}gi"])


def _bids(key: str, members: Sequence[SiteMachine]) -> Iterator[tuple[tuple[int, ...], str, str]]:
    """The automatic names that these similar machines have had. The bid that sorts first gets the name."""
    automatic = re.compile(rf"{re.escape(_base_name(members[0]))}(-\d+)?")
    for name in filter(automatic.fullmatch, {machine.labels.get(GROUP_LABEL, "") for machine in members}):
        holders = [machine.node for machine in members if machine.labels.get(GROUP_LABEL) == name]
        unchanged = sum(node["metadata"].get("annotations", {}).get(SHAPE_ANNOTATION) == key for node in holders)
        # With no checksum to go by, the majority keeps the name, and else those that have gained no label or taint.
        extras = len(members[0].labels) + len(view_of(members[0].node).lasting_taints)
        yield (-unchanged, -len(holders), extras), name, key


def group_machines(
    machines: Sequence[SiteMachine], devices: Mapping[str, Devices], overrides: Sequence[GroupSettings], hosts: set[str]
) -> list[NodeGroup]:
    """`overrides` is `autoscaler_groups`, and `hosts` is every host of the inventory."""
    wanted: dict[str, GroupSettings] = {}
    chosen: dict[str | None, str] = {}
    for entry in overrides:
        name = entry.name
        if name in wanted or not re.fullmatch(_LABEL_VALUE, name):
            raise MetalwakeError(
                f"autoscaler_groups: give {name!r} once, as up to 63 letters, digits and inner hyphens."
            )
        wanted[name] = entry
        for host in entry.hosts or []:
            if host not in hosts:
                raise MetalwakeError(f"autoscaler_groups: {name} lists {host}, which is not a host of the inventory.")
            if chosen.setdefault(host, name) != name:
                raise MetalwakeError(f"autoscaler_groups: {host} is in both {chosen[host]} and {name}. Keep one.")
    groups = {group.name: group for group in _automatic([m for m in machines if m.host not in chosen], devices)}
    automatic = ", ".join(groups) or "none"
    for name, entry in wanted.items():
        if name not in groups and entry.hosts is None:
            raise MetalwakeError(
                f"autoscaler_groups: {name} needs hosts, or the name of an automatic group: {automatic}."
            )
        groups.setdefault(name, NodeGroup(name, [], entry)).overrides = entry
    for machine in (one for one in machines if one.host in chosen):
        groups[chosen[machine.host]].machines.append(machine)
    return [group for _name, group in sorted(groups.items()) if group.machines]
