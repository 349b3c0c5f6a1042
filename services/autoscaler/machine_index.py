"""Finds the machines that a pod may run on, without trying it on each."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Iterable, Mapping

from ...plugins.module_utils.cluster.client import Object
from ...plugins.module_utils.cluster.placement import NAME_FIELD, Terms, matches, rules_of
from ...plugins.module_utils.engine.node import NodeView
from .fleet import Member
from .template import labels_when_on


class MachineIndex:
    def __init__(self, members: Iterable[Member]) -> None:
        self._members = list(members)
        self._nodes: dict[Member, NodeView] = {}
        self._by_label: dict[str, dict[str | None, list[Member]]] = {}
        self._found: dict[str, frozenset[Member]] = {}

    def refresh(self) -> bool:
        """Returns whether a machine has changed in a way that could change where a pod fits."""
        changed = False
        for member in self._members:
            old, new = self._nodes.get(member), member.node
            if old is not new:
                self._nodes[member] = new
                changed = changed or old is None or _shape(old) != _shape(new)
        if changed:
            self._by_label.clear()
        self._found.clear()
        return changed

    def allowed_by(self, terms: Terms) -> frozenset[Member]:
        key = json.dumps(terms)
        if key not in self._found:
            likely = (member for term in terms for member in self._likely(term))
            self._found[key] = frozenset(one for one in likely if matches(terms, one.name, _labels(one)))
        return self._found[key]

    def _likely(self, term: Object) -> list[Member]:
        """The machines that match the term, and possibly some that do not."""
        named = (
            [member for value in rule.get("values", []) for member in self._with_label(rule["key"]).get(value, [])]
            for rule in rules_of(term)
            if rule["operator"] == "In"
        )
        return min(named, key=len, default=self._members)

    def _with_label(self, key: str) -> dict[str | None, list[Member]]:
        if key not in self._by_label:
            self._by_label[key] = defaultdict(list)
            for member in self._members:
                self._by_label[key][member.name if key == NAME_FIELD else _labels(member).get(key)].append(member)
        return self._by_label[key]


def _labels(member: Member) -> Mapping[str, str]:
    return member.node.labels or labels_when_on(member)


def _shape(node: NodeView) -> tuple[object, ...]:
    return node.labels, node.lasting_taints, node.allocatable
