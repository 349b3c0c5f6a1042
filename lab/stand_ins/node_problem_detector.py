"""Stands in for stock Node Problem Detector: custom plugins, the kernel log, Node conditions, events and metrics.

Like the real one, it refuses a flag that it does not know, `--config.external-monitor` among them.
"""

from __future__ import annotations

import argparse
import json
import os
import re
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

from prometheus_client import Gauge, start_http_server

from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.client import EVENT, NODE, Cluster, Object
from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.credentials import connect
from ansible_collections.metalwake.k8s.plugins.module_utils.errors import MetalwakeError

_HEARTBEAT_SECONDS = 300
_GAUGE = Gauge("problem_gauge", "Whether a problem is present.", ["type", "reason"])
# A Counter would get the suffix _total, which the real name lacks.
_COUNTER = Gauge("problem_counter", "How often a problem has occurred.", ["reason"])


def _now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def _seconds(duration: str) -> float:
    match = re.fullmatch(r"([\d.]+)(ms|s|m)", duration)
    if match is None:
        sys.exit(f"invalid duration {duration!r}")
    return float(match[1]) * {"ms": 0.001, "s": 1, "m": 60}[match[2]]


class Reporter:
    def __init__(self, cluster: Cluster, node: str) -> None:
        self._cluster = cluster
        self._node = node
        self._conditions: dict[str, Object] = {}

    def set_condition(self, condition_type: str, status: str, reason: str, message: str) -> None:
        known = self._conditions.get(condition_type, {})
        # The real detector takes up a new message only while the condition is True.
        if known.get("status") != status or (status == "True" and known["message"] != message):
            condition = {"type": condition_type, "status": status, "reason": reason, "message": message}
            self._conditions[condition_type] = {**condition, "lastTransitionTime": _now()}
            if known.get("status") == "True":
                _GAUGE.labels(condition_type, known["reason"]).set(0)
            if status == "True":
                _GAUGE.labels(condition_type, reason).set(1)
                _COUNTER.labels(reason).inc()

    def add_event(self, source: str, reason: str, message: str) -> None:
        _COUNTER.labels(reason).inc()
        event = {
            "metadata": {"generateName": f"{self._node}."},
            "involvedObject": {"apiVersion": "v1", "kind": "Node", "name": self._node},
            "source": {"component": source, "host": self._node},
            "type": "Warning",
            "reason": reason,
            "message": message,
            "lastTimestamp": _now(),
        }
        with suppress(MetalwakeError):
            self._cluster.create(EVENT, event, "default")

    def run(self) -> None:
        sent: dict[str, Object] = {}
        sent_at = time.monotonic()
        while True:
            time.sleep(1)
            conditions = dict(self._conditions)
            if conditions != sent or time.monotonic() - sent_at > _HEARTBEAT_SECONDS:
                beating = [{**condition, "lastHeartbeatTime": _now()} for condition in conditions.values()]
                try:
                    self._cluster.request(
                        "PATCH",
                        NODE.path(self._node, subresource="status"),
                        body={"status": {"conditions": beating}},
                        content_type="application/strategic-merge-patch+json",
                    )
                    sent, sent_at = conditions, time.monotonic()
                except MetalwakeError as error:
                    print(f"failed to update node conditions: {error}", flush=True)


class Monitor:
    def __init__(self, path: str, reporter: Reporter) -> None:
        self.config: Object = json.loads(Path(path).read_text())
        self.reporter = reporter
        self.defaults = {condition["type"]: condition for condition in self.config.get("conditions", [])}
        for rule in self.config["rules"]:
            _COUNTER.labels(rule["reason"])
            if rule["type"] == "permanent":
                if rule["condition"] not in self.defaults:
                    sys.exit(f"{path}: condition {rule['condition']} is not declared")
                _GAUGE.labels(rule["condition"], rule["reason"])
            if "path" in rule and not Path(rule["path"]).exists():
                sys.exit(f"{path}: there is no {rule['path']}")
        if not self.config.get("pluginConfig", {}).get("skip_initial_status"):
            for default in self.defaults.values():
                reporter.set_condition(default["type"], "False", default["reason"], default["message"])

    def report(self, rule: Object, exit_status: int, output: str) -> None:
        if rule["type"] == "temporary":
            if exit_status:
                self.reporter.add_event(self.config["source"], rule["reason"], output)
            return
        default = self.defaults[rule["condition"]]
        outcomes = {0: ("False", default["reason"], default["message"]), 1: ("True", rule["reason"], output)}
        self.reporter.set_condition(default["type"], *outcomes.get(exit_status, ("Unknown", default["reason"], output)))

    def run_plugins(self) -> None:
        settings = self.config.get("pluginConfig", {})
        timeout = _seconds(settings.get("timeout", "5s"))
        while True:
            due = time.monotonic() + _seconds(settings.get("invoke_interval", "30s"))
            for rule in self.config["rules"]:
                command = [rule["path"], *rule.get("args", [])]
                try:
                    done = subprocess.run(command, capture_output=True, text=True, timeout=timeout, check=False)
                    self.report(rule, done.returncode, done.stdout.strip()[: settings.get("max_output_length", 80)])
                except (OSError, subprocess.TimeoutExpired) as error:
                    self.report(rule, 2, str(error))
            time.sleep(max(0, due - time.monotonic()))

    def watch_kernel_log(self) -> None:
        with Path(self.config["logPath"]).open(errors="replace") as records:
            for record in records:
                for rule in self.config["rules"]:
                    if match := re.search(f"(?:{rule['pattern']})$", record.partition(";")[2].strip()):
                        self.report(rule, 1, match.string)


def main() -> None:
    parser = argparse.ArgumentParser(prog="node-problem-detector", allow_abbrev=False)
    for kind in ("custom-plugin", "system-log"):
        parser.add_argument(f"--config.{kind}-monitor", dest=kind.replace("-", "_"), default="")
    parser.add_argument("--hostname-override", default=os.environ.get("NODE_NAME"))
    parser.add_argument("--apiserver-override", default="")
    parser.add_argument("--prometheus-address", default="127.0.0.1")
    parser.add_argument("--prometheus-port", type=int, default=20257)
    parser.add_argument("--port", type=int, choices=[0], help="the stand-in has no debugging server")
    arguments = parser.parse_args()
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit())

    kubeconfig = parse_qs(urlsplit(arguments.apiserver_override).query).get("auth", [""])[0]
    reporter = Reporter(connect(kubeconfig), arguments.hostname_override)
    jobs = {Monitor.run_plugins: arguments.custom_plugin, Monitor.watch_kernel_log: arguments.system_log}
    for job, paths in jobs.items():
        for path in filter(None, paths.split(",")):
            threading.Thread(target=job, args=[Monitor(path, reporter)], daemon=True).start()
    if arguments.prometheus_port:
        start_http_server(arguments.prometheus_port, arguments.prometheus_address)
    reporter.run()


if __name__ == "__main__":
    main()
