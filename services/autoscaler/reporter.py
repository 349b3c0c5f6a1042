"""Says what happens to each machine and why: in the log, and as an Event on its Node."""

from __future__ import annotations

import logging
import queue
from collections import Counter
from contextlib import suppress
from datetime import UTC, datetime

from ...plugins.module_utils.cluster.client import EVENT, Cluster, Object
from ...plugins.module_utils.engine.record import Failure, Note, Phase
from ...plugins.module_utils.engine.state import State
from ...plugins.module_utils.errors import MetalwakeError
from ...plugins.module_utils.names import AUTOSCALER_APP
from .fleet import Member

_log = logging.getLogger(__name__)
_BACKLOG = 2000
_MESSAGE_LIMIT = 1024


class Reporter:
    def __init__(self, cluster: Cluster) -> None:
        self.failures: Counter[tuple[str, Failure]] = Counter()
        self._cluster = cluster
        self._notices: queue.Queue[tuple[str, str, str, bool]] = queue.Queue(_BACKLOG)
        self._last: dict[str, str] = {}
        self._told: dict[str, tuple[Phase, str]] = {}

    def changed(self, member: Member, earlier: State, now: float) -> None:
        record, before, obstacle = member.record, earlier.record, member.state.memory.obstacle
        if record.failure and record.failure is not before.failure:
            self.failures[member.name, record.failure] += 1
        # What was stored before a restart has already been reported.
        told = self._told.setdefault(member.name, (before.phase, before.reason))
        if member.unreadable:
            self._tell(member, "MachineUnknown", f"It is left alone. {member.unreadable}", warning=True)
        elif record.reason and told != (record.phase, record.reason):
            # Compared with what was last reported and not with `before`, because a module's steps arrive here already
            # taken.
            self._told[member.name] = record.phase, record.reason
            warning = bool(record.failure) or record.phase is Phase.UNKNOWN
            self._tell(member, "Machine" + record.phase.title().replace("-", ""), record.reason, warning=warning)
        elif record.stays_awake != before.stays_awake:
            why = f"It stays on: {record.stays_awake}" if record.stays_awake else "Nothing keeps it on any more"
            self._tell(member, "MachineHeld" if record.stays_awake else "MachineReleased", why)
        for note in record.notes:
            if note.says and note.says != (before.note_of(note.owner) or Note("")).says:
                reason = f"{note.owner}-{note.stage}".title().replace("-", "")
                self._tell(member, reason, f"{note.says} {note.fix}".strip(), warning=bool(note.fix))
        if obstacle and obstacle != earlier.memory.obstacle and record.operation:
            self.complain(member, f"Still {record.phase}: {obstacle}")

    def would(self, member: Member, action: str) -> None:
        self._tell(member, "DryRun", f"Dry run: would {action}")

    def complain(self, member: Member, message: str) -> None:
        self._tell(member, "MachineDelayed", message, warning=True)

    def publish(self) -> None:
        """Runs on a thread of its own, so that a slow API server delays no decision."""
        while True:
            name, reason, message, warning = self._notices.get()
            # The log and the Node's annotation have it too.
            with suppress(MetalwakeError):
                self._cluster.create(EVENT, _event(name, reason, message, warning=warning), "default")

    def _tell(self, member: Member, reason: str, message: str, *, warning: bool = False) -> None:
        if self._last.get(member.name) == reason + message:
            return
        self._last[member.name] = reason + message
        _log.log(logging.WARNING if warning else logging.INFO, "%s [%s] %s", member.name, member.phase, message)
        with suppress(queue.Full):
            self._notices.put_nowait((member.name, reason, message, warning))


def _event(node_name: str, reason: str, message: str, *, warning: bool) -> Object:
    now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    return {
        "metadata": {"generateName": f"{node_name[:50].rstrip('.-')}-"},
        # The kubelet gives the name as the UID too, and `kubectl describe node` looks for that.
        "involvedObject": {"apiVersion": "v1", "kind": "Node", "name": node_name, "uid": node_name},
        "type": "Warning" if warning else "Normal",
        "reason": reason,
        "message": message[:_MESSAGE_LIMIT],
        "source": {"component": AUTOSCALER_APP},
        "firstTimestamp": now,
        "lastTimestamp": now,
        "count": 1,
    }
