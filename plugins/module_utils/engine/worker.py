"""Does the engine's jobs. Every check reads the cluster live, and a check that gets no answer fails."""

from __future__ import annotations

import time
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from datetime import datetime
from typing import Protocol

from ..cluster.client import NODE, Cluster, Object
from ..cluster.drain import evict
from ..cluster.holds import cluster_holds, pod_name, undrained_pods
from ..cluster.nodes import is_ready
from ..errors import MetalwakeError
from ..names import APP_LABEL, AUTOSCALER_APP
from ..power.control import PowerReading
from ..power.errors import Held, NoAnswer, NotReached, Refused
from ..power.holds import Hold, describe
from .claims import Restart, Want
from .node import view_of
from .state import Done, Job, Order, Result

_PODS_NAMED = 5
# The kubelet's time to remove a pod that it has killed.
_REMOVAL_SECONDS = 15


class Control(Protocol):
    """The way to one machine: the service's drivers, or a module's connection."""

    def probe(self) -> PowerReading: ...
    def holds(self, *, for_power_off: bool = True) -> list[Hold]: ...
    def power_on(self) -> None: ...
    def power_off(self, *, again: bool) -> None:
        """Checks the host's holds first."""

    def reboot(self, boot_id: str) -> None:
        """Checks the host's holds first. Does nothing unless `boot_id` is the running boot."""


@dataclass
class Worker:
    name: str
    control: Control
    cluster: Cluster | None
    """None for a machine that has no Node to check."""
    ignored_holds: Collection[str] = ()
    may_evict: bool = True
    ignores_pods: bool = False
    pause: Callable[[], str] = str
    """Says why nothing may be powered off for the moment, if that is so."""
    cut_power: Callable[[], None] | None = None
    now: Callable[[], float] = time.time
    evicted: set[str] = field(default_factory=set)

    def run(self, order: Order) -> Done:
        try:
            return Done(order, *self._run(order))
        except Held as held:
            return Done(order, *_held(order, held.holds))
        except NotReached as error:
            # The machine's silence must not be taken as a result of the power-off: it may be restarting.
            return Done(order, Result.ERROR if order.job is Job.PROBE else Result.NOT_YET, str(error))
        except MetalwakeError as error:
            refused = isinstance(error, Refused) and order.job is not Job.PROBE
            return Done(order, Result.REFUSED if refused else Result.ERROR, str(error))

    def _run(self, order: Order) -> tuple[Result | PowerReading, str]:
        job = order.job
        if job is Job.PROBE:
            return self.control.probe(), ""
        if job is Job.POWER_ON:
            self.control.power_on()
            return Result.SENT, ""
        if why := self.pause():
            return Result.PAUSED, why
        try:
            verdict, is_hung = self._check(order, self.cluster) if self.cluster else ((Result.CLEAR, ""), False)
        except MetalwakeError as error:
            refuses_restart = isinstance(error, Refused) and _restart_of(order)
            return (
                (Result.REFUSED, str(error))
                if refuses_restart
                else (Result.NOT_YET, f"it could not be checked ({error})")
            )
        if job not in (Job.POWER_OFF, Job.REBOOT) or verdict[0] is not Result.CLEAR:
            return verdict
        if job is Job.REBOOT:
            self.control.reboot(order.claim.boot_id if order.claim else "")
        elif self.cut_power and (is_hung or order.forced):
            self.cut_power()
        else:
            self.control.power_off(again=order.again)
        return Result.SENT, ""

    def _check(self, order: Order, cluster: Cluster) -> tuple[tuple[Result, str], bool]:
        """The verdict, and whether the machine is hung, so that only cutting its power will restart it."""
        node = cluster.request("GET", NODE.path(self.name))
        holds = cluster_holds(cluster, node, self.ignored_holds, now=self.now())
        host_holds = self._host_holds(order, node)
        holds += host_holds or []
        if lasting := [hold for hold in holds if hold.kind != "volumes"]:
            return _held(order, lasting), False
        return self._check_pods(order, cluster, node, holds), host_holds is None

    def _host_holds(self, order: Order, node: Object) -> list[Hold] | None:
        """None if the machine is hung, and its power may be cut."""
        restart = _restart_of(order)
        may_cut = restart is not None and restart.cold and restart.may_cut_power
        if order.job in (Job.POWER_OFF, Job.REBOOT) and not may_cut:
            return []
        stays_on = order.claim is not None and order.claim.want is Want.EXCLUSIVE
        try:
            return self.control.holds(for_power_off=restart.cold if restart else not stays_on)
        except NoAnswer as error:
            if restart is None or is_ready(node):
                raise
            if not may_cut:
                raise Refused(f"it does not answer: {error}") from error
            return None

    def _check_pods(self, order: Order, cluster: Cluster, node: Object, volumes: list[Hold]) -> tuple[Result, str]:
        # Last, so that the answer is as fresh as it can be. The Node was read before, so no pod is on its way.
        job, pods = order.job, [] if self.ignores_pods else undrained_pods(cluster, self.name)
        if _restart_of(order):
            # A pod that waits on a dead GPU or a dead kubelet never ends, and keeps its volumes. The restart ends it.
            stuck = [pod for pod in pods if _outlived_its_grace(pod, self.now())]
            pods, volumes = [pod for pod in pods if pod not in stuck], volumes if is_ready(node) and not stuck else []
        # Volumes leave with their pods, and take a moment more to detach.
        if volumes and not pods:
            return Result.NOT_YET, describe(volumes)
        if job is Job.INSPECT:
            return Result.CLEAR, ""
        marks = view_of(node).marks
        if not (marks.hard_taint or marks.cordoned):
            return Result.NOT_YET, "someone opened its Node to pods"
        if pods and job is Job.EVICT and not self.may_evict:
            return Result.HELD, _still_runs(pods, {})
        if pods:
            return Result.NOT_YET, _still_runs(pods, self._evict(cluster, pods) if job is Job.EVICT else {})
        return Result.CLEAR, ""

    def _evict(self, cluster: Cluster, pods: list[Object]) -> dict[str, str]:
        """Evict the pods, and return for each what still keeps it on the Node."""
        # Our own service goes last, so that it can still wake machines for the others.
        others = [pod for pod in pods if pod["metadata"].get("labels", {}).get(APP_LABEL) != AUTOSCALER_APP]
        obstacles = {pod_name(pod): evict(cluster, pod) for pod in others or pods}
        self.evicted.update(name for name, obstacle in obstacles.items() if obstacle is None)
        return {name: f" ({obstacle or 'still terminating'})" for name, obstacle in obstacles.items()}


def _restart_of(order: Order) -> Restart | None:
    return order.claim.restart if order.claim and order.claim.want is Want.REBOOT else None


def _held(order: Order, holds: list[Hold]) -> tuple[Result, str]:
    """A cold restart is refused if the machine could not be woken afterwards, because waiting would not help."""
    no_way_back = _restart_of(order) and all(hold.kind == "wake-on-lan" for hold in holds)
    return Result.REFUSED if no_way_back else Result.HELD, describe(holds)


def _outlived_its_grace(pod: Object, now: float) -> bool:
    deadline = pod["metadata"].get("deletionTimestamp")
    return bool(deadline) and now > datetime.fromisoformat(deadline).timestamp() + _REMOVAL_SECONDS


def _still_runs(pods: list[Object], obstacles: dict[str, str]) -> str:
    named = ", ".join(name + obstacles.get(name, "") for name in map(pod_name, pods[:_PODS_NAMED]))
    return f"it still runs {named}" + (f" and {len(pods) - _PODS_NAMED} more" if len(pods) > _PODS_NAMED else "")
