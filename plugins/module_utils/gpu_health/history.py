"""Each node's faults, in one ConfigMap that outlives its boots and its Node. Any number of processes may write."""

from __future__ import annotations

import hashlib
import logging
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache

import msgspec

from ..cluster.client import CONFIG_MAP, EVENT, POD, ApiError, Cluster, Object
from ..errors import MetalwakeError
from ..names import FAULTS_LABEL, GPU_HEALTH_APP, GPU_RESOURCE_DOMAINS
from .config_maps import NAME_PREFIX
from .evidence import NoLog, read_evidence
from .faults import FORMAT, MOST_PODS, TEXT_LIMIT, Fault, NodeFaults, boot_id_of, follow_conditions

KEY = "faults.json"

_ATTEMPTS = 10
_UNREAD = "The daemon's log could not be read."
_LONGEST_NODE_NAME = 200
# A pod that the fault killed has often ended by the time that the condition shows.
_JUST_BEFORE_SECONDS = 60
_EVIDENCE_PATIENCE_SECONDS = 600

log = logging.getLogger(__name__)


class _Format(msgspec.Struct):
    format: int


class _Damaged(MetalwakeError):
    pass


def config_map_name(node_name: str) -> str:
    if len(node_name) <= _LONGEST_NODE_NAME:
        return NAME_PREFIX + node_name
    return NAME_PREFIX + hashlib.sha256(node_name.encode()).hexdigest()


