"""A world with reservations, rollouts and kubelet certificates, and the rules that their claims must keep."""

from __future__ import annotations

from collections import defaultdict
from contextlib import suppress
from random import Random
from typing import Any

from ansible_collections.metalwake.k8s.plugins.module_utils import names
from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.client import NODE, Object
from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.reservations import clock_time
from ansible_collections.metalwake.k8s.plugins.module_utils.engine.claims import KEEPS_ON, Claim, Want
from ansible_collections.metalwake.k8s.plugins.module_utils.engine.state import Event
from ansible_collections.metalwake.k8s.plugins.module_utils.errors import MetalwakeError
from ansible_collections.metalwake.k8s.services.autoscaler.certificates import Certificates
from ansible_collections.metalwake.k8s.services.autoscaler.fleet import Member
from ansible_collections.metalwake.k8s.services.autoscaler.reservations import Reservations
from ansible_collections.metalwake.k8s.services.autoscaler.rollouts import Rollouts
from lab.simulation.box import Box
from lab.simulation.daemon_set import SimulatedDaemonSet
from lab.simulation.kubelet_certificate import KubeletCertificate
from lab.simulation.rules import NOTICE_SECONDS, require, reserved_until
from lab.simulation.world import STEP, World


class ClaimedWorld(World):
    """For its first `busy_seconds`, people reserve machines and change a DaemonSet at random."""

    def __init__(self, count: int = 3, *, busy_seconds: float = 0, **options: Any) -> None:
        self.daemon_set: SimulatedDaemonSet | None = None
        self.certificates: dict[Box, KubeletCertificate] = {}
        self.sees_requests = True
        self.told: list[tuple[str, str]] = []
        self._broken_for: dict[tuple[Box, str], float] = defaultdict(float)
        super().__init__(count, **options)
        self._busy_until = self.now + busy_seconds
        self.every_step.append(self._live)

    def reserve(self, box: Box, text: str | None, owner: str = "ana") -> None:
        box.annotate(names.RESERVATION_PREFIX + owner, text)

    def change_daemon_set(self, **options: Any) -> SimulatedDaemonSet:
        self.daemon_set = SimulatedDaemonSet(list(self), self.now + self.config.upkeep.rollout_time, **options)
        return self.daemon_set

    def issue_certificates(self, life: float, chance: Random) -> None:
        self.certificates = {box: KubeletCertificate(box, life, chance) for box in self}

    def owners(self, box: Box) -> list[str]:
        return [claim.owner for claim in self.member(box).record.claims]

    def restart(self) -> None:
        super().restart()
        self._patches: list[tuple[Member, Object]] = []
        would = self.groups.would
        self._reservations = Reservations(self.fleet, lambda *patch: self._patches.append(patch), would)
        self._rollouts = Rollouts(self.groups, lambda member, text: self.told.append((member.name, text)))
        self._certificates = Certificates(self.groups, would)
        advance = self.fleet.advance

        def judge_and_advance(member: Member, event: Event, now: float) -> None:
            if isinstance(event, Claim) and event.owner in ("rollout", "certificate"):
                self._judge_upkeep(member, event.owner)
            advance(member, event, now)

        self.fleet.advance = judge_and_advance  # type: ignore[method-assign]

    def tick(self) -> None:
        super().tick()
        if self.fleet.connected:
            self._reservations.review(self.now)
            unfinished = self.daemon_set and not self.daemon_set.has_ended
            self._rollouts.review(
                [self.daemon_set.rollout(self.now)] if self.daemon_set and unfinished else [], self.now
            )
            seen = self.certificates.values() if self.sees_requests else ()
            self._certificates.review([request for one in seen for request in one.requests(self.now)], self.now)

    def work(self) -> None:
        super().work()
        patches, self._patches = self._patches, []
        for member, patch in patches:
            with suppress(MetalwakeError):
                self.client.request("PATCH", NODE.path(member.name), body=patch)

    def _live(self) -> None:
        for certificate in self.certificates.values():
            certificate.live(self.now)
        if self.daemon_set:
            self.daemon_set.live(self.now)
        if self.chance and self.now < self._busy_until and self.api.up:
            self._act_at_random(self.chance)
        for box in self:
            self._judge(box)

    def _act_at_random(self, random: Random) -> None:
        if (draw := random.random()) < 0.06:
            end = random.choice(("1m", "5m", clock_time(self.now + random.randint(10, 300))))
            text = random.choice((None, f"{end} shared", f"{end} exclusive", f"{end} exclusive"))
            self.reserve(random.choice(list(self)), text, random.choice(("ana", "ben")))
        elif draw < 0.07:
            self.change_daemon_set(may_be_unavailable=random.randint(1, 2), crashes=random.random() < 0.2)

    def _judge_upkeep(self, member: Member, owner: str) -> None:
        box, record = self.boxes[member.name], member.record
        if not (record.claim_of(owner) or record.in_service or member.node.ready):
            # The record of a machine whose module was killed still shows the wake after the machine has booted.
            unready = [one for one in self if owner in self.owners(one) and not one.ready]
            waking = [one for one in unready if self.member(one).record.step == "power-on"]
            require(len(waking) < self.config.repair.at_once, box, f"too many machines are woken at once for {owner}")
            working = self.pool.counted - self.pool.lost
            is_only_renewal = owner == "certificate" and not any(owner in self.owners(one) for one in self)
            has_room = is_only_renewal or len(working) < self.pool.limits.max_size
            require(has_room, box, f"woken beyond the maximum for {owner}")

    def _judge(self, box: Box) -> None:
        """Each may be untrue for as long as the service needs to notice."""
        stored = self.stored(box)
        if stored is None or not box.has_node:
            return
        owners = {claim.owner.partition("/")[0] for claim in stored.claims}
        is_reserved, rollout = reserved_until(box) > self.now, self.daemon_set
        is_free = not (stored.shut_down or stored.failure or stored.no_wake_before or stored.operation)
        # Repair and maintenance keep a reserved machine off, which is right if its status says so.
        is_free &= not (stored.want is Want.REBOOT or (stored.want not in KEEPS_ON and stored.note_of("reservation")))
        rules = {
            "open to pods while it is reserved for one": reserved_until(box, "exclusive") > self.now
            and box.open_to_pods,
            "left off while it is reserved": is_reserved and is_free and not box.on and stored.phase == "asleep",
            "a reservation has outlived its end": not is_reserved and ("reservation" in owners or reserved_until(box)),
            "a keep-awake claim has outlived its annotation": "keep-awake" in owners
            and names.KEEP_AWAKE_ANNOTATION not in box.annotations,
            "a rollout's claim has outlived it": "rollout" in owners
            and (not rollout or rollout.has_ended or self.now > rollout.until),
        }
        can_act = self.service_runs and self.api.up and not (self.watch_hangs or stored.runner)
        for rule, is_broken in rules.items():
            self._broken_for[box, rule] = self._broken_for[box, rule] + STEP * can_act if is_broken else 0
            require(self._broken_for[box, rule] <= NOTICE_SECONDS, box, rule)
