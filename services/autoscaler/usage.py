"""Which machines pods are using. No I/O; not thread-safe."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Mapping
from decimal import Decimal

from ...plugins.module_utils.cluster.client import Object
from ...plugins.module_utils.cluster.holds import is_work
from ...plugins.module_utils.cluster.placement import requests
from ...plugins.module_utils.cluster.quantity import parse_quantity
from ...plugins.module_utils.names import GPU_RESOURCE_DOMAINS
from .fleet import Member
from .template import allocatable_when_on

# The scheduler prefers an empty node. If any pod took a spare, a few small ones would wake the whole group.
_SHARE_IN_USE = Decimal("0.1")
_GPUS = tuple(GPU_RESOURCE_DOMAINS.values())


class Usage:
    def __init__(self, members: Mapping[str, Member]) -> None:
        self._members = members
        self._pods: dict[str, dict[str, dict[str, Decimal]]] = defaultdict(dict)
        self._busy: dict[str, bool] = {}

    def note(self, pod: Object, *, deleted: bool = False) -> None:
        name, uid = pod["spec"].get("nodeName"), pod["metadata"]["uid"]
        if name not in self._members:
            return
        if deleted or not is_work(pod):
            self._pods[name].pop(uid, None)
        else:
            self._pods[name][uid] = requests(pod["spec"])
        self._busy.pop(name, None)

    def has_pods(self, member: Member) -> bool:
        """DaemonSets' pods do not count, here or in the methods below."""
        return bool(self._pods.get(member.name))

    def is_busy(self, member: Member) -> bool:
        """Its pods ask for a GPU, or for a tenth of its CPU or memory."""
        if member.name not in self._busy:
            total: Counter[str] = Counter()
            for asked in self._pods[member.name].values():
                total.update(asked)
            has = allocatable_when_on(member)
            self._busy[member.name] = any(
                name.startswith(_GPUS)
                or (name in ("cpu", "memory") and amount >= _SHARE_IN_USE * parse_quantity(has[name]))
                for name, amount in total.items()
                if amount
            )
        return self._busy[member.name]
