"""Where a record is stored. Each write holds only if nobody else wrote since the read that it rests on.

It is on the machine's Node. A Lease keeps it while there is no Node, and keeps a copy while it has a lasting claim.
"""

from __future__ import annotations

from typing import NamedTuple

import msgspec

from .. import names
from ..cluster.client import NAMESPACE, NODE, ApiError, Cluster, Object
from ..cluster.nodes import edit_node, taints
from ..cluster.run_lease import LEASE
from .formats import encode
from .node import NO_NODE, NodeView, record_in, version_of, view_of
from .record import Record

_LEASE_PREFIX = "machine."


class LeaseView(msgspec.Struct, frozen=True):
    version: int = 0
    exists: bool = False
    record: Record | None = None
    unreadable: str = ""


NO_LEASE = LeaseView()


class NodeWrite(msgspec.Struct, frozen=True):
    node: NodeView
    lease: LeaseView
    patch: Object


class LeaseWrite(msgspec.Struct, frozen=True):
    node: NodeView
    lease: LeaseView
    record: Record | None


class Written(NamedTuple):
    won: bool
    view: NodeView | LeaseView
    """With the write, or as someone else has left it."""


def lease_view_of(lease: Object) -> LeaseView:
    metadata = lease["metadata"]
    return LeaseView(
        version_of(lease), True, *record_in(lease, f"The Lease {metadata['namespace']}/{metadata['name']}")
    )


def machine_of(lease: Object) -> str:
    return str(lease["metadata"]["name"]).removeprefix(_LEASE_PREFIX)


def namespace_for_leases(cluster: Cluster, ours: str) -> str:
    """Our namespace is missing where site.yml has never run, so `default` is used there."""
    try:
        return ours if cluster.get(NAMESPACE, ours) else "default"
    except ApiError as error:
        if error.status != 403:
            raise
        return ours


class Store:
    def __init__(self, cluster: Cluster, namespace: str) -> None:
        self._cluster, self.namespace = cluster, namespace

    def read_node(self, name: str) -> NodeView:
        node = self._cluster.get(NODE, name)
        return view_of(node) if node else NO_NODE

    def read_lease(self, name: str) -> LeaseView:
        try:
            lease = self._cluster.get(LEASE, _LEASE_PREFIX + name, self.namespace)
        except ApiError as error:
            # A machine that has a Node does not need the Lease. A caller that does need it gets this error when it
            # writes.
            if error.status != 403:
                raise
            return NO_LEASE
        return lease_view_of(lease) if lease else NO_LEASE

    def write(self, name: str, write: NodeWrite | LeaseWrite) -> Written:
        try:
            return self._write_node(name, write) if isinstance(write, NodeWrite) else self._write_lease(name, write)
        except ApiError as error:
            if error.status not in (404, 409):
                raise
            fresh = self.read_node(name) if isinstance(write, NodeWrite) else self.read_lease(name)
            if isinstance(write, LeaseWrite) and not (fresh.exists or write.lease.exists):
                raise  # It is the namespace that is missing.
            return Written(False, fresh)

    def report_not_ready(self, name: str) -> None:
        """Mark the Node as not Ready now, as Kubernetes would a minute after a power-off.

        Kubernetes undoes this when the kubelet is back.
        """
        silent = {"type": "Ready", "status": "Unknown", "reason": "PoweredOff", "message": "Metalwake powered it off."}
        self._cluster.request(
            "PATCH",
            NODE.path(name, subresource="status"),
            body={"status": {"conditions": [silent]}},
            content_type="application/strategic-merge-patch+json",
        )
        edit_node(self._cluster, name, _add_unreachable_taint)

    def _write_node(self, name: str, write: NodeWrite) -> Written:
        # The first record on a new Node must carry on from the Lease.
        if not write.node.marks.record and (lease := self.read_lease(name)).record != write.lease.record:
            return Written(False, lease)
        return Written(True, view_of(self._cluster.patch(NODE, name, write.patch)))

    def _write_lease(self, name: str, write: LeaseWrite) -> Written:
        node = self.read_node(name)
        if (node.uid, node.marks) != (write.node.uid, write.node.marks):
            return Written(False, node)
        lease_name, precondition = _LEASE_PREFIX + name, {"resourceVersion": str(write.lease.version)}
        if write.record is None:
            self._cluster.request(
                "DELETE", LEASE.path(lease_name, self.namespace), body={"preconditions": precondition}
            )
            return Written(True, NO_LEASE)
        metadata = {
            "name": lease_name,
            "labels": {names.MACHINE_LEASE_LABEL: "true"},
            "annotations": {names.POWER_STATE_ANNOTATION: encode(write.record)},
        }
        if write.lease.exists:
            lease = self._cluster.patch(LEASE, lease_name, {"metadata": metadata | precondition}, self.namespace)
        else:
            lease = self._cluster.create(LEASE, {"metadata": metadata}, self.namespace)
        return Written(True, lease_view_of(lease))


def _add_unreachable_taint(node: Object) -> None:
    taint = {"key": names.UNREADY_TAINTS[1], "effect": "NoSchedule"}
    if not any(taint.items() <= other.items() for other in taints(node)):
        node["spec"]["taints"] = [*taints(node), taint]
