"""Reserving a machine: writing the annotation, and waiting until the service has acted on it."""

from __future__ import annotations

import re
import time
from datetime import date, datetime, timedelta, tzinfo
from datetime import time as time_of_day
from typing import Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from ...module_utils.cluster.client import NODE, Cluster, Object
from ...module_utils.cluster.nodes import edit_node
from ...module_utils.cluster.reservations import (
    LONGEST_DAYS,
    LONGEST_REASON,
    Reservation,
    clock_time,
    one_line,
    reservations_on,
)
from ...module_utils.durations import seconds_meant
from ...module_utils.engine.claims import MAINTENANCE, Want
from ...module_utils.engine.node import NodeView, view_of
from ...module_utils.engine.record import Failure, Phase
from ...module_utils.errors import MetalwakeError
from ...module_utils.names import AUTOSCALER_APP, RESERVATION_PREFIX
from ...module_utils.polling import wait_out

# What Kubernetes allows in an annotation's name.
_OWNER = re.compile(r"[A-Za-z0-9]([-\w.]{0,61}[A-Za-z0-9])?", re.ASCII)
_NOTICE_SECONDS = 30


def checked_owner(owner: str) -> str:
    if not _OWNER.fullmatch(owner):
        raise MetalwakeError(
            f"The owner {owner!r} cannot be part of an annotation's name. Set owner to at most 63 letters, digits, "
            "dots, dashes and underscores, with a letter or digit first and last."
        )
    return owner


def reservation_from(arguments: dict[str, Any], owner: str, now: float) -> Reservation:
    duration, until, reason = arguments["duration"], arguments["until"], one_line(arguments["reason"] or "")
    if duration is None and until is None:
        raise MetalwakeError("Say for how long, as in duration=3h, or until when, as in until=18:00.")
    if len(reason) > LONGEST_REASON:
        raise MetalwakeError(f"The reason has {len(reason)} characters. Shorten it to {LONGEST_REASON}.")
    end = now + _seconds(duration) if until is None else _moment(until, _zone(arguments["time_zone"]), now)
    if not 1 <= end - now <= LONGEST_DAYS * 86400:
        raise MetalwakeError(f"A reservation must end in the future, and within {LONGEST_DAYS} days.")
    return Reservation(owner, int(end), arguments["exclusive"], reason)


def _seconds(duration: object) -> float:
    text = str(duration).strip()
    seconds = seconds_meant(text) if text[-1:].isalpha() else None
    if seconds is None:
        raise MetalwakeError(f"duration is {text!r}. Write it with its unit, as in 90m, 3h or 2d.")
    return seconds


def _zone(name: str | None) -> tzinfo | None:
    """None means the controller's own time zone."""
    try:
        return ZoneInfo(name) if name else None
    except (ZoneInfoNotFoundError, ValueError, OSError) as error:
        raise MetalwakeError(f"time_zone is {name!r}, which is unknown. Name one as in Europe/Berlin.") from error


def _moment(until: object, zone: tzinfo | None, now: float) -> float:
    """A time of day is the next such time."""
    text = until.isoformat() if isinstance(until, date) else str(until).strip()
    try:
        if clock := re.fullmatch(r"([0-9]{1,2}):([0-9]{2})", text):
            at = time_of_day(0 if text == "24:00" else int(clock[1]), int(clock[2]))
            today = datetime.fromtimestamp(now, zone).date()
            moments = (datetime.combine(today + timedelta(days), at, zone).timestamp() for days in (0, 1))
            return next(moment for moment in moments if moment > now)
        if ":" in text:
            moment = datetime.fromisoformat(text)
            return (moment if moment.tzinfo else moment.replace(tzinfo=zone)).timestamp()
    except (ValueError, OverflowError):
        pass
    quotes = " YAML reads a time without quotes as a number." * isinstance(until, int)
    raise MetalwakeError(f'until is {text!r}. Write it as in "18:00" or "2030-01-31 18:00".{quotes}')


