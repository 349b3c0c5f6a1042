"""site.yml, installed for real on a loopback API server, for hosts that are only canned answers."""

from __future__ import annotations

import json
import os
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from pathlib import Path

from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.client import (
    DAEMON_SET,
    DEPLOYMENT,
    NODE,
    POD,
    Cluster,
    Object,
)
from lab.bare_cluster import bare_cluster
from lab.control_plane import ControlPlane
from lab.host import CHECKOUT
from lab.playbooks import play
from lab.samples import make_gpu, make_hardware, make_mac, make_node

_DEVICES = {"nvidia": "nvidia.com/gpu", "intel": "gpu.intel.com/i915", "amd": "amd.com/gpu"}
_READY = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}


class SimulatedSite:
    """The first host stays on. The others may sleep, and have a GPU of each vendor in turn."""

    def __init__(self, plane: ControlPlane, cluster: Cluster, folder: Path, count: int, tree: Path = CHECKOUT) -> None:
        self.plane, self.cluster, self.folder, self.tree = plane, cluster, folder, tree
        hosts = {f"host{number}": self._add_host(number) for number in range(count)}
        shared = {"ansible_connection": "simulated", "ansible_become": False, "ansible_python_interpreter": "none"}
        inventory = {
            "simulated": {"hosts": hosts, "vars": shared},
            "may_sleep": {"hosts": dict.fromkeys(list(hosts)[1:])},
        }
        (folder / "inventory.json").write_text(json.dumps(inventory))
        self.environment = {
            **{name: value for name, value in os.environ.items() if not name.startswith("K8S_AUTH_")},
            "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
            "KUBECONFIG": str(plane.kubeconfig),
            "ANSIBLE_INVENTORY": str(folder / "inventory.json"),
            "ANSIBLE_CONNECTION_PLUGINS": str(CHECKOUT / "lab/stand_ins/connection_plugins"),
        }

    def play(self, *arguments: str, playbook: str = "site.yml", succeeds: bool = True) -> str:
        return play(*arguments, playbook=playbook, succeeds=succeeds, cwd=self.tree, env=self.environment)

    def install(self, *arguments: str) -> str:
        with ThreadPoolExecutor(1) as pool:
            run = pool.submit(self.play, *arguments)
            while not wait([run], timeout=0.3).done:
                self._finish_rollouts()
            return run.result()

    def _add_host(self, number: int) -> Object:
        name, mac, vendor = f"host{number}", make_mac(number), list(_DEVICES)[number % len(_DEVICES)]
        self.cluster.create(NODE, make_node(name, allocatable={_DEVICES[vendor]: "1", "squat.ai/tun": "1000"}))
        address = {"address": f"127.0.0.{number + 1}", "prefix": 24, "broadcast": "127.0.0.255"}
        wake = {"supported": True, "enabled": True}
        nic = {"name": "eth0", "mac": mac, "link_up": True, "addresses": [address], "wake_on_lan": wake}
        hardware = make_hardware(name, gpus=[make_gpu(vendor)], nics=[nic])
        record = {"user": "root", "host_keys": ["ssh-ed25519 AAAA"], "armed": [mac]} if number else {}
        answers: dict[str, Object] = {
            "hardware_facts": {"ansible_facts": {"metalwake_hardware": hardware}, "tun_loads_at_boot": True},
            "power_guard": {"record": record},
            "lineinfile": {},
        }
        (self.folder / name).mkdir()
        for module, answer in answers.items():
            (self.folder / name / f"{module}.json").write_text(json.dumps({"changed": False, **answer}))
        return {"ansible_host": address["address"], "simulated_answers": str(self.folder / name)}

    def _finish_rollouts(self) -> None:
        """In place of the controllers, whose API calls would be counted as ours. DaemonSets get no pods."""
        for kind in (DAEMON_SET, DEPLOYMENT):
            for workload in self.cluster.list(kind):
                name, namespace, generation = map(workload["metadata"].get, ("name", "namespace", "generation"))
                if workload["status"].get("observedGeneration") == generation:
                    continue
                status = {"observedGeneration": generation}
                if kind is DEPLOYMENT and not self.cluster.get(POD, name, namespace):
                    template = workload["spec"]["template"]
                    pod = {"metadata": {**template["metadata"], "name": name}, "spec": template["spec"]}
                    self.cluster.create(POD, pod, namespace)
                    self.cluster.patch(POD, name, {"status": _READY}, namespace, subresource="status")
                    status |= {"replicas": 1, "updatedReplicas": 1}
                self.cluster.patch(kind, name, {"status": status}, namespace, subresource="status")


@contextmanager
def empty_site(count: int, tree: Path = CHECKOUT) -> Iterator[SimulatedSite]:
    """Nothing is installed yet. `tree` is the version of Metalwake whose playbooks run."""
    with bare_cluster() as (plane, cluster), tempfile.TemporaryDirectory() as folder:
        yield SimulatedSite(plane, cluster, Path(folder), count, tree)


@contextmanager
def simulated_site(count: int, *arguments: str, tree: Path = CHECKOUT) -> Iterator[SimulatedSite]:
    with empty_site(count, tree) as site:
        site.install(*arguments)
        yield site
