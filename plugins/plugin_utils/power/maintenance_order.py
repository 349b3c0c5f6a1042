"""Which hosts are maintained together, and in which order."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import groupby

from ...module_utils.cluster.client import Object
from ...module_utils.cluster.nodes import is_control_plane
from ...module_utils.names import MAINTENANCE_ANNOTATION
from ..matching import Host
from .settings import control_plane_group, host_settings


def batches(hosts: Sequence[Host], node_of: Callable[[Host], Object | None], size: int) -> list[list[str]]:
    """A machine that an earlier run left is out of service already, so it is finished before another is taken.

    Control-plane hosts go alone, and before the others, as a Kubernetes upgrade needs.
    """

    def rank(host: Host) -> tuple[bool, bool]:
        node = node_of(host) or {"metadata": {}}
        group = control_plane_group(host_settings(host.name, host.variable), host.variable("group_names", []))
        unfinished = MAINTENANCE_ANNOTATION in (node["metadata"].get("annotations") or {})
        return not unfinished, not (group or is_control_plane(node))

    ranks = {host.name: rank(host) for host in hosts}
    planned = []
    for (_, is_worker), alike in groupby(sorted(ranks, key=ranks.__getitem__), key=ranks.__getitem__):
        names, step = list(alike), size if is_worker else 1
        planned += [names[start : start + step] for start in range(0, len(names), step)]
    return planned
