"""Simulated machines and kubelets on a real API server, and the autoscaler service as a process.

Magic packets go to 127.0.0.1, and a machine's power is a word in a file.
"""

import itertools
import json
import select
import socket
import subprocess
import sys
import threading
import time
import urllib.request
from contextlib import suppress
from datetime import UTC, datetime

import grpc

from ansible_collections.metalwake.k8s.plugins.module_utils import names
from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.client import NODE, POD
from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.nodes import edit_node, taints
from ansible_collections.metalwake.k8s.plugins.module_utils.errors import MetalwakeError
from ansible_collections.metalwake.k8s.services.autoscaler.view import view_of
from lab.stand_ins.cluster_autoscaler.cloud import Cloud, on_the_wire
from tests.support import ROOT, eventually, make_node

HARD = names.AUTOSCALER_HARD_TAINT
SERVICE = [sys.executable, "-m", "ansible_collections.metalwake.k8s.services.autoscaler.main"]
_HEARTBEAT_SECONDS = 10
_numbers = itertools.count(1)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


class SimulatedMachine:
    def __init__(self, cluster, folder, name, *, on, devices=None, provider_id="", boot_seconds=0.2, **node):
        number = next(_numbers)
        self.name, self.boot_seconds, self.devices = f"{name}-{number}", boot_seconds, devices or {}
        self.mac = (0x020000000000 + number).to_bytes(6).hex(":")
        self.boots, self.packets, self.packets_to_lose = 0, 0, 0
        self.nic = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        self.nic.bind(("127.0.0.1", 0))
        self._cluster, self._switch = cluster, folder / self.name
        self._switch.write_text("on" if on else "off")
        self._ready_at, self._reported, self._reported_at = 0, None, 0
        body = make_node(self.name, ready=on, allocatable=self.devices, **node)
        # The controller manager would add these a moment later, and like machines would differ until then.
        body["metadata"]["labels"] |= {"beta.kubernetes.io/os": "linux", "beta.kubernetes.io/arch": "amd64"}
        body["spec"]["providerID"] = provider_id
        cluster.create(NODE, body)

    @property
    def power(self):
        flip = ["sed", "-i", "s/on/off/", str(self._switch)]
        nic = {"mac": self.mac, "broadcast": "127.0.0.1", "port": self.nic.getsockname()[1]}
        return {"wakeOnLan": [nic], "command": {"powerOff": flip, "status": ["cat", str(self._switch)]}}

    @property
    def is_on(self):
        return self._switch.read_text() == "on"

    @property
    def node(self):
        return self._cluster.get(NODE, self.name)

    @property
    def phase(self):
        record = view_of(self.node).marks.record
        return record and record.phase

    @property
    def tainted(self):
        return view_of(self.node).marks.hard_taint

    def reach(self, phase):
        eventually(lambda: self.phase == phase)

    def taint(self):
        taint = {"key": HARD, "value": str(int(time.time())), "effect": "NoSchedule"}
        edit_node(self._cluster, self.name, lambda node: node["spec"].update(taints=[*taints(node), taint]))

    def switch_on(self):
        if not self.is_on:
            self.boots, self._ready_at = self.boots + 1, time.monotonic() + self.boot_seconds
            self._switch.write_text("on")

    def receive(self):
        if self.nic.recv(200) == b"\xff" * 6 + bytes.fromhex(self.mac.replace(":", "")) * 16:
            self.packets += 1
            if self.packets > self.packets_to_lose:
                self.switch_on()

    def report(self):
        """Like a kubelet: Ready first, and the devices a moment later."""
        now = time.monotonic()
        ready = self.is_on and now >= self._ready_at
        report = (ready, self.boots, not ready or now >= self._ready_at + 0.3)
        if report == self._reported and not (ready and now > self._reported_at + _HEARTBEAT_SECONDS):
            return
        stamp = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        condition = {"type": "Ready", "status": "True" if ready else "Unknown", "lastHeartbeatTime": stamp}
        status = {"conditions": [{**condition, "lastTransitionTime": "2020-01-01T00:00:00Z"}]}
        if ready:
            devices = self.devices if report[2] else dict.fromkeys(self.devices, "0")
            status |= {"nodeInfo": {"bootID": str(self.boots)}, "capacity": devices, "allocatable": devices}
        self._cluster.patch(NODE, self.name, {"status": status}, subresource="status")
        self._reported, self._reported_at = report, now