def reserve(cluster: Cluster, name: str, wanted: Reservation, *, check_mode: bool) -> bool:
    """Returns whether that is a change. A refusal writes nothing."""

    def annotate(node: Object) -> None:
        _refuse_conflicts(name, node, wanted)
        node["metadata"].setdefault("annotations", {})[RESERVATION_PREFIX + wanted.owner] = wanted.text

    node = cluster.request("GET", NODE.path(name))
    is_new = view_of(node).reservations.get(wanted.owner) != wanted.text
    annotate(node)
    if is_new and not check_mode:
        edit_node(cluster, name, annotate)
    return is_new


def end_reservation(cluster: Cluster, name: str, owner: str, *, check_mode: bool) -> tuple[bool, list[str]]:
    """Returns whether the owner had a reservation, and who else has one."""
    owners = view_of(cluster.request("GET", NODE.path(name))).reservations.keys()
    if owner in owners and not check_mode:
        cluster.patch(NODE, name, {"metadata": {"annotations": {RESERVATION_PREFIX + owner: None}}})
    return owner in owners, sorted(owners - {owner})


def is_looked_after(node: NodeView) -> bool:
    return bool(node.marks.record and node.marks.record.managed)


def _refuse_conflicts(name: str, node: Object, wanted: Reservation) -> None:
    view = view_of(node)
    if view.shut_down:
        raise MetalwakeError(f"{name} was shut down by hand. Run the wake playbook for it, and then reserve it.")
    maintenance = view.marks.record and view.marks.record.claim_of(MAINTENANCE)
    if maintenance and not 0 < maintenance.until <= time.time():
        # The reservation would stop it half-way, and leave the machine cordoned.
        raise MetalwakeError(f"{name} is in maintenance. Reserve it when the status playbook shows that this is over.")
    if wanted.exclusive and not is_looked_after(view):
        raise MetalwakeError(
            f"Only the autoscaler's service can keep pods off {name} and let them back at the end, and it does not "
            "look after this machine. Leave exclusive out, or put the host in the sleep group and run site.yml."
        )
    for other in reservations_on(node["metadata"].get("annotations") or {}, time.time())[0]:
        if other.owner != wanted.owner and (other.exclusive or wanted.exclusive):
            raise MetalwakeError(
                f"{name} cannot be {'reserved exclusively' if wanted.exclusive else 'shared'}: {other.clause}, until "
                f"{clock_time(other.until)}. Wait, or end that reservation with state=absent owner={other.owner}."
            )


def await_reservation(cluster: Cluster, name: str, wanted: Reservation, timeout: float) -> None:
    """Wait until the machine is on, and open or closed to pods as asked."""

    def read() -> NodeView:
        return view_of(cluster.request("GET", NODE.path(name)))

    def is_unnoticed() -> bool:
        record = read().marks.record
        claim = record.claim_of(wanted.claim_owner) if record else None
        return claim is None or (claim.until, claim.want is Want.PRIVATE) != (wanted.until, wanted.exclusive)

    def obstacle() -> str:
        node = read()
        record = node.marks.record
        if record and node.has_booted_since(record) and not record.operation:
            return ""
        if record and record.failure is Failure.WAKE and record.phase is Phase.QUARANTINED:
            raise MetalwakeError(f"{name} is reserved, but it is not on. {record.problem}. It is tried again later.")
        return record.reason if record else "Its record is gone"

    if wait_out(is_unnoticed, min(timeout, _NOTICE_SECONDS)):
        raise MetalwakeError(
            f"{name} is reserved, but {AUTOSCALER_APP} has not acted on that. "
            "Run the status playbook to see whether it runs, and is not in a dry run."
        )
    if why := wait_out(obstacle, timeout, 1):
        raise MetalwakeError(f"{name} is reserved, but it is not ready after {timeout:g} s. {why}.")
