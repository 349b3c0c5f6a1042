"""How a maintenance reaches its machine, and the reasons to refuse a maintenance."""

from __future__ import annotations

import hashlib
import os
import socket
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from ...module_utils.cluster.client import NODE, Object
from ...module_utils.cluster.holds import cluster_holds, controller_kind, pod_name, undrained_pods
from ...module_utils.cluster.nodes import is_control_plane, is_ready
from ...module_utils.engine.maintenance_note import Holder
from ...module_utils.errors import MetalwakeError
from ...module_utils.names import MAINTENANCE_ANNOTATION
from ...module_utils.power.holds import HoldKind, describe
from ...module_utils.power.lan import shows_life
from .host_control import HostControl, holds_in, identify, runs_ansible
from .means import Means, choose_means
from .role_settings import PowerSettings
from .settings import control_plane_group
from .target import HostAction


class Unwise(MetalwakeError):
    """A refusal that `force` would override."""


def this_run(host: str) -> Holder:
    """Ansible forks a worker for each task, so the parent is what lasts from one step to the next."""
    scope = socket.gethostname()
    # Containers can share a host name, and each has process IDs of its own.
    with suppress(OSError):
        scope += Path("/proc/sys/kernel/random/boot_id").read_text() + str(Path("/proc/self/ns/pid").readlink())
    return Holder(socket.gethostname(), os.getppid(), hashlib.sha256(scope.encode()).hexdigest()[:16], host)


class MaintenanceHost(HostControl):
    def __init__(
        self, action: HostAction, settings: PowerSettings, ignored: Sequence[HoldKind], *, force: bool
    ) -> None:
        super().__init__(action, settings, ignored, cut_power=False)
        self._force = force
        # A maintenance reboots or powers off only a machine that has let it in.
        self._logged_in = True

    def power_on(self) -> None:
        self._means.attempt()

    def can_log_in(self) -> bool:
        return not self._action.login_problem()

    def boot_id(self) -> str:
        return identify(self._action)["boot_id"] or ""

    def reboot_reason(self) -> str:
        return str(self._ask("needs-reboot")["reboot_reason"])

    def has_ended(self, holder: Holder) -> bool:
        if holder.scope != this_run("").scope:
            return False
        try:
            os.kill(holder.pid, 0)
        except OSError as error:
            return isinstance(error, ProcessLookupError)
        return False

    def refuse_if_unwise(self, *, reachable: bool, is_off: bool) -> None:
        action = self._action
        if is_off:
            _ = self._means  # Raises if nothing can wake it.
        if reachable and not action.host_ids:
            # The host has only just come up, so its Node was chosen before the host could report its IDs.
            action.confirm_node(identify(action))
        # Even `force` does not accept a host that is not this Node.
        report = self.check() if reachable else {}
        if reasons := [] if self._force else self._objections(report):
            raise Unwise("; ".join(reasons))

    @cached_property
    def _means(self) -> Means:
        return choose_means(self._action, self._settings, None, self._action.ssh_address[0])

    def _shows_life(self) -> bool | None:
        action = self._action
        if self._request == "none":
            return shows_life(*action.ssh_address) or (action.may_be_hidden and self.can_log_in())
        return super()._shows_life()

    def _objections(self, report: dict[str, Any]) -> list[str]:
        action, name = self._action, self._action.remembered.name
        node = action.cluster.request("GET", NODE.path(name))
        reasons = ["it is the machine that runs Ansible"] if report and runs_ansible(report["ids"]) else []
        group = control_plane_group(self._settings, action.task_vars["group_names"])
        if is_control_plane(node) or group or report.get("control_plane"):
            reasons += self._control_plane_objections(name)
        pods = undrained_pods(action.cluster, name)
        if bare := [pod for pod in pods if not (controller_kind(pod) or pod["metadata"].get("deletionTimestamp"))]:
            reasons.append(f"nothing would recreate its pods {', '.join(map(pod_name, bare))}")
        holds = cluster_holds(action.cluster, node, self._ignored, drained=False) + (holds_in(report) if report else [])
        return [*reasons, describe(holds)] if holds else reasons

    def _control_plane_objections(self, name: str) -> list[str]:
        """With two of three members gone, etcd stops."""
        action = self._action
        if len(action.task_vars["ansible_play_batch"]) > 1:
            return [
                "it runs the control plane, and other hosts are maintained with it. Take one at a time, or put it in "
                "one of power_control_plane_groups"
            ]
        others = (node for node in action.cluster.list(NODE) if node["metadata"]["name"] != name)
        return [
            f"the control-plane node {node['metadata']['name']} is {state}"
            for node in others
            if is_control_plane(node) and (state := _absence(node))
        ]


def _absence(node: Object) -> str:
    if MAINTENANCE_ANNOTATION in (node["metadata"].get("annotations") or {}):
        return "in maintenance"
    return "" if is_ready(node) else "not Ready"
