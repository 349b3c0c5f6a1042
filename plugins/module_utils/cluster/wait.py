"""Waiting until what was applied works on every node that is awake."""

from __future__ import annotations

import time
from collections.abc import Collection, Mapping, Sequence
from typing import Optional

from ..errors import MetalwakeError
from ..polling import wait_out
from .client import NAMESPACE, NODE, ApiError, Cluster, Kind, Object, Unreachable
from .nodes import condition, is_awake
from .quantity import parse_quantity
from .rollouts import explain, is_workload, unfinished_of, unprobed_restarts

Resources = Mapping[str, Mapping[str, Optional[int]]]
"""By node, how many of each resource it must offer. None stands for at least one."""

_POLL_SECONDS = 0.5
# A kubelet takes a second or two to notice that a container has ended.
_STEADY_SECONDS = 5


def wait_until_served(cluster: Cluster, kind: Kind, timeout: float = 60) -> None:
    """A kind appears a moment after its CustomResourceDefinition."""
    if kind.name in cluster.kinds(kind.api_version):
        return
    if wait_out(lambda: kind.name not in cluster.kinds(kind.api_version, refresh=True), timeout, interval=0.1):
        raise MetalwakeError(f"The cluster does not serve {kind.name} in {kind.api_version}. Check its definition.")


def wait_until_gone(cluster: Cluster, namespace: str, timeout: float) -> None:
    """A namespace that is still emptying can be neither used nor created again."""
    if remains := wait_out(lambda: cluster.get(NAMESPACE, namespace), timeout):
        left = condition(remains, "NamespaceContentRemaining").get("message", "")
        raise MetalwakeError(f"The namespace {namespace} is not gone after {timeout:g} s. {left}")


def wait_until_ready(
    cluster: Cluster,
    objects: Sequence[Object],
    timeout: float,
    resources: Resources | None = None,
    not_waited_for: Collection[str] = (),
) -> None:
    """Wait for each workload, and for each node to advertise its `resources`. Sleeping nodes are skipped."""
    deadline = time.monotonic() + timeout
    workloads = [obj for obj in objects if is_workload(obj)]
    while workloads or resources:
        late = time.monotonic() > deadline
        try:
            nodes = {node["metadata"]["name"]: node for node in cluster.list(NODE)}
            ignored = {name for name, node in nodes.items() if name in not_waited_for or not is_awake(node)}
            unfinished = unfinished_of(cluster, workloads, ignored)
        except (ApiError, Unreachable) as error:
            if late or (isinstance(error, ApiError) and error.status < 500 and error.status != 429):
                raise
        else:
            workloads = [live for live, why in unfinished]
            short = _shortfalls({name: nodes[name] for name in nodes.keys() - ignored}, resources or {})
            if not unfinished and not short:
                return
            if late:
                lines = [explain(cluster, live, why) for live, why in unfinished] or short
                raise MetalwakeError("\n".join([f"Not ready after {timeout:g} s:", *lines]))
        time.sleep(_POLL_SECONDS)


def wait_until_steady(cluster: Cluster, objects: Sequence[Object], timeout: float) -> None:
    """Wait until ready workloads stay up. A container with no probe counts as ready even just before it crashes."""
    deadline = time.monotonic() + timeout
    workloads = [obj for obj in objects if is_workload(obj)]

    def restarts() -> dict[tuple[str, str], int]:
        return {key: count for workload in workloads for key, count in unprobed_restarts(cluster, workload).items()}

    counts = restarts()
    while counts:
        time.sleep(_STEADY_SECONDS)
        wait_until_ready(cluster, workloads, max(0, round(deadline - time.monotonic())))
        earlier, counts = counts, restarts()
        restarted = [key for key, count in counts.items() if count > earlier.get(key, 0)]
        if not restarted:
            return
        if time.monotonic() > deadline:
            pod, container = restarted[0]
            raise MetalwakeError(
                f"The container {container} of the pod {pod} keeps restarting. See why with kubectl logs --previous."
            )


def _shortfalls(nodes: Mapping[str, Object], resources: Resources) -> list[str]:
    return [
        f"{name} advertises {offered} {resource}, not {count or 'one or more'}. Read its plugin's log."
        for name in sorted(nodes.keys() & resources.keys())
        for resource, count in resources[name].items()
        if not _is_enough(offered := advertised(nodes[name], resource), count)
    ]


def advertised(node: Object, resource: str) -> int:
    """How many of a resource the node offers. A name that ends in a slash counts all of that domain."""
    offered = node.get("status", {}).get("allocatable", {})
    names = [name for name in offered if resource in (name, name.partition("/")[0] + "/")]
    return sum(int(parse_quantity(offered[name])) for name in names)


def _is_enough(count: int, wanted: int | None) -> bool:
    return count > 0 if wanted is None else count == wanted
