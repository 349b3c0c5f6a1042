"""Stands in for a machine and its kubelet. Its network card is a UDP socket on loopback, its power a word in a file."""

from __future__ import annotations

import itertools
import socket
import time
from collections.abc import Container, Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.client import NODE, Cluster, Object
from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.nodes import edit_node, taints
from ansible_collections.metalwake.k8s.plugins.module_utils.engine.node import view_of
from ansible_collections.metalwake.k8s.plugins.module_utils.engine.record import Phase
from ansible_collections.metalwake.k8s.plugins.module_utils.names import AUTOSCALER_HARD_TAINT
from lab.host import eventually
from lab.samples import make_mac, make_node

_HEARTBEAT_SECONDS = 10
_PLUGIN_SECONDS = 0.3
_numbers = itertools.count(1)


class SimulatedMachine:
    def __init__(
        self,
        cluster: Cluster,
        folder: Path,
        name: str,
        *,
        on: bool,
        devices: Mapping[str, str] | None = None,
        provider_id: str = "",
        boot_seconds: float = 0.2,
        **node: Any,
    ) -> None:
        number = next(_numbers)
        self.name, self.mac = f"{name}-{number}", make_mac(number)
        self.boot_seconds, self.devices = boot_seconds, devices or {}
        self.boots, self.packets, self.packets_to_lose = 0, 0, 0
        self.gpu_fault_in_boots: Container[int] | None = None
        """None for a machine whose GPUs nobody watches."""
        self.nic = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        self.nic.bind(("127.0.0.1", 0))
        self._cluster, self._switch = cluster, folder / self.name
        self._switch.write_text("on" if on else "off")
        self._ready_at = self._reported_at = 0.0
        self._reported: object = None
        body = make_node(self.name, ready=on, allocatable=self.devices, **node)
        # The controller manager would add these a moment later, and like machines would differ until then.
        body["metadata"]["labels"] |= {"beta.kubernetes.io/os": "linux", "beta.kubernetes.io/arch": "amd64"}
        body["spec"]["providerID"] = provider_id
        cluster.create(NODE, body)

    @property
    def power(self) -> Object:
        flip = ["sed", "-i", "s/on/off/", str(self._switch)]
        nic = {"mac": self.mac, "broadcast": "127.0.0.1", "port": self.nic.getsockname()[1]}
        return {"wakeOnLan": [nic], "command": {"powerOff": flip, "status": ["cat", str(self._switch)]}}

    @property
    def is_on(self) -> bool:
        return self._switch.read_text() == "on"

    @property
    def node(self) -> Object:
        return self._cluster.request("GET", NODE.path(self.name))

    @property
    def phase(self) -> Phase | None:
        record = view_of(self.node).marks.record
        return record.phase if record else None

    @property
    def tainted(self) -> bool:
        return view_of(self.node).marks.hard_taint

    def reach(self, phase: str) -> None:
        eventually(lambda: self.phase == phase, what=f"{self.name} to be {phase}")

    def taint(self) -> None:
        taint = {"key": AUTOSCALER_HARD_TAINT, "value": str(int(time.time())), "effect": "NoSchedule"}
        edit_node(self._cluster, self.name, lambda node: node["spec"].update(taints=[*taints(node), taint]))

    def switch_on(self) -> None:
        if not self.is_on:
            self.boots, self._ready_at = self.boots + 1, time.monotonic() + self.boot_seconds
            self._switch.write_text("on")

    def receive(self) -> None:
        if self.nic.recv(200) == b"\xff" * 6 + bytes.fromhex(self.mac.replace(":", "")) * 16:
            self.packets += 1
            if self.packets > self.packets_to_lose:
                self.switch_on()

    def report(self) -> None:
        """Like a kubelet: Ready first, and the devices a moment later."""
        now = time.monotonic()
        ready, has_devices = self.is_on and now >= self._ready_at, now >= self._ready_at + _PLUGIN_SECONDS
        is_faulty = None if self.gpu_fault_in_boots is None else self.boots in self.gpu_fault_in_boots
        report = (ready, self.boots, ready and has_devices, is_faulty)
        if report == self._reported and not (ready and now > self._reported_at + _HEARTBEAT_SECONDS):
            return
        stamp = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        condition = {"type": "Ready", "status": "True" if ready else "Unknown", "lastHeartbeatTime": stamp}
        status: Object = {"conditions": [{**condition, "lastTransitionTime": "2020-01-01T00:00:00Z"}]}
        if is_faulty is not None:
            health = {"type": "GPUUnavailable", "status": str(is_faulty), "message": "GPU 0 has fallen off the bus"}
            status["conditions"].append({**health, "lastHeartbeatTime": stamp})
        if ready:
            devices = self.devices if has_devices else dict.fromkeys(self.devices, "0")
            status |= {"nodeInfo": {"bootID": str(self.boots)}, "capacity": devices, "allocatable": devices}
        self._cluster.patch(NODE, self.name, {"status": status}, subresource="status")
        self._reported, self._reported_at = report, now
