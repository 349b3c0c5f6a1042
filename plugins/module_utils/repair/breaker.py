"""When many machines fail at once, the cause is seldom in the machines. Restarting them would only lose work."""

from __future__ import annotations

from collections.abc import Hashable


class Breaker:
    """Sleepers are left out of every count. One machine may always fail, so that a fleet of two is repaired too."""

    def __init__(self, max_failing: float) -> None:
        self._share = max_failing
        self._awake: set[Hashable] = set()
        self._unready: set[Hashable] = set()
        self._repairable: set[Hashable] = set()
        self._failing: set[Hashable] = set()
        self._given_up: set[Hashable] = set()

    def note(
        self, machine: Hashable, *, awake: bool, unready: bool, may_repair: bool, failing: bool, given_up: bool
    ) -> None:
        """`unready`: it should be Ready, and is not."""
        for machines, belongs in (
            (self._awake, awake or failing or unready),
            (self._unready, unready),
            (self._repairable, may_repair and (awake or failing or given_up)),
            (self._given_up, given_up),
            (self._failing, may_repair and failing),
        ):
            (machines.add if belongs else machines.discard)(machine)

    def why_paused(self) -> str:
        """One job that breaks each GPU that it is moved to must not take the fleet out, one machine after the other."""
        failing, of = len(self._failing), len(self._repairable)
        if self._too_many(len(self._given_up), of):
            return f"{len(self._given_up)} of {of} machines need a person at once"
        return f"{failing} of {of} machines fail at once" if self._too_many(failing, of) else ""

    def why_silence_proves_nothing(self, other_nodes: int, unready_other_nodes: int) -> str:
        """A broken switch or control plane also silences Nodes that we do not manage, so those count too."""
        unready, of = len(self._unready) + unready_other_nodes, len(self._awake) + other_nodes
        return f"{unready} of {of} Nodes are not Ready at once" if self._too_many(unready, of) else ""

    @property
    def has_silent_candidates(self) -> bool:
        return not self._failing.isdisjoint(self._unready)

    def _too_many(self, count: int, of: int) -> bool:
        return count > max(1, self._share * of)
