"""The autoscaler service's config file. A machine that is not in it is never touched."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated, Any, TypeVar

import msgspec

from .amounts import is_quantity, unit_mistake
from .cluster.quantity import parse_quantity
from .config_values import convert, read_config
from .engine.node import Taint
from .engine.timing import Seconds, Timing
from .errors import MetalwakeError
from .power.config import PowerConfig, WakeOnLan
from .repair.config import RepairConsent, RepairLimits
from .schedule import Limits, Period, Schedule, Size, periods

FORMAT_VERSION = 1
MAX_BYTES = 4 << 20
MAX_MACHINES = 5000
_MOST_NODE_FILES = 100

_DNS_LABEL = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?"
GroupId = Annotated[str, msgspec.Meta(min_length=1, max_length=253)]
Quantity = int | float | str


class _Section(msgspec.Struct, rename="camel", forbid_unknown_fields=True, omit_defaults=True):
    """A ValueError from `__post_init__` reaches the user with the name of the entry."""


class Group(_Section):
    id: GroupId
    min_size: Size = 0
    max_size: Size = MAX_MACHINES
    unneeded_seconds: Seconds | None = None
    spare: Size = 0
    schedule: Schedule | None = None

    def __post_init__(self) -> None:
        if self.min_size > self.max_size:
            raise ValueError(f"minSize {self.min_size} is above maxSize {self.max_size}")

    @property
    def usual_limits(self) -> Limits:
        """The group's limits outside its schedule's windows."""
        return Limits(self.min_size, self.max_size, self.spare)

    @property
    def keeps_machines_warm(self) -> bool:
        windows = self.schedule.windows if self.schedule else ()
        return bool(self.spare) or any(window.spare or window.min_size for window in windows)

    def periods(self, now: float) -> Iterator[Period]:
        return periods(self.usual_limits, self.schedule, now)

    def period_at(self, now: float) -> Period:
        """The group's limits now, and when they next change."""
        return next(self.periods(now))


class MachineConfig(_Section):
    """`cpu`, `memory`, `resources`, `labels` and `taints` describe the machine where its Node does not."""

    hostname: str
    group: str = ""
    ip: str = ""
    mac: Any = None
    cpu: Quantity = 0
    memory: Quantity = 0
    resources: dict[str, Quantity] = {}
    labels: dict[str, str] = {}
    taints: list[Taint] = []
    watts: Annotated[float, msgspec.Meta(ge=0, le=1e6)] = 0
    power: PowerConfig = msgspec.field(default_factory=PowerConfig)
    sleeps: bool = True  # If false, the machine is in no group and is only repaired.
    repair: RepairConsent | None = None

    def __post_init__(self) -> None:
        if len(self.hostname) > 253 or not re.fullmatch(rf"{_DNS_LABEL}(\.{_DNS_LABEL})*", self.hostname):
            raise ValueError("Its hostname must be its Node's name, in lower case as `kubectl get nodes` prints it")
        if self.mac is not None:
            if self.power.wake_on_lan:
                raise ValueError("Give `mac` or `power.wakeOnLan`, not both")
            self.power.wake_on_lan = [WakeOnLan(self.mac)]
        if not self.sleeps and (self.group or self.repair is None):
            raise ValueError("With `sleeps: false` it needs `repair: {}`, and no `group`")
        if self.repair is not None and not (self.power.can_reboot or self.power.can_power_cycle):
            raise ValueError("Its repair needs `power.ssh` with `reboots: true`, or a way to power it off and on")
        if self.sleeps and not self.power.can_power_on:
            raise ValueError("It has no way to be woken. Give it a `mac`, or a BMC or command under `power`")
        for name, amount in self.allocatable.items():
            if not is_quantity(amount):
                raise ValueError(
                    f"{name} is {amount!r}, which is not a quantity. Write it as Kubernetes does: 4, 3500m, 16Gi"
                )

    @property
    def allocatable(self) -> dict[str, str]:
        given = {"cpu": self.cpu, "memory": self.memory, "pods": 110, **self.resources}
        return {name: str(amount) for name, amount in given.items()}

    @property
    def devices(self) -> frozenset[str]:
        return frozenset(name for name, amount in self.resources.items() if "/" in name and parse_quantity(str(amount)))

    @property
    def needed_devices(self) -> dict[str, str]:
        """How many of each device a repair insists on. That is 0 for one that is wholly optional."""
        optional = self.repair.optional_devices if self.repair else {}
        counts = {name: int(parse_quantity(str(self.resources[name]))) for name in self.devices}
        return {name: str(max(0, count - optional.get(name, 0))) for name, count in counts.items()}


