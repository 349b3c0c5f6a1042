"""A world whose group has a schedule and spares, and the rules that these must keep."""

from __future__ import annotations

from random import Random
from typing import Any

from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.client import Object
from ansible_collections.metalwake.k8s.plugins.module_utils.engine.claims import Claim, Want
from ansible_collections.metalwake.k8s.plugins.module_utils.engine.state import Event
from ansible_collections.metalwake.k8s.services.autoscaler.fleet import Member
from ansible_collections.metalwake.k8s.services.autoscaler.usage import Usage
from ansible_collections.metalwake.k8s.services.autoscaler.warm import WarmMachines
from lab.simulation.box import GPU, Box
from lab.simulation.rules import require
from lab.simulation.world import World

# The simulated clock starts at 01:46:40 UTC.
_FIRST_MINUTE = 107
_AUTOMATIC = ("autoscaler", "stand-in", "pinned-pod", "schedule", "spare")


def window(start: int, end: int, **sizes: int) -> Object:
    """Its ends are in minutes after 01:47."""
    start_text, end_text = ("{}:{:02}".format(*divmod(_FIRST_MINUTE + minute, 60)) for minute in (start, end))
    return {"start": start_text, "end": end_text, **sizes}


def schedule(*windows: Object) -> Object:
    return {"timeZone": "UTC", "windows": list(windows)}


def random_group(random: Random, minutes: int) -> Object:
    """With windows that overlap, and have all closed after `minutes`."""
    sizes = [{"maxSize": 0}, {"maxSize": 0}, {"maxSize": 2}, {"minSize": 2}, {"minSize": 3}, {"spare": 2}, {"spare": 0}]
    windows = [window(*sorted(random.sample(range(minutes), 2)), **one) for one in random.sample(sizes, 4)]
    return {"spare": random.randint(0, 2), "schedule": schedule(*windows)}


class WarmWorld(World):
    def __init__(self, count: int = 4, *, group: Object, **options: Any) -> None:
        self._group = group
        super().__init__(count, group=group, **options)

    def size(self, key: str) -> int:
        """What the config asks for now, worked out without the code under test."""
        minute, size = self.now // 60 % 1440, self._group.get(key, len(self.boxes) if key == "maxSize" else 0)
        for one in self._group.get("schedule", {}).get("windows", []):
            start, end = (int(one[end][:-3]) * 60 + int(one[end][-2:]) for end in ("start", "end"))
            size = one.get(key, size) if start <= minute < end else size
        return int(size if key == "maxSize" else min(size, self.size("maxSize")))

    def claimed_by(self, owner: str) -> list[Box]:
        return [box for box in self if (claim := self.member(box).record.claim_of(owner)) and claim.lasting]

    def restart(self) -> None:
        super().restart()
        self._warm = WarmMachines(self.groups)
        advance = self.fleet.advance

        def judge_and_advance(member: Member, event: Event, now: float) -> None:
            for edit in event if isinstance(event, list) else [event]:
                if isinstance(edit, Claim) and edit.want is Want.ON and edit.owner in _AUTOMATIC:
                    self._judge_claim(member, edit)
            advance(member, event, now)

        self.fleet.advance = judge_and_advance  # type: ignore[method-assign]

    def tick(self) -> None:
        super().tick()
        if self.fleet.opened:
            self._warm.review(self._usage(), self.now)
        if self.fleet.connected:
            self._judge_claims()

    def _usage(self) -> Usage:
        usage, containers = Usage(self.fleet.members), [{"resources": {"requests": {GPU: "1"}}}]
        for node, pod in self.api.pods.items():
            usage.note({"metadata": {"uid": pod}, "spec": {"nodeName": node, "containers": containers}})
        return usage

    def _judge_claim(self, member: Member, claim: Claim) -> None:
        box, working = self.boxes[member.name], self.pool.counted - self.pool.lost
        require(member in working or len(working) < self.size("maxSize"), box, "woken beyond the maximum")
        require(not claim.lasting or not box.has_work, box, "kept warm while it is in use")

    def _judge_claims(self) -> None:
        for owner, key in (("spare", "spare"), ("schedule", "minSize")):
            # While a module has a machine, the service cannot change its claims.
            claimed = [box for box in self.claimed_by(owner) if not self.member(box).record.runner]
            for box in claimed[self.size(key) :]:
                require(False, box, f"more machines have a claim of {owner} than the config asks for")
