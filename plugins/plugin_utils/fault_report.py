"""The remembered faults, as `status` shows them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime

from ..module_utils.cluster.client import Object
from ..module_utils.cluster.nodes import condition
from ..module_utils.gpu_health.faults import Fault, NodeFaults, follow_conditions
from ..module_utils.gpu_health.history import FaultHistory, config_map_name
from .site import Site

_SHOWN_FOR_EACH_NODE = 3


class FaultReport:
    def __init__(self, site: Site, now: float) -> None:
        self._namespace = site.namespace
        self._nodes = {node["metadata"]["name"]: node for node in site.nodes}
        self.unreadable: list[str] = []
        stored = FaultHistory(site.cluster, site.namespace).read_all(lambda error: self.unreadable.append(str(error)))
        self._faults = _brought_up_to_date(stored, self._nodes, now)

    def standing(self, name: str) -> list[Fault]:
        """The GPU faults that nothing has been seen to end, unless that Node's GPUs are no longer watched."""
        node = self._nodes.get(name, {})
        return [one for one in self._faults.get(name, []) if one.is_open and condition(node, one.kind)]

    def problems(self, name: str, *, awake: bool) -> Iterator[str]:
        """The faults that the conditions of a running machine do not show already."""
        for fault in self.standing(name):
            if not (awake and condition(self._nodes[name], fault.kind)["status"] == "True"):
                cure = (
                    "Check the machine once it has booted"
                    if not awake
                    else "Read the log of the health daemon's pod on it"
                )
                yield f"Since {_minute(fault.time)}, {fault.title}. Its GPUs have not been seen healthy since. {cure}."

    def entries(self) -> list[Object]:
        found = [
            {
                "node": name,
                "time": _timestamp(fault.time),
                "kind": fault.kind,
                "gpu": fault.gpu,
                "uuid": fault.uuid,
                "cause": fault.cause,
                "pods": fault.pods,
                "ended": "" if fault.ended is None else _timestamp(fault.ended),
                "outcome": _outcome(fault),
                "evidence": fault.evidence or {"missing": fault.no_evidence or "The fault is not recorded yet."},
            }
            for name, faults in self._faults.items()
            for fault in reversed(faults)
        ]
        return sorted(found, key=lambda entry: entry["time"], reverse=True)

    def lines(self) -> list[str]:
        lines = []
        for name, faults in self._faults.items():
            shown = [fault for fault in faults if fault.is_open or fault in faults[-_SHOWN_FOR_EACH_NODE:]]
            for fault in reversed(shown):
                pods = f" Pods: {', '.join(fault.pods)}." if fault.pods else ""
                lines.append(f"- {name}, {_minute(fault.time)}: {fault.title}.{pods} Outcome: {_outcome(fault)}.")
            if older := len(faults) - len(shown):
                lines.append(f"- {name}: {older} more before these.")
        look = f"kubectl -n {self._namespace} describe configmap {config_map_name('NODE')}"
        return ["", f"Faults (for the evidence: {look}):", *lines] if lines else []


def _brought_up_to_date(
    stored: Mapping[str, Sequence[Fault]], nodes: Mapping[str, Object], now: float
) -> dict[str, list[Fault]]:
    """The keeper may be a moment behind, or not running at all."""
    found = {}
    for name in sorted({*stored, *nodes}):
        record = NodeFaults(node=name, faults=list(stored.get(name, [])))
        follow_conditions(record, nodes.get(name, {}), now)
        if record.faults:
            found[name] = record.faults
    return found


def _outcome(fault: Fault) -> str:
    return (fault.outcome or fault.ending or "not seen to end").rstrip(".")


def _timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def _minute(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%d %H:%M UTC")
