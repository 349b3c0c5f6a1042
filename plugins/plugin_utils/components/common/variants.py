"""One workload for each kind of node, where a pod's spec must differ between nodes."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from ....module_utils.cluster.client import Object
from ....module_utils.cluster.diff import checksum
from ...site import SiteMachine

_LABEL_VALUE = re.compile(r"[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?")


@dataclass(frozen=True)
class Split:
    """Nodes split by a value.

    Only nodes whose value is not the usual one get the label, so a uniform cluster has no such labels.
    """

    label: str
    by_node: Mapping[str, str]
    usual: str

    def value_of(self, machine: SiteMachine) -> str:
        return self.by_node.get(machine.name, self.usual)

    def values(self, machines: Iterable[SiteMachine]) -> list[str]:
        return sorted({self.value_of(machine) for machine in machines})

    def node_labels(self) -> dict[str, dict[str, str]]:
        return {node: {self.label: _label_value(value)} for node, value in self.by_node.items() if value != self.usual}

    def suffix(self, value: str) -> str:
        """For the workload's name, which must fit into a label."""
        return "" if value == self.usual else f"-{checksum(value)[:4]}"

    def requirements(self, value: str) -> list[Object]:
        """What selects the nodes of this value."""
        if value != self.usual:
            return [{"key": self.label, "operator": "In", "values": [_label_value(value)]}]
        return [{"key": self.label, "operator": "DoesNotExist"}] if self.node_labels() else []


def narrowed(pod: Object, *alternatives: list[Object]) -> Object:
    """The pod spec, for those of its nodes that also meet one of these lists of node selector requirements."""
    if not all(alternatives):
        return pod
    affinity, required = pod.get("affinity", {}), "requiredDuringSchedulingIgnoredDuringExecution"
    of_nodes = affinity.get("nodeAffinity", {})
    terms = [
        {**term, "matchExpressions": [*term.get("matchExpressions", []), *requirements]}
        for term in of_nodes.get(required, {}).get("nodeSelectorTerms", [{}])
        for requirements in alternatives
    ]
    return {**pod, "affinity": {**affinity, "nodeAffinity": {**of_nodes, required: {"nodeSelectorTerms": terms}}}}


def _label_value(value: str) -> str:
    return value if _LABEL_VALUE.fullmatch(value) else checksum(value)