class Upkeep(_Section):
    """Settings for the wakes that keep the cluster in order. A value of 0 switches that kind of wake off."""

    rollout_time: Annotated[float, msgspec.Meta(ge=0, le=7 * 86400, description="seconds")] = 1800
    certificate_life: Annotated[float, msgspec.Meta(ge=0, le=100 * 365 * 86400, description="seconds")] = 365 * 86400


class Config(msgspec.Struct, kw_only=True):
    groups: list[Group]
    machines: list[MachineConfig]
    timing: Timing = msgspec.field(default_factory=Timing)
    repair: RepairLimits = msgspec.field(default_factory=RepairLimits)
    upkeep: Upkeep = msgspec.field(default_factory=Upkeep)
    gpu_label: str = ""
    namespace: str = ""
    dry_run: bool = False


class _File(_Section):
    """Entries are converted one by one, so that an error names the entry and not its index."""

    nodes: list[dict[str, Any]]
    version: int = FORMAT_VERSION
    node_group: dict[str, Any] | None = None
    node_groups: list[dict[str, Any]] = []
    timing: Timing = msgspec.field(default_factory=Timing)
    repair: RepairLimits = msgspec.field(default_factory=RepairLimits)
    upkeep: Upkeep = msgspec.field(default_factory=Upkeep)
    gpu_label: str = ""
    namespace: str = ""
    dry_run: bool = False


class _NodeFile(_Section):
    nodes: list[dict[str, Any]]


_T = TypeVar("_T")


def _convert_each(entries: list[dict[str, Any]], kind: type[_T], what: str, name_key: str) -> list[_T]:
    return [convert(entry, kind, f"{what} {_name(entry.get(name_key)) or n}") for n, entry in enumerate(entries, 1)]


def _name(value: object) -> str:
    # YAML joins a line that is indented too far, which may be a password's, to the value above it.
    return value if isinstance(value, str) and re.fullmatch(r"[-\w.]{1,253}", value) else ""


def _refuse_too_many(count: int, what: str) -> None:
    if count > MAX_MACHINES:
        raise MetalwakeError(f"{what} has {count} entries, and the limit is {MAX_MACHINES}")


def _refuse_repeats(what: str, owners: Iterable[tuple[str, str]]) -> None:
    seen: dict[str, str] = {}
    for value, owner in owners:
        if value in seen:
            raise MetalwakeError(f"{seen[value]} and {owner} have the same {what}, {value}")
        seen[value] = owner


def parse(data: object) -> Config:
    version = data.get("version") if isinstance(data, dict) else None
    if version is not None and convert(version, int, "version") > FORMAT_VERSION:
        raise MetalwakeError(f"it has format {version}, and this Metalwake reads up to {FORMAT_VERSION}. Upgrade it")
    file = convert(data, _File, "at the top level")
    _refuse_too_many(len(file.nodes), "`nodes`")
    entries = file.node_groups if file.node_group is None else [file.node_group, *file.node_groups]
    _refuse_too_many(len(entries), "`nodeGroups`")
    groups = _convert_each(entries, Group, "group", "id")
    machines = _convert_each(file.nodes, MachineConfig, "node", "hostname")
    sleepers = [machine for machine in machines if machine.sleeps]
    if not groups and (sleepers or not machines):
        raise MetalwakeError("it has no group. Add `nodeGroup`, or a list `nodeGroups`")
    _refuse_repeats("id", ((group.id, f"group {n}") for n, group in enumerate(groups, 1)))
    _refuse_repeats("hostname", ((machine.hostname, f"node {n}") for n, machine in enumerate(machines, 1)))
    # A card on several subnets is listed once for each.
    macs = ((mac, f"node {one.hostname}") for one in machines for mac in {nic.mac for nic in one.power.wake_on_lan})
    _refuse_repeats("MAC", macs)
    _refuse_repeats("way to be powered off", (pair for one in machines for pair in _power_off_targets(one)))
    ids = [group.id for group in groups]
    known = set(ids)
    for machine in sleepers:
        machine.group = machine.group or (ids[0] if len(ids) == 1 else "")
        if machine.group not in known:
            raise MetalwakeError(f"node {machine.hostname}: its `group` must be one of {', '.join(ids)}")
    return Config(
        groups=groups,
        machines=machines,
        timing=file.timing,
        repair=file.repair,
        upkeep=file.upkeep,
        gpu_label=file.gpu_label,
        namespace=file.namespace,
        dry_run=file.dry_run,
    )


