"""The slow work that the state machine asks for. Every check reads the cluster live, and no answer means no."""

from __future__ import annotations

from datetime import UTC, datetime

from ...plugins.module_utils.cluster.client import NODE, Cluster
from ...plugins.module_utils.cluster.holds import cluster_holds, pod_name, undrained_pods
from ...plugins.module_utils.cluster.run_lease import is_running
from ...plugins.module_utils.errors import MetalwakeError
from ...plugins.module_utils.power.control import Power
from ...plugins.module_utils.power.errors import Held, Refused
from ...plugins.module_utils.power.holds import describe
from ...plugins.module_utils.power.secrets import Secrets
from .config import MachineConfig
from .state import Done, Job, Result
from .view import view_of

_CLEAR = Done(Result.CLEAR)
_PODS_NAMED = 3


class Worker:
    def __init__(self, cluster: Cluster, secrets: Secrets, *, dry_run: bool, namespace: str = "") -> None:
        """`namespace` is where the roles keep their Lease, if they installed the service."""
        self._namespace = namespace
        self._cluster = cluster
        self._secrets = secrets
        self._dry_run = dry_run

    def run(self, machine: MachineConfig, job: Job) -> Done:
        power = Power(machine.power, self._secrets)
        if job is Job.PROBE:
            return _probe(machine, power)
        if job in (Job.INSPECT, Job.CHECK):
            return self._check(machine, power, drained=job is Job.CHECK)
        if self._dry_run:
            # Work that was under way when dry run was switched on.
            return Done(Result.NOT_YET, "this is a dry run")
        if job is Job.POWER_OFF and (checked := self._check(machine, None, drained=True)) != _CLEAR:
            return checked
        try:
            power.power_on() if job is Job.WAKE else power.power_off()
        except Held as held:
            return Done(Result.HELD, describe(held.holds))
        except MetalwakeError as error:
            return Done(Result.REFUSED if isinstance(error, Refused) else Result.ERROR, str(error))
        return Done(Result.SENT)

    def _check(self, machine: MachineConfig, host: Power | None, *, drained: bool) -> Done:
        """`host` is None right before a power-off, which asks the host by itself."""
        name = machine.hostname
        try:
            if self._namespace and is_running(self._cluster, self._namespace, datetime.now(UTC)):
                return Done(Result.PAUSED, "a Metalwake playbook is running")
            node = self._cluster.request("GET", NODE.path(name))
            holds = cluster_holds(self._cluster, node, machine.power.ignore_holds) + (host.holds() if host else [])
            # Last, so that the answer is as fresh as it can be. The taint was read before, so no pod is on its way.
            pods = undrained_pods(self._cluster, name)
        except MetalwakeError as error:
            return Done(Result.NOT_YET, f"it could not be checked ({error})")
        view = view_of(node)
        lasting = [hold for hold in holds if hold.kind != "volumes"]
        if lasting or view.standing_hold:
            return Done(Result.HELD, describe(lasting) or view.standing_hold)
        # Volumes leave with their pods, and take a moment more to detach.
        if holds and not pods:
            return Done(Result.NOT_YET, describe(holds))
        if not drained:
            return _CLEAR
        if view.shut_down or view.unreadable or not view.marks.hard_taint:
            return Done(Result.NOT_YET, "someone else changed its Node")
        if pods:
            named = ", ".join(map(pod_name, pods[:_PODS_NAMED]))
            return Done(Result.NOT_YET, f"it still runs {len(pods)} pod(s), such as {named}")
        return _CLEAR


def _probe(machine: MachineConfig, power: Power) -> Done:
    config = machine.power
    has_switch = bool(config.ipmi or config.redfish or (config.command and config.command.status))
    is_on = power.is_on()
    if is_on:
        return Done(Result.ON)
    if is_on is False:
        return Done(Result.OFF if has_switch else Result.SILENT)
    # With nothing to ask, the Node is the only witness.
    return Done(Result.ERROR, "its power state could not be read") if has_switch or config.ssh else Done(Result.SILENT)
