"""All that is read from the cluster to explain the fleet. Each kind of object is listed at most once."""

from __future__ import annotations

import statistics
from collections import Counter, defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

from ...module_utils.autoscaler_config import Config, Group, MachineConfig
from ...module_utils.cluster.client import DEPLOYMENT, EVENT, POD, Object
from ...module_utils.cluster.holds import is_work
from ...module_utils.cluster.nodes import is_ready
from ...module_utils.cluster.pods import describe_event
from ...module_utils.cluster.reservations import Reservation, reservations_on
from ...module_utils.durations import parse_duration
from ...module_utils.engine.claims import Claim, Want
from ...module_utils.engine.maintenance_note import MaintenanceSummary, summarize_maintenance
from ...module_utils.engine.node import NodeView, view_of
from ...module_utils.engine.record import Phase, Power, Record
from ...module_utils.engine.summary import Summary, summarize
from ...module_utils.engine.written_claims import claims_written_on, is_written_on_node
from ...module_utils.errors import MetalwakeError
from ...module_utils.history.activity import Activity, activity_of
from ...module_utils.history.timeline import is_being_written
from ...module_utils.names import APP_LABEL, AUTOSCALER_APP, GROUP_LABEL
from ...module_utils.schedule import Limits, Period
from ..components.autoscaler.stored_config import installed_config
from ..site import Site

_UNNEEDED_FLAG = "--scale-down-unneeded-time="


@dataclass(eq=False)
class SeenNode:
    """A Node, with what the service remembers of it and was told about it."""

    node: Object
    view: NodeView
    summary: Summary | None
    maintenance: MaintenanceSummary | None
    config: MachineConfig | None
    reservations: list[Reservation]
    unreadable_reservations: list[str]
    """What is wrong with each."""

    @property
    def name(self) -> str:
        return str(self.node["metadata"]["name"])

    @cached_property
    def record(self) -> Record:
        return self.view.marks.record or Record(power=Power(), sleeps=False)

    @property
    def sleeps(self) -> bool:
        return self.record.managed and self.record.sleeps

    @property
    def group(self) -> str:
        return self.config.group if self.config else self.view.labels.get(GROUP_LABEL, "")

    @cached_property
    def activity(self) -> Activity:
        if self.maintenance:
            return Activity.MAINTENANCE
        if self.summary is None:
            return Activity.ON if self.view.ready else Activity.FAILED
        return Activity.SHUT_DOWN if self.summary.state == Phase.SHUT_DOWN else activity_of(self.record)

    @property
    def is_coming(self) -> bool:
        """It is starting, and will then take pods."""
        return self.activity is Activity.WAKING and self.record.want in (None, Want.ON)

    @property
    def is_left_alone(self) -> bool:
        """Its Node is not the machine that the config describes, so the service does not switch it."""
        return self.record.reason.startswith("It is left alone")

    def claims(self, now: float) -> list[Claim]:
        """The present claims.

        While no service runs, the record keeps ended claims and lacks those written on the Node.
        """
        stored = [one for one in self.record.claims if not (0 < one.until <= now or is_written_on_node(one))]
        return [*stored, *claims_written_on(self.view, self.reservations)]


