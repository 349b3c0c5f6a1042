"""Stands in for a DaemonSet that tolerates every taint, and for its controller."""

from __future__ import annotations

from collections.abc import Sequence

from ansible_collections.metalwake.k8s.services.autoscaler.rollouts import Rollout
from lab.simulation.box import Box

_START_SECONDS = 10


class SimulatedDaemonSet:
    def __init__(
        self, boxes: Sequence[Box], until: float, *, may_be_unavailable: int = 1, crashes: bool = False
    ) -> None:
        """It has just been changed. With `crashes`, no new pod becomes ready."""
        self.boxes, self.until, self._may_be_unavailable, self._crashes = boxes, until, may_be_unavailable, crashes
        self.updated_at: dict[Box, float] = {}
        self.has_ended = False
        self._away = {box for box in boxes if not box.ready}

    def live(self, now: float) -> None:
        """An old pod that is unavailable is replaced at once. A working one waits its turn."""
        for box in self.boxes:
            if not box.ready:
                self.updated_at.pop(box, None)
        outdated = [box for box in self.boxes if box.ready and box not in self.updated_at]
        turns = self._may_be_unavailable - sum(not self._is_available(box, now) for box in self.boxes)
        returned = [box for box in outdated if box in self._away]
        self._away = {box for box in self.boxes if not box.ready}
        self.updated_at |= dict.fromkeys([*returned, *outdated[: max(0, turns) * (not returned)]], now)
        self.has_ended |= all(box in self.updated_at and self._is_available(box, now) for box in self.boxes)

    def rollout(self, now: float) -> Rollout:
        return Rollout(
            name="kube-system/network",
            until=self.until,
            may_be_unavailable=self._may_be_unavailable,
            nodes=frozenset(box.name for box in self.boxes),
            ready_nodes=frozenset(box.name for box in self.boxes if self._is_available(box, now)),
            has_pods_to_start=len(self.updated_at) < len(self.boxes),
        )

    def _is_available(self, box: Box, now: float) -> bool:
        if box not in self.updated_at:
            return box.ready and box not in self._away
        return not self._crashes and now - self.updated_at[box] >= _START_SECONDS