class FaultHistory:
    """Each method raises MetalwakeError when the API refuses or is away, and may then be called again."""

    def __init__(self, cluster: Cluster, namespace: str) -> None:
        self._cluster, self._namespace = cluster, namespace

    def note(self, node: Object, now: float) -> bool:
        """Record the GPU faults that the Node's conditions show, with their evidence, and end those that are gone.

        Returns False if evidence is missing that another call may get.
        """
        metadata = node["metadata"]
        uid, version = metadata.get("uid", ""), int(metadata.get("resourceVersion") or 0)
        pods = cache(lambda: self._pods_on(node))
        evidence = cache(lambda: self._evidence_of(node))

        def edit(record: NodeFaults) -> None:
            before = msgspec.json.encode(record)
            if record.node_uid != uid or record.node_version <= version:
                known = {fault.number for fault in record.faults}
                follow_conditions(record, node, now)
                for fault in record.faults:
                    if fault.number not in known:
                        fault.pods = _affected(pods(), fault)
                if msgspec.json.encode(record) != before:
                    record.node_uid, record.node_version = uid, version
            for fault in record.faults:
                if _lacks_evidence(fault, node, now):
                    _attach(fault, *evidence())

        record = self._update(metadata["name"], edit)
        self._announce(record)
        return not any(_lacks_evidence(fault, node, now) and _UNREAD in fault.no_evidence for fault in record.faults)

    def add(self, node: Object, kind: str, cause: str, now: float) -> None:
        """Record a fault that no condition shows, unless one of that kind is open. `set_outcome` ends it."""

        def edit(record: NodeFaults) -> None:
            if not any(fault.kind == kind and fault.is_open for fault in record.faults):
                fault = record.open(now, kind, boot_id_of(node))
                fault.causes, fault.pods = [cause[:TEXT_LIMIT]], _affected(self._pods_on(node), fault)
                fault.no_evidence = "The GPU health daemon did not report this fault."

        self._announce(self._update(node["metadata"]["name"], edit))

    def set_outcome(self, node_name: str, outcome: str, since: float, now: float) -> None:
        """Say what became of every fault that was open at or after `since`."""

        def edit(record: NodeFaults) -> None:
            for fault in record.faults:
                if fault.ended is None or fault.ended >= since:
                    fault.outcome = outcome[:TEXT_LIMIT]
                if fault.is_open and not fault.from_condition:
                    fault.end(now, "")

        self._update(node_name, edit)

    def read_all(self, on_unreadable: Callable[[MetalwakeError], object] = log.warning) -> dict[str, list[Fault]]:
        """The faults by node name, oldest first. A record that cannot be read hides no other."""
        found = {}
        for config_map in self._cluster.list(CONFIG_MAP, self._namespace, labels=FAULTS_LABEL):
            try:
                record = self._decode(config_map)
                found[record.node] = record.faults
            except MetalwakeError as error:
                on_unreadable(error)
        return found

    def _update(self, node_name: str, edit: Callable[[NodeFaults], None]) -> NodeFaults:
        """The write succeeds only if nobody wrote since the read.

        After a conflict, the edit is repeated on the newer record.
        """
        name = config_map_name(node_name)
        for _attempt in range(_ATTEMPTS):
            stored, record = self._cluster.get(CONFIG_MAP, name, self._namespace), NodeFaults(node=node_name)
            # A damaged record must not keep a new fault from being stored.
            with suppress(_Damaged):
                record = self._decode(stored) if stored else record
            before = msgspec.json.encode(record)
            edit(record)
            record.trim()
            if msgspec.json.encode(record) == before or self._write(name, stored, record):
                return record
        raise MetalwakeError(f"The ConfigMap {self._namespace}/{name} changes too often to be written. Try again.")

    def _write(self, name: str, stored: Object | None, record: NodeFaults) -> bool:
        metadata = {"name": name, "labels": {FAULTS_LABEL: "true"}}
        data = {KEY: msgspec.json.format(msgspec.json.encode(record), indent=1).decode() + "\n"}
        try:
            if stored:
                metadata["resourceVersion"] = stored["metadata"]["resourceVersion"]
                self._cluster.patch(CONFIG_MAP, name, {"metadata": metadata, "data": data}, self._namespace)
            else:
                self._cluster.create(CONFIG_MAP, {"metadata": metadata, "data": data}, self._namespace)
        except ApiError as error:
            if error.status == 409 or (stored and error.status == 404):
                return False
            raise
        return True

    def _decode(self, config_map: Object) -> NodeFaults:
        where = f"The ConfigMap {self._namespace}/{config_map['metadata']['name']}"
        text = (config_map.get("data") or {}).get(KEY, "")
        try:
            if (version := msgspec.json.decode(text, type=_Format).format) > FORMAT:
                raise MetalwakeError(
                    f"{where} has format {version}, from a newer Metalwake. Upgrade Metalwake, or delete it."
                )
            return msgspec.json.decode(text, type=NodeFaults)
        except msgspec.DecodeError as error:
            raise _Damaged(f"{where} is damaged ({error}). Delete it. That erases the node's fault history.") from None

    def _pods_on(self, node: Object) -> list[Object]:
        return self._cluster.list(POD, fields=f"spec.nodeName={node['metadata']['name']}")

    def _evidence_of(self, node: Object) -> tuple[list[Object], str]:
        try:
            return read_evidence(self._cluster, self._namespace, node), "The daemon's log had none."
        except NoLog as error:
            return [], str(error)
        except MetalwakeError as error:
            return [], f"{_UNREAD} {error}"[:TEXT_LIMIT]

    def _announce(self, record: NodeFaults) -> None:
        """An Event's name follows from its fault, so of two processes that announce one fault, one is refused."""
        told = set()
        for fault in record.faults:
            if not fault.announced and self._create_event(record.node, fault):
                told.add(fault.number)

        def edit(fresh: NodeFaults) -> None:
            for fault in fresh.faults:
                fault.announced |= fault.number in told

        if told:
            self._update(record.node, edit)

    def _create_event(self, node_name: str, fault: Fault) -> bool:
        when = datetime.fromtimestamp(fault.time, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        pods = f" Affected pods: {', '.join(fault.pods)}." if fault.pods else ""
        event = {
            "metadata": {"name": f"{config_map_name(node_name)}.{fault.number}.{fault.time:.0f}"},
            # The kubelet gives the name as the UID too, and `kubectl describe node` looks for that.
            "involvedObject": {"apiVersion": "v1", "kind": "Node", "name": node_name, "uid": node_name},
            "type": "Warning",
            "reason": "GPUFault" if fault.from_condition else "MachineFault",
            "message": f"{fault.title}.{pods}"[:1024],
            "source": {"component": GPU_HEALTH_APP},
            "firstTimestamp": when,
            "lastTimestamp": when,
            "count": 1,
        }
        try:
            self._cluster.create(EVENT, event, "default")
        except MetalwakeError as error:
            if not (isinstance(error, ApiError) and error.status == 409):
                log.warning("The fault of %s is recorded, but its Event has not been sent yet. %s", node_name, error)
                return False
        return True


def _lacks_evidence(fault: Fault, node: Object, now: float) -> bool:
    """A first try that fails is repeated for a while, as long as that boot lasts."""
    if fault.evidence or not (fault.is_open and fault.from_condition):
        return False
    return not fault.no_evidence or (
        fault.boot_id == boot_id_of(node) and now - fault.time < _EVIDENCE_PATIENCE_SECONDS
    )


def _attach(fault: Fault, logged: list[Object], why_none: str) -> None:
    fault.evidence = next((entry for entry in logged if fault.kind in entry["conditions"]), {})
    fault.no_evidence = "" if fault.evidence else fault.no_evidence or why_none


def _affected(pods: list[Object], fault: Fault) -> list[str]:
    """The API does not say which GPU a pod has, so a GPU's fault lists every pod that had one on that node."""
    names = sorted(
        f"{pod['metadata']['namespace']}/{pod['metadata']['name']}"
        for pod in pods
        if _ran_at(pod, fault.time) and (_is_workload(pod) if fault.kind == "unreachable" else _has_gpu(pod))
    )
    return names if len(names) <= MOST_PODS else [*names[:MOST_PODS], f"and {len(names) - MOST_PODS} more"]


def _ran_at(pod: Object, time: float) -> bool:
    status = pod.get("status", {})
    if status.get("phase") != "Failed":
        return bool(status.get("phase") != "Succeeded")
    ends = (one["state"].get("terminated", {}).get("finishedAt") for one in status.get("containerStatuses", []))
    return any(end and datetime.fromisoformat(end).timestamp() >= time - _JUST_BEFORE_SECONDS for end in ends)


def _has_gpu(pod: Object) -> bool:
    containers = [*pod["spec"]["containers"], *pod["spec"].get("initContainers", [])]
    limits = (limit for one in containers for limit in one.get("resources", {}).get("limits", {}).items())
    return any(name.startswith(tuple(GPU_RESOURCE_DOMAINS.values())) and amount != "0" for name, amount in limits)


def _is_workload(pod: Object) -> bool:
    return not any(owner["kind"] in ("DaemonSet", "Node") for owner in pod["metadata"].get("ownerReferences", []))