def _power_off_targets(machine: MachineConfig) -> Iterable[tuple[str, str]]:
    """A pasted entry that kept its neighbour's address would check one machine's pods and switch off the other."""
    power, owner = machine.power, f"node {machine.hostname}"
    if power.ssh:
        yield f"SSH to {power.ssh.host}:{power.ssh.port}", owner
    if power.ipmi:
        yield f"IPMI at {power.ipmi.host}:{power.ipmi.port}", owner
    if power.redfish:
        yield f"Redfish at {power.redfish.url.rstrip('/')} {power.redfish.system}".strip(), owner


def load(path: Path) -> Config:
    try:
        data = _read(path)
        if isinstance(data, dict) and "nodeFiles" in data:
            _add_node_files(data, path.parent)
        return parse(data)
    except OSError as error:
        raise MetalwakeError(f"Cannot read the config {path}: {error.strerror}. Name it with --config.") from error
    except MetalwakeError as error:
        raise MetalwakeError(f"The config {path} is refused: {error}") from error


def _read(path: Path) -> object:
    with path.open("rb") as file:
        content = file.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise MetalwakeError(f"it is larger than the limit of {MAX_BYTES >> 20} MiB")
    return read_config(content)


def _add_node_files(data: dict[str, Any], folder: Path) -> None:
    names = convert(data.pop("nodeFiles") or [], list[str], "nodeFiles")
    if len(names) > _MOST_NODE_FILES:
        raise MetalwakeError(f"`nodeFiles` has {len(names)} entries, and the limit is {_MOST_NODE_FILES}")
    nodes = data["nodes"] = convert({"nodes": data.get("nodes") or []}, _NodeFile, "at the top level").nodes
    for name in names:
        try:
            nodes += convert(_read(folder / name), _NodeFile, "at the top level").nodes
        except OSError as error:
            raise MetalwakeError(f"cannot read {folder / name}, which `nodeFiles` names: {error.strerror}") from error
        except MetalwakeError as error:
            raise MetalwakeError(f"its file {name}: {error}") from error
        _refuse_too_many(len(nodes), "`nodes`, with those of `nodeFiles`,")


def likely_mistakes(config: Config) -> list[str]:
    """Values that are probably mistakes.

    The file is not refused for them, because sleeping machines still need the service.
    """
    sizes = Counter(machine.group for machine in config.machines)
    found = [
        f"group {group.id}: minSize is {group.min_size}, but it has only {sizes[group.id]} machines, so none of them "
        f"ever sleeps. Lower it to {sizes[group.id]} or less, or add machines"
        for group in config.groups
        if group.min_size > sizes[group.id]
    ]
    found += [
        f"group {group.id}: {mistake}" for group in config.groups for mistake in size_mistakes(group, sizes[group.id])
    ]
    for machine in config.machines:
        mistakes = ((name, unit_mistake(name, amount)) for name, amount in machine.allocatable.items())
        found += [f"node {machine.hostname}: {name} {mistake}" for name, mistake in mistakes if mistake]
    return found


def size_mistakes(group: Group, machine_count: int) -> Iterator[str]:
    """Spares and scheduled minimums that the group can never reach."""
    windows = group.schedule.windows if group.schedule else []
    most = min(machine_count, max([group.max_size, *(window.max_size or 0 for window in windows)]))
    wanted = {"`spare`": group.spare}
    for number, window in enumerate(windows, 1):
        wanted |= {
            f"`spare` of window {number}": window.spare or 0,
            f"the minimum of window {number}": window.min_size or 0,
        }
    for what, size in wanted.items():
        if size > most:
            yield f"{what} is {size}, but at most {most} of its machines can be on. Lower it, or allow more machines"


def describe_config(config: Config) -> str:
    lines = []
    by_group = defaultdict(list)
    for machine in config.machines:
        by_group[machine.group].append(machine)
    for group in config.groups:
        machines = by_group[group.id]
        lines.append(
            f"{group.id}: {min(group.min_size, len(machines))} to {min(group.max_size, len(machines))} machines on"
            + (f", {group.spare} spare" if group.spare else "")
            + (f", or as its schedule says by the clock of {group.schedule.time_zone}" if group.schedule else "")
        )
        for machine in machines:
            facts = [f"{name}={amount}" for name, amount in machine.allocatable.items()]
            facts += [f"{nic.mac} via {nic.broadcast}:{nic.port}" for nic in machine.power.wake_on_lan]
            lines.append(
                f"  {machine.hostname}: {', '.join(facts)}{'' if machine.power.can_power_off else ', wake-only'}"
            )
    if repaired := [machine.hostname for machine in config.machines if machine.repair is not None]:
        lines.append(f"May be repaired: {', '.join(repaired)}")
    return "\n".join(lines)