class Rack:
    def __init__(self, cluster, folder, kubeconfig):
        self.cluster, self.folder, self.kubeconfig = cluster, folder, kubeconfig
        self.machines, self.service, self.metrics_port = [], None, free_port()
        self.address, self.config = f"unix://{folder}/rpc", folder / "config.json"
        self._processes, self._closing = [], threading.Event()
        self._kubelets = threading.Thread(target=self._simulate)
        self._kubelets.start()

    def add(self, name="machine", *, on=False, **options):
        self.machines.append(SimulatedMachine(self.cluster, self.folder, name, on=on, **options))
        return self.machines[-1]

    def configure(self, machines=None, timing=None, group=None, **more):
        nodes = [{"hostname": one.name, "watts": 100, "power": one.power} for one in machines or self.machines]
        timing = {"wakeRepeat": 0.3, **(timing or {})}
        config = {"nodeGroup": {"id": "g", **(group or {})}, "nodes": nodes, "timing": timing, **more}
        self.config.write_text(json.dumps(config))

    def spawn(self, log_name, *command):
        with (self.folder / f"{log_name}.log").open("ab") as log:
            process = subprocess.Popen(command, cwd=ROOT, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        self._processes.append(process)
        return process

    def log(self, name):
        return (self.folder / f"{name}.log").read_text()

    def start(self, *flags):
        """Also after a kill -9 of the last one."""
        if self.service:
            self.service.kill()
            self.service.wait()
        if not self.config.exists():
            self.configure()
        usual = [f"--config={self.config}", f"--address={self.address}", f"--kubeconfig={self.kubeconfig}"]
        self.service = self.spawn(
            "service", *SERVICE, *usual, f"--metrics-address=127.0.0.1:{self.metrics_port}", *flags
        )
        backoff = [("grpc.initial_reconnect_backoff_ms", 100), ("grpc.max_reconnect_backoff_ms", 100)]
        self.channel = grpc.insecure_channel(self.address, backoff)
        self.call = Cloud(self.channel, timeout=30).call
        eventually(self._answers)

    def _answers(self):
        assert self.service.poll() is None, self.log("service")
        with suppress(grpc.RpcError):
            return self.call("Refresh") is not None

    def increase(self, delta=1):
        self.call("NodeGroupIncreaseSize", id="g", delta=delta)

    def delete(self, machine):
        self.call("NodeGroupDeleteNodes", id="g", nodes=[on_the_wire(machine.node)])

    @property
    def target(self):
        return self.call("NodeGroupTargetSize", id="g").targetSize

    def metrics(self):
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(f"http://127.0.0.1:{self.metrics_port}/metrics") as page:
            lines = page.read().decode().splitlines()
        return {line.rpartition(" ")[0]: float(line.rpartition(" ")[2]) for line in lines if line[0] != "#"}

    def add_pod(self, name, resources=None, **spec):
        container = {"name": "main", "image": "never.invalid/pulled", "resources": {"limits": resources or {}}}
        spec = {"containers": [container], "terminationGracePeriodSeconds": 0, **spec}
        self.cluster.create(POD, {"metadata": {"name": name}, "spec": spec}, "default")

    def node_of(self, pod):
        return self.cluster.get(POD, pod, "default")["spec"].get("nodeName")

    def stop_programs(self):
        for process in self._processes:
            process.kill()
            process.wait()

    def close(self):
        self.stop_programs()
        self._closing.set()
        self._kubelets.join()
        self.cluster.request("DELETE", POD.path(namespace="default"))
        for machine in self.machines:
            machine.nic.close()
            self.cluster.delete(NODE, machine.name)

    def _simulate(self):
        while not self._closing.is_set():
            by_nic = {machine.nic: machine for machine in list(self.machines)}
            for nic in select.select(list(by_nic), [], [], 0.05)[0]:
                by_nic[nic].receive()
            for machine in by_nic.values():
                with suppress(MetalwakeError):
                    machine.report()
