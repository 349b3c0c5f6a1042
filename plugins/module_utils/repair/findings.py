"""What one review knows of a machine: what shows, and what has lasted long enough to act on."""

from __future__ import annotations

from ..driver_faults import WHILE_BUILDING
from ..engine.timers import lasted
from .diagnosis import describe, gpu_shortfall, symptom_of, who_has_it
from .situation import Memory, Situation
from .state import Cause, Kind, Repair


class Findings:
    def __init__(self, at: Situation, memory: Memory, repair: Repair) -> None:
        """`memory` is changed in place."""
        self._at, self._memory, node, record = at, memory, at.node, at.record
        self.booted = node.has_booted_since(record)
        self.taken = at.conflict or who_has_it(node, record)
        self.symptom = symptom_of(node, record, at.promised, awaits_gpus=repair.awaits_gpus(node.boot_id))
        # While many machines are silent, every wait starts anew, so that the last one to come back is not taken to be
        # hung.
        self.shares_silence = not self.booted and bool(at.silence_explained or at.paused)
        is_down = not (self.booted or self.taken or self.shares_silence)
        # Whoever was logged in may be restarting it, or working on its hardware.
        self.may_be_starting = self.lasted("down", is_down) < at.limits.unreachable and not self.booted
        self.cause = self._confirmed(is_down)
        if not self.booted:
            self.trouble = "its Node is not Ready"
        elif node.health.faults:
            self.trouble = describe(node.health.faults[0])
        else:
            self.trouble = "" if repair.vouched_for else gpu_shortfall(node, record, at.promised)

    def lasted(self, timer: str, running: bool) -> float:
        """For how long `running` has been true without a break, while the cluster could be reached."""
        return lasted(self._memory.timers, timer, running, self._at.connected_time)

    def _confirmed(self, is_down: bool) -> Cause | None:
        memory, limits, node, symptom = self._memory, self._at.limits, self._at.node, self.symptom
        kind = symptom.kind if symptom else None
        if memory.boot_id and node.boot_id != memory.boot_id:
            memory.faults_at_boot = node.health.faults
            memory.timers.pop("old faults", None)
        memory.boot_id = node.boot_id
        text = symptom.text if symptom and kind is Kind.GPU else ""
        waits = (
            # A quick reboot leaves the Node Ready, and its conditions as they were until the detector has started.
            ("old faults", bool(node.health.faults) and node.health.faults == memory.faults_at_boot, limits.verify),
            # These show while a driver is still being built, after an upgrade or at boot.
            ("driver", any(cause in text for cause in WHILE_BUILDING), limits.verify),
            ("GPU missing", kind is Kind.GPU_MISSING, limits.verify),
            ("silent", kind is Kind.UNREACHABLE and is_down, limits.unreachable),
        )
        too_new = [self.lasted(timer, running) < needed and running for timer, running, needed in waits]
        return None if any(too_new) or (kind is Kind.UNREACHABLE and not is_down) else symptom
