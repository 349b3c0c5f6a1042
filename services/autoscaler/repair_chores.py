"""Does the slow work of repair that switches nothing. Each call blocks."""

from __future__ import annotations

import logging

from ...plugins.module_utils.autoscaler_config import Config
from ...plugins.module_utils.cluster.client import NODE, Cluster
from ...plugins.module_utils.errors import MetalwakeError
from ...plugins.module_utils.gpu_health.history import FaultHistory
from ...plugins.module_utils.names import DEFAULT_NAMESPACE
from ...plugins.module_utils.repair import trial_pod, words
from ...plugins.module_utils.repair.situation import Chore, Report, Verdict
from ...plugins.module_utils.repair.state import Kind, Repair

_log = logging.getLogger(__name__)


class RepairChores:
    def __init__(self, cluster: Cluster, config: Config) -> None:
        self._cluster, self._limits = cluster, config.repair
        self._history = FaultHistory(cluster, config.namespace or DEFAULT_NAMESPACE)
        self._complaints: dict[str, str] = {}

    def do(self, name: str, chore: Chore, repair: Repair, now: float) -> Report:
        try:
            return self._do(name, chore, repair, now)
        except MetalwakeError as error:
            if self._complaints.get(name) != str(error):
                _log.warning("%s: its repair cannot %s: %s", name, chore.name.lower().replace("_", " "), error)
            self._complaints[name] = str(error)
            return Report(Verdict.NOT_STARTED, str(error)[:200])

    def _do(self, name: str, chore: Chore, repair: Repair, now: float) -> Report:
        limits = self._limits
        if chore is Chore.RUN_TEST_POD and limits.test_pod:
            return trial_pod.look_after(self._cluster, limits.test_pod, name, repair.ticket, limits.verify)
        if chore is Chore.RECORD_OUTCOME:
            self._history.set_outcome(name, words.outcome(repair), repair.began, now)
        elif chore is Chore.SAVE_EVIDENCE:
            node, cause = self._cluster.request("GET", NODE.path(name)), repair.cause
            if not self._history.note(node, now):
                raise MetalwakeError("the health daemon's log cannot be read")
            if cause and cause.kind in (Kind.UNREACHABLE, Kind.GPU_MISSING):
                self._history.add(node, cause.kind, cause.text, now)
        return Report(Verdict.DONE)
