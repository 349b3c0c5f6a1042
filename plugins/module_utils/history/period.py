"""Six hours of the fleet's history, and the ConfigMap that holds them."""

from __future__ import annotations

import base64
import gzip
import sys
import zlib

import msgspec

from ..cluster.client import Object
from ..errors import MetalwakeError
from .activity import Activity
from .config_maps import LABEL, name_at

FORMAT = 1
KEY = "period.json.gz"
MOST_BYTES = 512 << 10
MOST_CHANGES = 500  # For one machine in one period.
TOO_OFTEN = "It changed too often for the history to keep up"
LEFT = "The service no longer looks after it"
_LONGEST_REASON = 300


class UnreadablePeriod(MetalwakeError):
    pass


class NewerPeriod(UnreadablePeriod):
    pass


class Change(msgspec.Struct, frozen=True, array_like=True, gc=False):
    second: int  # Counted from the start of the period.
    activity: Activity
    reason: str


class Log(msgspec.Struct, omit_defaults=True):
    """One machine's changes. The first gives its activity at the start of the period."""

    changes: list[Change]
    watts: float = 0

    def add(self, second: int, activity: Activity, reason: str, limit: int) -> None:
        """Half of the room is kept for changes of activity, which matter more than a new reason."""
        last = self.changes[-1] if self.changes else None
        reason = sys.intern(reason[:_LONGEST_REASON])
        if last and last.activity is activity and (last.reason == reason or len(self.changes) >= limit // 2):
            return
        # The clock may have been set back.
        self.changes.append(Change(max(second, last.second if last else 0), activity, reason))
        self.cut(limit)

    def cut(self, limit: int) -> None:
        """What is dropped becomes unknown, so that no activity seems to have lasted longer than it did."""
        if len(self.changes) > limit:
            self.changes[limit - 1 :] = [Change(self.changes[limit - 1].second, Activity.UNKNOWN, TOO_OFTEN)]


class Period(msgspec.Struct):
    start: int  # Unix seconds.
    watched: list[tuple[int, int]] = []
    """From which second to which the service saw the cluster. The logs say nothing of other times."""
    machines: dict[str, Log] = {}

    @property
    def watched_until(self) -> int:
        return self.start + self.watched[-1][1] if self.watched else 0


def pack(period: Period) -> bytes:
    # Machine by machine, because one long call would keep the service's other threads waiting.
    logs = {name: msgspec.Raw(msgspec.json.encode(log)) for name, log in period.machines.items()}
    text = msgspec.json.encode({"start": period.start, "watched": period.watched, "machines": logs})
    return gzip.compress(text, compresslevel=6, mtime=0)


def config_map_of(start: int, packed: bytes, namespace: str) -> Object:
    return {
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"name": name_at(start), "namespace": namespace, "labels": {LABEL: "true"}},
        "data": {"format": str(FORMAT), "start": str(start)},
        "binaryData": {KEY: base64.b64encode(packed).decode()},
    }


def holds_period(config_map: Object, start: int) -> bool:
    return bool((config_map.get("data") or {}).get("start") == str(start))


def period_in(config_map: Object) -> Period:
    where = f"The ConfigMap {config_map['metadata']['name']}"
    try:
        if int(config_map["data"]["format"]) > FORMAT:
            raise NewerPeriod(f"{where} holds history that a newer Metalwake wrote. Upgrade the collection to read it.")
        return msgspec.json.decode(gzip.decompress(base64.b64decode(config_map["binaryData"][KEY])), type=Period)
    except (KeyError, ValueError, OSError, EOFError, zlib.error, msgspec.DecodeError) as error:
        raise UnreadablePeriod(f"{where} is damaged, so six hours of history are missing. Delete it.") from error
