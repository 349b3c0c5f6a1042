"""A scheduling simulation: resources, node selectors and affinity, and taints. Volumes tie a pod to where it is."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from decimal import Decimal

from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.client import Object
from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.nodes import taints
from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.placement import (
    HOSTNAME_LABEL,
    matches,
    own_constraints,
    requests,
    tolerates,
)
from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.quantity import parse_quantity
from ansible_collections.metalwake.k8s.plugins.module_utils.engine.node import Taint


class Bin:
    """A real node with its pods, or, with `made_up`, one more of its kind."""

    def __init__(self, node: Object, pods: Iterable[Object] = (), *, made_up: bool = False) -> None:
        self.name = f"template-for-{node['metadata']['name']}" if made_up else node["metadata"]["name"]
        self.labels = {**node["metadata"].get("labels", {}), **({HOSTNAME_LABEL: self.name} if made_up else {})}
        self.taints = [Taint(one["key"], one["effect"], one.get("value", "")) for one in taints(node)]
        self.size = {name: parse_quantity(amount) for name, amount in node["status"].get("allocatable", {}).items()}
        self.free = dict(self.size)
        for pod in pods:
            self._take(requests(pod["spec"]))

    def place(self, pod: Object) -> bool:
        spec = {**pod["spec"], "nodeName": ""}
        wanted = requests(spec)
        fits = (
            all(amount <= self.free.get(name, 0) for name, amount in wanted.items())
            and not any("persistentVolumeClaim" in volume for volume in spec.get("volumes", []))
            and tolerates(spec, self.taints)
            and all(matches(terms, self.name, self.labels) for terms in own_constraints(spec))
        )
        if fits:
            self._take(wanted)
        return fits

    def utilization(self, resources: Sequence[str]) -> float:
        return max(
            (float(1 - self.free[name] / self.size[name]) for name in resources if self.size.get(name)), default=0
        )

    def _take(self, wanted: dict[str, Decimal]) -> None:
        for name, amount in wanted.items():
            self.free[name] = self.free.get(name, Decimal(0)) - amount


def left_over(pods: Iterable[Object], bins: Sequence[Bin]) -> list[Object]:
    return [pod for pod in pods if not any(one.place(pod) for one in bins)]


def nodes_needed(pods: Iterable[Object], template: Object, limit: int) -> int:
    bins = [Bin(template, made_up=True) for _ in range(limit)]
    left_over(pods, bins)
    return sum(one.free != one.size for one in bins)
