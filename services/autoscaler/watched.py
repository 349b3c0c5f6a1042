"""The objects of one kind, kept up to date by a watch. Each is reduced to what a feature needs of it."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable
from threading import Event
from typing import Generic, TypeVar

from ...plugins.module_utils.cluster.client import ApiError, Cluster, Kind, Object
from ...plugins.module_utils.errors import MetalwakeError

_log = logging.getLogger(__name__)
_RETRY_SECONDS = 2
_DENIED_RETRY_SECONDS = 60

_T = TypeVar("_T")


def is_denied(error: MetalwakeError) -> bool:
    return isinstance(error, ApiError) and error.status == 403


def pause_after(error: MetalwakeError) -> None:
    time.sleep(_DENIED_RETRY_SECONDS if is_denied(error) else _RETRY_SECONDS)


class Watched(Generic[_T]):
    def __init__(
        self,
        cluster: Cluster,
        kind: Kind,
        reduce: Callable[[Object, _T | None], _T | None],
        meanwhile: str,
        fields: str = "",
    ) -> None:
        """`reduce` also gets its last answer for the object, and returns None for one that does not matter.

        `meanwhile` says what does not work while the watch is down.
        """
        self._cluster, self._kind, self._reduce, self._meanwhile = cluster, kind, reduce, meanwhile
        self._fields = fields
        self._by_uid: dict[str, _T] | None = None
        self.news = Event()

    def current(self) -> list[_T] | None:
        """None while the watch is down."""
        by_uid = self._by_uid
        return None if by_uid is None else list(by_uid.values())

    def watch(self) -> None:
        complained = False
        known: dict[str, _T] = {}
        while True:
            listed: dict[str, _T] = {}
            try:
                for change, obj in self._cluster.follow(self._kind, fields=self._fields):
                    if change == "SYNCED":
                        self._by_uid = known = listed
                        complained = False
                    elif not self._take(listed, known, change, obj):
                        continue
                    self.news.set()
            except MetalwakeError as error:
                self._by_uid = None
                self.news.set()
                if not complained:
                    _log.warning("%s until %s can be watched. %s", self._meanwhile, self._kind.plural, error)
                complained = True
                pause_after(error)

    def _take(self, listed: dict[str, _T], known: dict[str, _T], change: str, obj: Object) -> bool:
        uid = obj["metadata"]["uid"]
        reduced = None if change == "DELETED" else self._reduce(obj, known.get(uid))
        if reduced is None:
            return listed.pop(uid, None) is not None
        listed[uid] = reduced
        return True