class Snapshot:
    def __init__(self, site: Site, now: float) -> None:
        self.site, self.now = site, now
        self.config_problem = ""
        self.config = self._read_config()
        configs = {one.hostname: one for one in self.config.machines} if self.config else {}
        self.groups: dict[str, Group] = {one.id: one for one in self.config.groups} if self.config else {}
        self.nodes = {node["metadata"]["name"]: _see(node, configs, now) for node in site.nodes}
        self.periods: dict[str, list[Period]] = {name: list(group.periods(now)) for name, group in self.groups.items()}
        """By group, its limits now and then those that its schedule brings."""
        self.pods = site.cluster.list(POD, fields="status.phase!=Succeeded")
        self.deployment = site.cluster.get(DEPLOYMENT, AUTOSCALER_APP, site.namespace)

    @cached_property
    def pods_on(self) -> dict[str, list[Object]]:
        """By node, the pods that a power-off would cut short."""
        found = defaultdict(list)
        for pod in filter(is_work, self.pods):
            found[pod["spec"].get("nodeName", "")].append(pod)
        return found

    @cached_property
    def group_sizes(self) -> Counter[str]:
        """How many machines of each group are on or waking."""
        counted = (one for one in self.nodes.values() if one.is_coming or (one.record.in_service and one.view.ready))
        return Counter(one.group for one in counted if one.sleeps)

    @cached_property
    def service_runs(self) -> bool:
        if self.deployment is None:
            return is_being_written(self.site.cluster, self.site.namespace, self.now)
        ours = (pod for pod in self.pods if pod["metadata"].get("labels", {}).get(APP_LABEL) == AUTOSCALER_APP)
        return any(is_ready(pod) and pod["metadata"]["namespace"] == self.site.namespace for pod in ours)

    @property
    def standstill(self) -> str:
        """Why no machine is woken or powered off at all."""
        if not self.service_runs:
            return "the autoscaler is not running"
        return "the autoscaler is in a dry run" if self.config and self.config.dry_run else ""

    def unneeded_seconds(self, group: str) -> float | None:
        """How long a machine must be idle before it is powered off."""
        if group in self.groups and self.groups[group].unneeded_seconds:
            return self.groups[group].unneeded_seconds
        containers = self.deployment["spec"]["template"]["spec"]["containers"] if self.deployment else []
        flags = [flag for one in containers for flag in one.get("args", []) if flag.startswith(_UNNEEDED_FLAG)]
        with suppress(MetalwakeError, IndexError):
            return parse_duration(flags[-1].removeprefix(_UNNEEDED_FLAG))
        return None

    def is_full(self, group: str, size: int) -> bool:
        return group in self.periods and size >= self.periods[group][0].limits.max_size

    def next_change(self, group: str, changes: Callable[[Limits], bool]) -> float:
        """When the group's schedule first has such limits. 0 if it never does."""
        pairs = pairwise(self.periods.get(group, ()))
        return next((earlier.until for earlier, later in pairs if changes(later.limits)), 0)

    def host_of(self, name: str) -> str:
        """The Node's name in the inventory, which is what playbooks take."""
        return self._hosts.get(name) or name

    def boot_seconds(self, machine: SeenNode) -> float:
        """Its last boot, or the usual one of its group. 0 if none is known."""
        return machine.record.boot_seconds or self._usual_boots.get(machine.group, 0)

    def warning_about(self, pod: Object) -> str:
        return describe_event(self._warnings.get(pod["metadata"]["uid"], {}))

    def refusal_for(self, pod: Object) -> str:
        """What Cluster Autoscaler said when it woke nothing for the pod."""
        return str(self._refusals.get(pod["metadata"]["uid"], {}).get("message", ""))

    @cached_property
    def _hosts(self) -> dict[str, str | None]:
        return {machine.name: machine.host for machine in self.site.machines}

    @cached_property
    def _usual_boots(self) -> dict[str, float]:
        boots: dict[str, list[float]] = defaultdict(list)
        for one in self.nodes.values():
            boots[one.group] += [one.record.boot_seconds] if one.record.boot_seconds else []
        return {group: statistics.median(times) for group, times in boots.items() if times}

    @cached_property
    def _warnings(self) -> dict[str, Object]:
        return self._latest_events("type=Warning")

    @cached_property
    def _refusals(self) -> dict[str, Object]:
        return self._latest_events("reason=NotTriggerScaleUp")

    def _latest_events(self, selector: str) -> dict[str, Object]:
        events = self.site.cluster.list(EVENT, fields=f"involvedObject.kind=Pod,{selector}")
        events.sort(key=lambda event: event.get("lastTimestamp") or "")
        return {event["involvedObject"].get("uid", ""): event for event in events}

    def _read_config(self) -> Config | None:
        try:
            return installed_config(self.site.cluster, self.site.namespace)
        except MetalwakeError as error:
            self.config_problem = str(error)
            return None


def _see(node: Object, configs: dict[str, MachineConfig], now: float) -> SeenNode:
    metadata = node["metadata"]
    reservations = reservations_on(metadata.get("annotations") or {}, now)
    summaries = summarize(node), summarize_maintenance(node, now)
    return SeenNode(node, view_of(node), *summaries, configs.get(metadata["name"]), *reservations)
