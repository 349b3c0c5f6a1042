"""Stands in for a machine, its kubelet and the node controller, in simulated time."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field

from ansible_collections.metalwake.k8s.plugins.module_utils import names
from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.client import Object
from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.nodes import is_ready, taints
from ansible_collections.metalwake.k8s.plugins.module_utils.power.config import PowerConfig
from ansible_collections.metalwake.k8s.plugins.module_utils.power.control import PowerControl, PowerReading
from ansible_collections.metalwake.k8s.plugins.module_utils.power.errors import Held, NoAnswer
from ansible_collections.metalwake.k8s.plugins.module_utils.power.holds import Hold
from lab.samples import make_node
from lab.simulation.cluster import SimulatedApi, merged

GPU = "nvidia.com/gpu"
HARD, SOFT = names.AUTOSCALER_HARD_TAINT, names.AUTOSCALER_SOFT_TAINT
UNREACHABLE = "node.kubernetes.io/unreachable"
NODE_GRACE, SHUTDOWN_SECONDS, PLUGIN_SECONDS, KUBELET_SECONDS = 50, 20, 10, 10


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


@dataclass(eq=False)
class Box:
    api: SimulatedApi = field(repr=False)
    clock: Callable[[], float] = field(repr=False)
    name: str
    has_bmc: bool
    on: bool
    firewalled: bool = False  # Its kubelet reports, and our probes and logins get no answer.
    faults: Faults = field(default_factory=Faults)
    boot_seconds: float = 30
    controller_lag: float = 0
    boots: int = 0
    power_offs: int = 0
    switched_at: float = 0
    switched_by: str = "outside"
    off_at: float | None = None
    _reported_at: float = 0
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
    def on_the_network(self) -> bool:
        """Its firmware is silent, and sshd comes before the kubelet."""
        return self.on and self._age >= self.boot_seconds - KUBELET_SECONDS and not self.faults.unplugged

    @property
    def lets_us_in(self) -> bool:
        return self.on_the_network and not self.firewalled and self.off_at is None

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

    def reboot(self) -> None:
        if self.on and self.off_at is None:
            self.switched_at, self.boots = self.clock(), self.boots + 1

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
        if self.api.up:
            self._report()
        else:
            # A node controller that comes back gives every Node its time again.
            self._reported_at = self.clock()

    def _register(self, *, ready: bool) -> None:
        node = make_node(self.name, ready=ready, allocatable={GPU: "1"})
        node["status"]["nodeInfo"]["bootID"] = f"boot-{self.boots}"
        self.api.put("nodes", node)

    def _report(self) -> None:
        reports = self.on_the_network and self._age >= self.boot_seconds and not self.faults.kubelet_broken
        if not self.has_node:
            # A kubelet registers its Node only when it starts.
            if reports and self._reported_at < self.switched_at + self.boot_seconds:
                self._register(ready=True)
            return
        if reports:
            self._reported_at = self.clock()
            gpus = {GPU: str(int(self._age >= self.boot_seconds + PLUGIN_SECONDS and not self.faults.plugin_broken))}
            status = self.node["status"]
            if (status["nodeInfo"]["bootID"], status["allocatable"][GPU]) != (f"boot-{self.boots}", gpus[GPU]):
                self.edit(
                    {"status": {"nodeInfo": {"bootID": f"boot-{self.boots}"}, "capacity": gpus, "allocatable": gpus}}
                )
        if self.ready != reports and (reports or self.clock() - self._reported_at >= NODE_GRACE):
            ready = {"type": "Ready", "status": "True" if reports else "Unknown", "lastTransitionTime": self.clock()}
            self.edit({"status": {"conditions": [ready]}})
        if not self.ready or self._age >= self.boot_seconds + self.controller_lag:
            self.taint(UNREACHABLE, present=not self.ready)


class BoxControl(PowerControl):
    """The real reading of probes, over a simulated BMC and network."""

    def __init__(
        self, box: Box, config: PowerConfig, by: str, on_boot: Callable[[], None], on_power_off: Callable[[], None]
    ) -> None:
        super().__init__(config, str)
        self._box, self._by, self._on_boot, self._on_power_off = box, by, on_boot, on_power_off

    def probe(self, network: Callable[[], bool | None] | None = None) -> PowerReading:
        return super().probe(lambda: self._box.on_the_network and not self._box.firewalled)

    def switch_state(self) -> bool | None:
        if self._box.faults.bmc_dead:
            raise NoAnswer("its BMC does not answer")
        return self._box.on

    def holds(self) -> list[Hold]:
        if not self._box.lets_us_in:
            raise NoAnswer("no SSH connection")
        return [Hold("login", "someone is logged in")] if self._box.faults.login else []

    def power_on(self) -> None:
        self._box.send_power_on(self._by, self._on_boot)

    def power_off(self, *, force: bool = False, again: bool = False) -> None:
        box = self._box
        if holds := self.holds():
            raise Held(holds)
        if box.has_bmc:
            self.switch_state()
        self._on_power_off()
        box.power_offs += 1
        if not box.faults.will_not_stop:
            box.off_at = box.clock() + SHUTDOWN_SECONDS
