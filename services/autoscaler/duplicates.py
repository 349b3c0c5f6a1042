"""Whether a machine's Node really is that machine. If not, a check of its pods would look at the wrong ones."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping

from ...plugins.module_utils.autoscaler_config import MachineConfig
from ...plugins.module_utils.cluster.identity import Identity
from ...plugins.module_utils.engine.node import NodeView


class Duplicates:
    """Knows the identity of every Node that is not in the config, and whether it is Ready."""

    def __init__(self, others: Mapping[str, NodeView] | None = None) -> None:
        self._others: dict[str, tuple[Identity, bool]] = {}
        self._names_by_id: dict[str, set[str]] = defaultdict(set)
        for name, node in (others or {}).items():
            self.note(name, node)

    def note(self, name: str, node: NodeView | None) -> bool:
        """Returns whether anything changed."""
        known = self._others.pop(name, None)
        for key in known[0].lookup_keys() if known else ():
            self._names_by_id[key].discard(name)
            if not self._names_by_id[key]:
                del self._names_by_id[key]
        if node:
            self._others[name] = node.identity, node.ready
            for key in node.identity.lookup_keys():
                self._names_by_id[key].add(name)
        return known != self._others.get(name)

    def judge(self, machine: MachineConfig, node: NodeView) -> tuple[str, str]:
        """Why the machine must be left alone, and why it must at least stay on. Either may be empty."""
        name, configured = machine.hostname, Identity(machine.power.machine_id, machine.power.system_uuid)
        if difference := configured.difference(node.identity):
            return f"the Node {name} is another machine than the config's ({difference}). Run site.yml", ""
        ours = node.identity if node.exists else configured
        candidates = {other for key in ours.lookup_keys() for other in self._names_by_id.get(key, ())}
        same = sorted(other for other in candidates if ours.is_same_machine(self._others[other][0]))
        if not same:
            return "", ""
        why = f"the Nodes {name} and {', '.join(same)} are one machine. Delete the stale one, and run site.yml"
        if any(self._others[other][1] for other in same):
            return why, ""
        # A Ready Node beside a dead one is the live one. Otherwise the other's pods may be what runs on the machine.
        return "", "" if node.ready else why
