"""The `npd.external.v1.ExternalMonitor` service, for any monitor."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from pathlib import Path

import grpc
from google.protobuf.empty_pb2 import Empty

from ...plugins.module_utils.errors import MetalwakeError
from ..rpc import add_service
from . import external_monitor_pb2 as wire
from .monitor import Event, Health, Monitor, Verdict, one_line

SERVICE = wire.DESCRIPTOR.services_by_name["ExternalMonitor"]

_STATUS = {
    Health.HEALTHY: wire.CONDITION_STATUS_FALSE,
    Health.PROBLEM: wire.CONDITION_STATUS_TRUE,
    Health.UNKNOWN: wire.CONDITION_STATUS_UNKNOWN,
}

# The detector pings an idle connection every 30 s, which gRPC's defaults punish by closing it.
_ALLOW_PINGS = (("grpc.keepalive_permit_without_calls", 1), ("grpc.http2.min_ping_interval_without_data_ms", 10_000))


class ExternalMonitor:
    def __init__(self, source: str, monitors: Sequence[Monitor]) -> None:
        self._source = source
        self._monitors = monitors
        self._lock = threading.Lock()
        self._events: deque[Event] = deque(maxlen=100)
        self._transitions: dict[str, tuple[Health, datetime]] = {}
        self._leaving = False
        self._told_of_leaving = threading.Event()

    def add_event(self, event: Event) -> None:
        self._events.append(event)

    def leave(self, patience: float) -> None:
        """The detector keeps our last answer for ever, so before exiting, wait to give it one that does not claim
        health.
        """
        with self._lock:
            self._leaving = True
        if self._transitions:
            self._told_of_leaving.wait(patience)

    def check_health(self, request: wire.HealthCheckRequest, context: grpc.ServicerContext) -> wire.Status:
        with self._lock:
            for monitor in self._monitors:
                monitor.configure(request.parameters)
            status = wire.Status(source=self._source, conditions=map(self._condition, self._verdicts()))
            while self._events:
                event = self._events.popleft()
                status.events.add(
                    severity=wire.SEVERITY_WARN,
                    timestamp=event.time,
                    reason=event.reason,
                    message=one_line(event.message),
                )
            if self._leaving:
                self._told_of_leaving.set()
            return status

    def get_metadata(self, request: Empty, context: grpc.ServicerContext) -> wire.MonitorMetadata:
        types = [verdict.condition.type for verdict in self._verdicts()]
        return wire.MonitorMetadata(
            name=self._source, description=f"Reports {', '.join(types)}", supported_conditions=types, api_version="v1"
        )

    def stop(self, request: Empty, context: grpc.ServicerContext) -> Empty:
        """The detector calls this whenever it restarts, and expects to find us again."""
        return Empty()

    def _verdicts(self) -> list[Verdict]:
        return [verdict for monitor in self._monitors for verdict in monitor.verdicts()]

    def _condition(self, verdict: Verdict) -> wire.Condition:
        condition = verdict.condition
        if self._leaving and verdict.state is Health.HEALTHY:
            verdict = Verdict(condition, Health.UNKNOWN, "the health daemon has stopped")
        known = self._transitions.get(condition.type)
        if known is None or known[0] is not verdict.state:
            known = self._transitions[condition.type] = (verdict.state, datetime.now(UTC))
        reasons = {Health.HEALTHY: condition.healthy_reason, Health.PROBLEM: condition.problem_reason}
        return wire.Condition(
            type=condition.type,
            status=_STATUS[verdict.state],
            transition=known[1],
            reason=reasons.get(verdict.state, "NotJudged"),
            message=verdict.message,
        )


def serve(service: ExternalMonitor, socket: Path) -> grpc.Server:
    """Start serving. gRPC replaces a socket that an earlier run left behind."""
    server = grpc.server(ThreadPoolExecutor(max_workers=2), options=_ALLOW_PINGS)
    add_service(server, SERVICE, service)
    socket.parent.mkdir(parents=True, exist_ok=True)
    try:
        server.add_insecure_port(f"unix:{socket.absolute()}")
    except RuntimeError:
        raise MetalwakeError(
            f"Cannot listen on {socket}. Give --socket a path of at most 107 bytes, in a writable directory,"
            " where no other file is."
        ) from None
    socket.chmod(0o660)
    server.start()
    return server
