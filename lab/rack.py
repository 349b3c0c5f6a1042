"""The autoscaler service as a process on a real API server, with stand-in machines. The caller plays its client."""

from __future__ import annotations

import json
import os
import select
import subprocess
import sys
import threading
import urllib.request
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import grpc

from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.client import NODE, POD, Cluster, Object
from ansible_collections.metalwake.k8s.plugins.module_utils.errors import MetalwakeError
from ansible_collections.metalwake.k8s.plugins.plugin_utils.components.autoscaler.pod import SERVICE_ENVIRONMENT
from lab.errors import LabError
from lab.host import CHECKOUT, eventually, free_port
from lab.stand_ins.cluster_autoscaler.cloud import Cloud, on_the_wire
from lab.stand_ins.machine import SimulatedMachine

SERVICE = [sys.executable, "-m", "ansible_collections.metalwake.k8s.services.autoscaler.main"]
_QUICK_RECONNECT = [("grpc.initial_reconnect_backoff_ms", 100), ("grpc.max_reconnect_backoff_ms", 100)]


class Rack:
    """Its machines are the one group `g`."""

    service: subprocess.Popen[bytes]
    channel: grpc.Channel

    def __init__(self, cluster: Cluster, folder: Path, kubeconfig: Path) -> None:
        self.cluster, self.folder, self.kubeconfig = cluster, folder, kubeconfig
        self.machines: list[SimulatedMachine] = []
        self.address, self.config, self.metrics_port = f"unix://{folder}/rpc", folder / "config.json", free_port()
        self._processes: list[subprocess.Popen[bytes]] = []
        self._closing = threading.Event()
        self._kubelets = threading.Thread(target=self._simulate, daemon=True)
        self._kubelets.start()

    def add(self, name: str = "machine", *, on: bool = False, **options: Any) -> SimulatedMachine:
        self.machines.append(SimulatedMachine(self.cluster, self.folder, name, on=on, **options))
        return self.machines[-1]

    def configure(
        self,
        machines: Sequence[SimulatedMachine] = (),
        timing: Mapping[str, float] | None = None,
        group: Object | None = None,
        each_machine: Object | None = None,
        **more: object,
    ) -> None:
        shared = {"watts": 100, **(each_machine or {})}
        nodes = [{"hostname": one.name, "power": one.power, **shared} for one in machines or self.machines]
        timing = {"wakeRepeat": 0.3, **(timing or {})}
        config = {"nodeGroup": {"id": "g", **(group or {})}, "nodes": nodes, "timing": timing, **more}
        self.config.write_text(json.dumps(config))

    def spawn(self, log_name: str, *command: str, **variables: str) -> subprocess.Popen[bytes]:
        with (self.folder / f"{log_name}.log").open("ab") as log:
            process = subprocess.Popen(
                command, cwd=CHECKOUT, env={**os.environ, **variables}, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )
        self._processes.append(process)
        return process

    def log(self, name: str) -> str:
        return (self.folder / f"{name}.log").read_text()

    def start(self, *flags: str) -> None:
        """Start the service, after a kill -9 of the last one."""
        if hasattr(self, "service"):
            self.service.kill()
            self.service.wait()
        if not self.config.exists():
            self.configure()
        usual = [f"--config={self.config}", f"--address={self.address}", f"--kubeconfig={self.kubeconfig}"]
        self.service = self.spawn(
            "service",
            *SERVICE,
            *usual,
            f"--metrics-address=127.0.0.1:{self.metrics_port}",
            *flags,
            **SERVICE_ENVIRONMENT,
        )
        self.channel = grpc.insecure_channel(self.address, _QUICK_RECONNECT)
        eventually(self._answers, what="the service")

    def _answers(self) -> bool:
        if self.service.poll() is not None:
            raise LabError(f"The service has ended:\n{self.log('service')}")
        try:
            self.call("Refresh")
        except grpc.RpcError:
            return False
        return True

    def call(self, method: str, **fields: object) -> Any:
        return Cloud(self.channel, timeout=30).call(method, **fields)

    def increase(self, delta: int = 1) -> None:
        self.call("NodeGroupIncreaseSize", id="g", delta=delta)

    def delete(self, machine: SimulatedMachine) -> None:
        self.call("NodeGroupDeleteNodes", id="g", nodes=[on_the_wire(machine.node)])

    @property
    def target(self) -> int:
        return int(self.call("NodeGroupTargetSize", id="g").targetSize)

    def metrics(self) -> dict[str, float]:
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(f"http://127.0.0.1:{self.metrics_port}/metrics", timeout=30) as page:
            lines = page.read().decode().splitlines()
        return {line.rpartition(" ")[0]: float(line.rpartition(" ")[2]) for line in lines if line[0] != "#"}

    def add_pod(self, name: str, resources: Mapping[str, str] | None = None, **spec: object) -> None:
        container = {"name": "main", "image": "never.invalid/pulled", "resources": {"limits": resources or {}}}
        spec = {"containers": [container], "terminationGracePeriodSeconds": 0, **spec}
        self.cluster.create(POD, {"metadata": {"name": name}, "spec": spec}, "default")

    def node_of(self, pod: str) -> str | None:
        node: str | None = self.cluster.request("GET", POD.path(pod, "default"))["spec"].get("nodeName")
        return node

    def stop_programs(self) -> None:
        for process in self._processes:
            process.kill()
            process.wait()

    def close(self) -> None:
        self.stop_programs()
        self._closing.set()
        self._kubelets.join()
        self.cluster.request("DELETE", POD.path(namespace="default"))
        for machine in self.machines:
            machine.nic.close()
            self.cluster.delete(NODE, machine.name)

    def _simulate(self) -> None:
        while not self._closing.is_set():
            by_nic = {machine.nic: machine for machine in list(self.machines)}
            for nic in select.select(list(by_nic), [], [], 0.05)[0]:
                by_nic[nic].receive()
            for machine in by_nic.values():
                with suppress(MetalwakeError):
                    machine.report()
