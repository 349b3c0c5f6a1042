"""Runs `WarmMachines` against the real world: a watch of the pods that have a node, and a clock."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable

from ...plugins.module_utils.cluster.client import POD, Cluster
from ...plugins.module_utils.errors import MetalwakeError
from .controller import Controller
from .usage import Usage
from .warm import WarmMachines

_log = logging.getLogger(__name__)
_PLACED = "spec.nodeName!=,status.phase!=Succeeded,status.phase!=Failed"
_REVIEW_SECONDS = 0.5
_RETRY_SECONDS = 2


class WarmKeeper:
    def __init__(self, cluster: Cluster, controller: Controller) -> None:
        self._cluster, self._controller = cluster, controller
        self._warm = WarmMachines(controller.groups)
        self._usage: Usage | None = None

    @property
    def loops(self) -> tuple[Callable[[], None], ...]:
        """To watch every pod is costly in a large cluster, so it is done only where a group needs it."""
        return (self._watch_pods, self._review) if self._warm.pools else ()

    def _watch_pods(self) -> None:
        members = {member.name: member for pool in self._warm.pools for member in pool.members}
        complained = False
        while True:
            usage = Usage(members)
            try:
                for change, pod in self._cluster.follow(POD, fields=_PLACED):
                    if change == "SYNCED":
                        self._usage, complained = usage, False
                    else:
                        with self._controller.lock:
                            usage.note(pod, deleted=change == "DELETED")
            except MetalwakeError as error:
                self._usage = None
                if not complained:
                    _log.warning("Schedules and spares wake no machine until pods can be watched. %s", error)
                complained = True
                time.sleep(_RETRY_SECONDS)

    def _review(self) -> None:
        self._controller.synced.wait()
        while True:
            with self._controller.lock:
                self._warm.review(self._usage, time.time())
            time.sleep(_REVIEW_SECONDS)
