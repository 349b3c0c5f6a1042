"""Stands in for a machine, its kubelet and the node controller, in simulated time."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

from ansible_collections.metalwake.k8s.plugins.module_utils import names
from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.client import Object
from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.nodes import condition, is_ready, taints
from lab.samples import make_node
from lab.simulation.cluster import SimulatedApi, merged

GPU = "nvidia.com/gpu"
HARD, SOFT = names.AUTOSCALER_HARD_TAINT, names.AUTOSCALER_SOFT_TAINT
UNREACHABLE = "node.kubernetes.io/unreachable"
NODE_GRACE, SHUTDOWN_SECONDS, PLUGIN_SECONDS, KUBELET_SECONDS = 50, 20, 10, 10
Symptom = Literal["GPU", "hardware", "missing GPU", "kubelet", "hung"]
Cure = Literal["reboot", "power cycle", "person"]


@dataclass
class Faults:
    login: bool = False
    will_not_boot: bool = False
    will_not_stop: bool = False
    bmc_dead: bool = False
    unplugged: bool = False  # Neither its kubelet nor a probe gets through.
    plugin_broken: bool = False
    kubelet_broken: bool = False
    packets_to_lose: int = 0


@dataclass(frozen=True)
class Breakdown:
    """What repair is for. It shows `after` that many seconds of each boot, until it is cured."""

    kind: Symptom
    cure: Cure = "reboot"
    after: float = 0
    message: str = "GPU 0 is broken"


@dataclass(eq=False)
class Box:
    api: SimulatedApi = field(repr=False)
    clock: Callable[[], float] = field(repr=False)
    name: str
    has_bmc: bool
    on: bool
    firewalled: bool = False  # Its kubelet reports, and our probes and logins get no answer.
    faults: Faults = field(default_factory=Faults)
    breakdown: Breakdown | None = None
    monitored: bool = False  # It has the detector's GPU conditions.
    boot_seconds: float = 30
    controller_lag: float = 0
    boots: int = 0
    power_offs: int = 0
    reboots: int = 0  # That we asked for.
    switched_at: float = 0
    switched_by: str = "outside"
    off_at: float | None = None
    reboot_at: float | None = None
    _reported_at: float = 0
    _detector_boot: int = -1
    _on_its_way: tuple[str, Callable[[], None]] | None = None

    def __post_init__(self) -> None:
        self._register(ready=self.on)
        self._reported_at = self.clock() if self.on else 0

    @property
    def node(self) -> Object:
        return self.api.objects["nodes"][self.name]

    @property
    def has_node(self) -> bool:
        return self.name in self.api.objects["nodes"]

    @property
    def annotations(self) -> Object:
        return dict(self.node["metadata"]["annotations"]) if self.has_node else {}

    @property
    def ready(self) -> bool:
        return self.has_node and is_ready(self.node)

    @property
    def open_to_pods(self) -> bool:
        return self.ready and not (
            self.tainted() or self.tainted(UNREACHABLE) or self.node["spec"].get("unschedulable")
        )

    @property
    def has_gpu(self) -> bool:
        return bool(self.node["status"]["allocatable"][GPU] == "1")

    @property
    def has_work(self) -> bool:
        return self.name in self.api.pods

    @property
    def boot_id(self) -> str:
        return f"boot-{self.boots}"

    @property
    def symptom(self) -> str:
        breakdown = self.breakdown
        shows = breakdown and self.on and (not breakdown.after or self._age >= self.boot_seconds + breakdown.after)
        return breakdown.kind if breakdown and shows else ""

    @property
    def on_the_network(self) -> bool:
        """Its firmware is silent, and sshd comes before the kubelet."""
        is_up = self.on and self._age >= self.boot_seconds - KUBELET_SECONDS
        return is_up and not self.faults.unplugged and self.symptom != "hung"

    @property
    def lets_us_in(self) -> bool:
        return self.on_the_network and not self.firewalled and self.off_at is None and self.reboot_at is None

    @property
    def _age(self) -> float:
        return self.clock() - self.switched_at

    def edit(self, patch: Object) -> None:
        if self.has_node and (changed := merged(self.node, patch)) != self.node:
            self.api.put("nodes", changed)

    def annotate(self, key: str, value: str | None) -> None:
        self.edit({"metadata": {"annotations": {key: value}}})

    def tainted(self, key: str = HARD) -> bool:
        return self.has_node and any(taint["key"] == key for taint in taints(self.node))

    def taint(self, key: str = HARD, *, present: bool = True, cordon: bool = False) -> None:
        if self.has_node and self.tainted(key) != present:
            others = [taint for taint in taints(self.node) if taint["key"] != key]
            spec: Object = {"taints": [*others, {"key": key, "effect": "NoSchedule"}] if present else others}
            self.edit({"spec": {**spec, "unschedulable": True} if cordon else spec})

    def switch(self, on: bool, by: str = "outside") -> None:
        if on != self.on and not (on and self.faults.will_not_boot):
            self.on, self.switched_at, self.switched_by, self.off_at = on, self.clock(), by, None
            self.boots += on
            self.api.pods.pop(self.name, None)
            self._end_boot("reboot", "power cycle")

    def reboot(self) -> None:
        if self.on and self.off_at is None:
            self.switched_at, self.boots = self.clock(), self.boots + 1
            self._end_boot("reboot")

    def _end_boot(self, *cures: str) -> None:
        self.reboot_at = None
        if self.breakdown and self.breakdown.cure in cures:
            self.breakdown = None

    def send_power_on(self, by: str, on_boot: Callable[[], None]) -> None:
        """The request takes until the next moment to arrive."""
        if self.faults.packets_to_lose:
            self.faults.packets_to_lose -= 1
        else:
            self._on_its_way = by, on_boot

    def live(self) -> None:
        if self._on_its_way:
            (by, on_boot), self._on_its_way = self._on_its_way, None
            if not (self.on or self.faults.will_not_boot):
                on_boot()
                self.switch(True, by)
        if self.off_at is not None and self.clock() >= self.off_at:
            self.switch(False, "us")
        if self.reboot_at is not None and self.clock() >= self.reboot_at:
            self.reboot()
        if self.api.up:
            self._report()
        else:
            # A node controller that comes back gives every Node its time again.
            self._reported_at = self.clock()

    def _register(self, *, ready: bool) -> None:
        node = make_node(self.name, ready=ready, allocatable={GPU: "1"})
        node["status"]["nodeInfo"]["bootID"] = self.boot_id
        self.api.put("nodes", node)

    def _report(self) -> None:
        reports = self.on_the_network and self._age >= self.boot_seconds and not self.faults.kubelet_broken
        reports = reports and self.symptom != "kubelet"
        if not self.has_node:
            # A kubelet registers its Node only when it starts.
            if reports and self._reported_at < self.switched_at + self.boot_seconds:
                self._register(ready=True)
            return
        if reports:
            self._reported_at = self.clock()
            pods_run = self._age >= self.boot_seconds + PLUGIN_SECONDS
            gpus = {GPU: str(int(pods_run and not self.faults.plugin_broken and not self.symptom))}
            if self.monitored and pods_run:
                self._report_health()
            status = self.node["status"]
            if (status["nodeInfo"]["bootID"], status["allocatable"][GPU]) != (self.boot_id, gpus[GPU]):
                self.edit({"status": {"nodeInfo": {"bootID": self.boot_id}, "capacity": gpus, "allocatable": gpus}})
        if self.ready != reports and (reports or self.clock() - self._reported_at >= NODE_GRACE):
            ready = {"type": "Ready", "status": "True" if reports else "Unknown", "lastTransitionTime": self.clock()}
            self._set_condition(ready)
        if not self.ready or self._age >= self.boot_seconds + self.controller_lag:
            self.taint(UNREACHABLE, present=not self.ready)

    def _report_health(self) -> None:
        """The conditions of the last boot stand until the detector has started."""
        is_new, self._detector_boot = self._detector_boot != self.boots, self.boots
        ready_since = str(condition(self.node, "Ready").get("lastTransitionTime"))
        for name, symptom in (("GPUUnavailable", "GPU"), ("GPUHardwareFault", "hardware")):
            known, status = condition(self.node, name), str(self.symptom == symptom)
            if is_new or known.get("status") != status:
                now = self.clock()
                stamps = {"lastTransitionTime": now, "lastHeartbeatTime": now}
                message = self.breakdown.message if self.breakdown else ""
                self._set_condition({"type": name, "status": status, "message": message, **stamps})
            elif str(known["lastHeartbeatTime"]) < ready_since:
                self._set_condition({**known, "lastHeartbeatTime": self.clock()})

    def _set_condition(self, new: Object) -> None:
        others = [one for one in self.node["status"]["conditions"] if one["type"] != new["type"]]
        self.edit({"status": {"conditions": [new, *others]}})
