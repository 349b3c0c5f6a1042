"""Says what happens to each machine and why: in the log, and as an Event on its Node."""

from __future__ import annotations

import logging
import queue
from collections import Counter
from contextlib import suppress
from datetime import UTC, datetime

from ...plugins.module_utils.cluster.client import EVENT, Cluster, Object
from ...plugins.module_utils.errors import MetalwakeError
from ...plugins.module_utils.names import AUTOSCALER_APP
from .fleet import Member
from .record import Failure, Phase
from .state import State

_log = logging.getLogger(__name__)
_BACKLOG = 2000
_MESSAGE_LIMIT = 1024


class Reporter:
    def __init__(self, cluster: Cluster) -> None:
        self.failures: Counter[tuple[str, Failure]] = Counter()
        self._cluster = cluster
        self._notices: queue.Queue[tuple[str, str, str, bool]] = queue.Queue(_BACKLOG)
        self._last: dict[str, str] = {}

    def changed(self, member: Member, before: State) -> None:
        state = member.state
        if state.failure and state.failure is not before.failure:
            self.failures[member.name, state.failure] += 1
        if (state.phase, state.reason) != (before.phase, before.reason):
            warning = bool(state.failure) or state.phase is Phase.UNKNOWN
            self._tell(member, "Machine" + state.phase.title().replace("-", ""), state.reason, warning=warning)
        elif state.stays_awake != before.stays_awake:
            why = f"It stays on: {state.stays_awake}" if state.stays_awake else "Nothing keeps it on any more"
            self._tell(member, "MachineHeld" if state.stays_awake else "MachineReleased", why)
        elif state.obstacle and state.obstacle != before.obstacle and state.phase is not Phase.ON:
            self.complain(member, f"Still {state.phase}: {state.obstacle}")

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
        _log.log(logging.WARNING if warning else logging.INFO, "%s [%s] %s", member.name, member.state.phase, message)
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
