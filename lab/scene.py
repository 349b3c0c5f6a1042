"""Giving the installed autoscaler work on the lab's machines, and watching what it does."""

from __future__ import annotations

import secrets
import threading
from collections.abc import Callable, Mapping
from typing import Literal, TypeVar

from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.client import NODE, POD, Kind, Object
from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.credentials import connect
from ansible_collections.metalwake.k8s.plugins.module_utils.engine.node import view_of
from ansible_collections.metalwake.k8s.plugins.module_utils.engine.summary import Summary, summarize
from ansible_collections.metalwake.k8s.plugins.module_utils.names import APP_LABEL, AUTOSCALER_APP, DEFAULT_NAMESPACE
from ansible_collections.metalwake.k8s.plugins.module_utils.repair.state import Repair, repair_of
from lab.client import Lab
from lab.errors import LabError
from lab.host import eventually
from lab.layout import SLEEPERS, WORKLOAD_IMAGE

NVIDIA, INTEL, AMD = {"nvidia.com/gpu": "1"}, {"gpu.intel.com/i915": "1"}, {"amd.com/gpu": "1"}
# The brackets keep each pattern from matching the shell that looks for it.
SERVICE, CLUSTER_AUTOSCALER = "[s]ervices.autoscaler.main", "[c]loud-provider=externalgrpc"
PATIENCE = 180
TRAINER = "--filename=lab/gpu-deployment.yml"

_UNMANAGED = Summary("unmanaged", "The autoscaler has not marked it.")
_T = TypeVar("_T")


class Scene:
    def __init__(self, lab: Lab) -> None:
        self.lab, self.cluster = lab, connect(str(lab.kubeconfig))
        self._made: list[tuple[Kind, str]] = []
        self._boots: dict[str, int] = {}

    def node(self, name: str) -> Object:
        return self.cluster.request("GET", NODE.path(name))

    def summary(self, name: str) -> Summary:
        return summarize(self.node(name)) or _UNMANAGED

    def until(self, probe: Callable[[], _T | Literal[False] | None]) -> _T:
        return eventually(probe, PATIENCE, interval=0.5)

    def all_asleep(self) -> None:
        self.until(lambda: all(self.summary(name).state == "asleep" for name in SLEEPERS))
        if still_on := [name for name in SLEEPERS if self.lab.machine(name).is_on]:
            raise LabError(f"Counted as asleep, but on: {', '.join(still_on)}.")
        self._boots = {name: self.lab.machine(name).boots for name in SLEEPERS}

    def boots(self) -> list[str]:
        """Each boot since all were asleep, as its machine's name."""
        return [name for name, before in self._boots.items() for _ in range(self.lab.machine(name).boots - before)]

    def create(self, kind: Kind, spec: Object) -> str:
        name = f"autoscaler-{secrets.token_hex(4)}"
        self.cluster.create(kind, {"metadata": {"name": name}, "spec": spec}, "default")
        self._made.append((kind, name))
        return name

    def pod(self, limits: Mapping[str, str] | None = None, **spec: object) -> str:
        container = {"name": "main", "image": WORKLOAD_IMAGE, "command": ["sleep", "3600"]}
        containers = [{**container, "resources": {"limits": limits or {}}}]
        return self.create(POD, {"containers": containers, "terminationGracePeriodSeconds": 0, **spec})

    def running_on(self, pod: str) -> str:
        def node_name() -> str | None:
            found = self.cluster.request("GET", POD.path(pod, "default"))
            return str(found["spec"]["nodeName"]) if found["status"]["phase"] == "Running" else None

        return eventually(node_name, PATIENCE, what=f"the pod {pod} to run")

    def trainer_on(self, *, other_than: str = "") -> str:
        """Where the pod of `TRAINER` runs, once it does."""

        def node_name() -> str | None:
            pods = self.cluster.list(POD, "default", labels="app=trainer", fields="status.phase=Running")
            return next((name for pod in pods if (name := str(pod["spec"]["nodeName"])) != other_than), None)

        return eventually(node_name, 2 * PATIENCE, interval=0.5, what="the Deployment's pod to run")

    def repair(self, name: str) -> Repair:
        record = view_of(self.node(name)).marks.record
        return repair_of(record) if record else Repair()

    def clear(self) -> None:
        while self._made:
            self.cluster.delete(*self._made.pop(), "default")

    def process(self, pattern: str) -> str:
        """The ID of one of the autoscaler pod's programs, inside the always-on machine."""
        find = f"grep -las '{pattern}' /proc/[0-9]*/cmdline | cut -d/ -f3"
        (pid,) = self.until(lambda: self.lab.machine("base1").run("sh", "-c", find).split())
        return pid

    def kill(self, pid: str) -> None:
        self.lab.machine("base1").run("sh", "-c", f"kill -9 {pid}")

    def kill_at(self, pattern: str, name: str, phase: str) -> None:
        pid, reached = self.process(pattern), threading.Event()

        def watch() -> None:
            for _change, node in self.cluster.follow(NODE, fields=f"metadata.name={name}"):
                if node and (summarize(node) or _UNMANAGED).state == phase:
                    reached.set()
                    return

        # Polling would miss a short phase, and a watch has no time limit of its own.
        threading.Thread(target=watch, daemon=True).start()
        if not reached.wait(PATIENCE):
            raise LabError(f"Gave up after {PATIENCE} s of waiting for {name} to be {phase}.")
        self.kill(pid)
        self.until(lambda: self.process(pattern) != pid)

    def restart_pod(self) -> None:
        """The kubelet waits ever longer to restart a container that was killed, and forgets that with the pod."""
        self.lab.kubectl("-n", DEFAULT_NAMESPACE, "delete", "pod", "-l", f"{APP_LABEL}={AUTOSCALER_APP}")
        self.lab.kubectl("-n", DEFAULT_NAMESPACE, "rollout", "status", f"deployment/{AUTOSCALER_APP}")
