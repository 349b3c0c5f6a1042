"""What the autoscaler role renders for a rack, run as plain processes under its own RBAC."""

from __future__ import annotations

import subprocess
from collections.abc import Sequence
from typing import Any, cast
from unittest.mock import patch

from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.client import DEPLOYMENT, Kind, Object
from ansible_collections.metalwake.k8s.plugins.module_utils.hardware.model import Hardware
from ansible_collections.metalwake.k8s.plugins.module_utils.names import AUTOSCALER_APP, gpu_label
from ansible_collections.metalwake.k8s.plugins.module_utils.power.config import parse_config
from ansible_collections.metalwake.k8s.plugins.plugin_utils.components import autoscaler
from ansible_collections.metalwake.k8s.plugins.plugin_utils.components.autoscaler import planning
from ansible_collections.metalwake.k8s.plugins.plugin_utils.components.autoscaler.settings import AutoscalerSettings
from ansible_collections.metalwake.k8s.plugins.plugin_utils.components.registry import COMPONENTS
from ansible_collections.metalwake.k8s.plugins.plugin_utils.install import apply_plan
from ansible_collections.metalwake.k8s.plugins.plugin_utils.read_settings import read_settings
from ansible_collections.metalwake.k8s.plugins.plugin_utils.site import Site, SiteMachine
from lab.control_plane import ControlPlane
from lab.host import free_port
from lab.rack import Rack
from lab.samples import make_hardware
from lab.stand_ins.machine import SimulatedMachine
from lab.stand_ins.volumes import files_in

_ACCOUNT = Kind("v1", "ServiceAccount", "serviceaccounts", namespaced=True)


class Installation:
    """`program` is the command of a Cluster Autoscaler. `usual` are role variables, without their prefix."""

    def __init__(
        self, rack: Rack, control_plane: ControlPlane, namespace: str, program: Sequence[str], **usual: object
    ) -> None:
        self.rack, self.control_plane, self.namespace = rack, control_plane, namespace
        self._program, self._usual = program, {"health_port": free_port(), **usual}
        self.sleepers: list[SimulatedMachine] = []
        self._process: subprocess.Popen[bytes] | None = None
        rack.add("base", on=True, taints=[{"key": "example.com/no-work", "effect": "NoSchedule"}])

    def add(self, name: str, resource: str = "", **options: Any) -> SimulatedMachine:
        gpu: Object = {"devices": {resource: "1"}, "labels": {gpu_label(name): "true"}} if resource else {}
        self.sleepers.append(self.rack.add(name, **gpu, **options))
        return self.sleepers[-1]

    def site(self) -> Site:
        machines = [
            SiteMachine(one.node, cast("Hardware", make_hardware(one.name)), one.name) for one in self.rack.machines
        ]
        shared = read_settings(COMPONENTS["metalwake"].settings, {"metalwake_namespace": self.namespace}.get)
        return Site(self.rack.cluster, shared, 34, machines, [machine.node for machine in machines])

    def apply(self) -> Sequence[Any]:
        """Returns the changes."""
        # In place of the power role, which needs a real host.
        enrolled = {one.name: parse_config(one.power, "") for one in self.sleepers}
        with patch.object(planning, "enrolled", lambda _site: enrolled):
            self.plan = autoscaler.plan(self.site(), self._settings)
        autoscaler.before_apply(self.site(), self.plan)
        return apply_plan(self.site(), "autoscaler", self.plan).changes

    def start(self, **settings: object) -> None:
        rack = self.rack
        variables = {f"autoscaler_{name}": value for name, value in {**self._usual, **settings}.items()}
        self._settings = read_settings(AutoscalerSettings, variables.get)
        self.apply()
        # No kubelet runs the Deployment's pod, so none would confirm its end.
        rack.cluster.patch(DEPLOYMENT, AUTOSCALER_APP, {"spec": {"replicas": 0}}, self.namespace)
        config = next(volume for volume in self._pod["volumes"] if volume["name"] == "config")
        for name, text in files_in(config, rack.cluster, self.namespace).items():
            (rack.folder / name).write_text(text.replace("unix:///run/metalwake/provider.sock", rack.address))
        token = rack.cluster.request("POST", _ACCOUNT.path(AUTOSCALER_APP, self.namespace, "token"), body={"spec": {}})
        admin = self.control_plane.kubeconfig.read_text()
        rack.kubeconfig = rack.folder / "kubeconfig"
        rack.kubeconfig.write_text(admin.replace(self.control_plane.admin_token, token["status"]["token"]))
        rack.start()
        self.restart_cluster_autoscaler()

    def restart_cluster_autoscaler(self, only_flags: tuple[str, ...] = ("--",)) -> None:
        """It gets those of the role's flags that begin like one of `only_flags`."""
        if self._process:
            self._process.kill()
            self._process.wait()
        rendered = (flag for flag in self._pod["containers"][1]["args"] if flag.startswith(only_flags))
        flags = [flag.replace("/etc/metalwake", str(self.rack.folder)) for flag in rendered]
        self._process = self.rack.spawn(
            "cluster-autoscaler", *self._program, *flags, f"--kubeconfig={self.rack.kubeconfig}"
        )

    @property
    def _pod(self) -> Object:
        (deployment,) = (obj for obj in self.plan.objects if obj["kind"] == "Deployment")
        return dict(deployment["spec"]["template"]["spec"])
