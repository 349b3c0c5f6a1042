"""Does the engine's jobs. Every check reads the cluster live, and no answer means no."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Protocol

from ..cluster.client import NODE, Cluster, Object
from ..cluster.drain import evict
from ..cluster.holds import cluster_holds, pod_name, undrained_pods
from ..errors import MetalwakeError
from ..power.control import PowerReading
from ..power.errors import Held, Refused
from ..power.holds import Hold, describe
from .node import view_of
from .state import Done, Job, Order, Result

_PODS_NAMED = 5


class Control(Protocol):
    """The way to one machine: the service's drivers, or a module's connection."""

    def probe(self) -> PowerReading: ...
    def holds(self) -> list[Hold]: ...
    def power_on(self) -> None: ...
    def power_off(self, *, again: bool) -> None:
        """Asks for the host's holds by itself."""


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
    evicted: set[str] = field(default_factory=set)

    def run(self, order: Order) -> Done:
        try:
            return Done(order, *self._run(order.job, again=order.again))
        except Held as held:
            return Done(order, Result.HELD, describe(held.holds))
        except MetalwakeError as error:
            refused = isinstance(error, Refused) and order.job is not Job.PROBE
            return Done(order, Result.REFUSED if refused else Result.ERROR, str(error))

    def _run(self, job: Job, *, again: bool) -> tuple[Result | PowerReading, str]:
        if job is Job.PROBE:
            return self.control.probe(), ""
        if job is Job.POWER_ON:
            self.control.power_on()
            return Result.SENT, ""
        try:
            verdict = self._check(job)
        except MetalwakeError as error:
            return Result.NOT_YET, f"it could not be checked ({error})"
        if job is not Job.POWER_OFF or verdict[0] is not Result.CLEAR:
            return verdict
        self.control.power_off(again=again)
        return Result.SENT, ""

    def _check(self, job: Job) -> tuple[Result, str]:
        if why := self.pause():
            return Result.PAUSED, why
        if self.cluster is None:
            return Result.CLEAR, ""
        node = self.cluster.request("GET", NODE.path(self.name))
        holds = cluster_holds(self.cluster, node, self.ignored_holds)
        holds += [] if job is Job.POWER_OFF else self.control.holds()
        if lasting := [hold for hold in holds if hold.kind != "volumes"]:
            return Result.HELD, describe(lasting)
        # Last, so that the answer is as fresh as it can be. The Node was read before, so no pod is on its way.
        pods = [] if self.ignores_pods else undrained_pods(self.cluster, self.name)
        # Volumes leave with their pods, and take a moment more to detach.
        if holds and not pods:
            return Result.NOT_YET, describe(holds)
        if job is Job.INSPECT:
            return Result.CLEAR, ""
        marks = view_of(node).marks
        if not (marks.hard_taint or marks.cordoned):
            return Result.NOT_YET, "someone opened its Node to pods"
        if pods and job is Job.EVICT and not self.may_evict:
            return Result.HELD, _still_runs(pods, {})
        if pods:
            return Result.NOT_YET, _still_runs(pods, self._evict(self.cluster, pods) if job is Job.EVICT else {})
        return Result.CLEAR, ""

    def _evict(self, cluster: Cluster, pods: list[Object]) -> dict[str, str]:
        """What keeps each pod on the Node."""
        obstacles = {pod_name(pod): evict(cluster, pod) for pod in pods}
        self.evicted.update(name for name, obstacle in obstacles.items() if obstacle is None)
        return {name: f" ({obstacle or 'still terminating'})" for name, obstacle in obstacles.items()}


def _still_runs(pods: list[Object], obstacles: dict[str, str]) -> str:
    named = ", ".join(name + obstacles.get(name, "") for name in map(pod_name, pods[:_PODS_NAMED]))
    return f"it still runs {named}" + (f" and {len(pods) - _PODS_NAMED} more" if len(pods) > _PODS_NAMED else "")
