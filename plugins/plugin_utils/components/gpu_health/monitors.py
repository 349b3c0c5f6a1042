"""The files that make Node Problem Detector report what the health daemon finds."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from ....module_utils.cluster.client import Object
from ....module_utils.gpu_health import xids
from ....module_utils.gpu_health.conditions import (
    NOTICE,
    NOTICE_SECONDS,
    STALE,
    UNAVAILABLE,
    VERDICT_DIR,
    ConditionType,
)
from ...paths import COLLECTION_ROOT
from .access import DAEMON

MONITORS = f"{DAEMON}-monitors"
# The detector's image keeps its own files in /config.
CONFIG_DIR = "/metalwake/monitors"
SOCKET_NAME = "monitor.sock"

_READER = COLLECTION_ROOT / "roles/gpu_health/files/read-verdict.sh"
_STOCK_LOG_MONITORS = ("/config/kernel-monitor.json", "/config/readonly-monitor.json")
_SOURCE = "gpu-monitor"
_NANOSECONDS = 10**9
# The detector writes to the Node once a second, so a fault shows within about three.
_POLL_SECONDS = 2
# The daemon's first start may have to pull an image and install wheels.
_GRACE_SECONDS = 300


@dataclass(frozen=True)
class Monitors:
    conditions: Sequence[ConditionType]
    external: bool = False
    kernel_log: bool = True
    on_every_node: bool = False
    """For the user's own detector, which also runs where there is no GPU, and so no daemon."""
    parameters: Mapping[str, str] = field(default_factory=dict)
    xid_classes: Mapping[int, xids.XidClass] = field(default_factory=dict)
    config_dir: str = CONFIG_DIR
    verdict_dir: str = VERDICT_DIR

    def files(self) -> dict[str, str]:
        configs = {name: config for group in self._configs().values() for name, config in group.items()}
        texts = {name: json.dumps(config, indent=2) for name, config in configs.items()}
        return {_READER.name: _READER.read_text(encoding="utf-8"), **texts}

    def flags(self, *, with_stock_monitors: bool = False) -> list[str]:
        paths = {kind: [f"{self.config_dir}/{name}" for name in group] for kind, group in self._configs().items()}
        if with_stock_monitors and self.kernel_log:
            paths["system-log"][:0] = _STOCK_LOG_MONITORS
        return [f"--config.{kind}-monitor={','.join(files)}" for kind, files in paths.items() if files]

    def _configs(self) -> dict[str, dict[str, Object]]:
        # One file for each condition, because each result that the detector sends resets the other conditions of its
        # file. The gRPC monitor needs the staleness rule too, since a dead socket leaves its conditions as they were.
        custom = {f"{STALE.type}.json": self._permanent(STALE, "stale", UNAVAILABLE.type)}
        if not self.external:
            custom |= {f"{each.type}.json": self._permanent(each, "condition", each.type) for each in self.conditions}
            custom[f"{NOTICE}.json"] = self._plugin(
                {"type": "temporary", "reason": NOTICE}, "notice", NOTICE, NOTICE_SECONDS
            )
        return {
            "custom-plugin": custom,
            "system-log": {"xid-monitor.json": self._informational_xids()} if self.kernel_log else {},
            "external": {"external-monitor.json": self._external()} if self.external else {},
        }

    def _permanent(self, condition: ConditionType, mode: str, verdict: str) -> Object:
        rule = {"type": "permanent", "condition": condition.type, "reason": condition.problem_reason}
        return {**self._plugin(rule, mode, verdict, _POLL_SECONDS), "conditions": [_healthy(condition)]}

    def _plugin(self, rule: Object, mode: str, verdict: str, interval: int) -> Object:
        arguments = [f"{self.config_dir}/{_READER.name}", mode, f"{self.verdict_dir}/{verdict}", str(_GRACE_SECONDS)]
        if self.on_every_node:
            arguments.append("gpu-nodes-only")
        return {
            "plugin": "custom",
            "source": _SOURCE,
            "pluginConfig": {
                "invoke_interval": f"{interval}s",
                # A timeout reads as Unknown, which would hide a fault on a busy node.
                "timeout": "10s",
                "max_output_length": 512,
                "skip_initial_status": True,
                "enable_message_change_based_condition_update": True,
            },
            "rules": [{**rule, "path": "/bin/bash", "args": arguments}],
        }

    def _informational_xids(self) -> Object:
        # The clean-up XID comes in thousands.
        codes = "|".join(str(code) for code in xids.informational_codes(self.xid_classes) if code != xids.CLEAN_UP)
        return {
            "plugin": "kmsg",
            "source": "gpu-xid-monitor",
            "logPath": "/dev/kmsg",
            "lookback": "5m",
            "bufferSize": 1,
            "rules": [{"type": "temporary", "reason": "GPUXid", "pattern": rf"NVRM: Xid \([^)]*\): (?:{codes}),.*"}],
        }

    def _external(self) -> Object:
        """Here durations are nanoseconds. By default the detector would give up on a daemon that is slow to start."""
        retry = {"maxAttempts": 10**9, "backoffMultiplier": 1, "initialBackoff": _NANOSECONDS}
        return {
            "plugin": "external",
            "source": _SOURCE,
            "conditions": [_healthy(condition) for condition in self.conditions],
            "pluginConfig": {
                "socketAddress": f"{self.verdict_dir}/{SOCKET_NAME}",
                "invoke_interval": _POLL_SECONDS * _NANOSECONDS,
                "timeout": _POLL_SECONDS * _NANOSECONDS * 3 // 4,
                "skip_initial_status": True,
                "pluginParameters": dict(self.parameters),
                "retryPolicy": retry,
                "healthCheck": {"interval": 5 * _NANOSECONDS},
            },
        }


def _healthy(condition: ConditionType) -> Object:
    return {"type": condition.type, "reason": condition.healthy_reason, "message": condition.healthy_message}
