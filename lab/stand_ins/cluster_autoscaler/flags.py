"""The flags of Cluster Autoscaler that the stand-in knows, with their real defaults. Any other stops it."""

from __future__ import annotations

import argparse
import re
from collections.abc import Callable, Sequence

_UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}
_PART = r"(\d+(?:\.\d+)?)(ms|s|m|h)"


def duration(text: str) -> float:
    if text != "0" and not re.fullmatch(f"(?:{_PART})+", text):
        raise ValueError(text)
    return sum(float(number) * _UNITS[unit] for number, unit in re.findall(_PART, text))


def boolean(text: str) -> bool:
    if text not in ("true", "false"):
        raise ValueError(text)
    return text == "true"


_FLAGS: dict[str, tuple[Callable[[str], object], str]] = {
    "address": (str, ":8085"),
    "bypassed-scheduler-names": (str, ""),
    "cordon-node-before-terminating": (boolean, "false"),
    "daemonset-eviction-for-occupied-nodes": (boolean, "true"),
    "enforce-node-group-min-size": (boolean, "false"),
    "expander": (str, "random"),
    "frequent-loops-enabled": (boolean, "false"),
    "ignore-daemonsets-utilization": (boolean, "false"),
    "initial-node-group-backoff-duration": (duration, "5m"),
    "kubeconfig": (str, ""),
    "leader-elect": (boolean, "true"),
    "max-graceful-termination-sec": (int, "600"),
    "max-node-provision-time": (duration, "15m"),
    "max-total-unready-percentage": (float, "45"),
    "namespace": (str, "kube-system"),
    "new-pod-scale-up-delay": (duration, "0"),  # Taken, and not acted on.
    "node-delete-delay-after-taint": (duration, "5s"),
    "node-info-cache-expire-time": (duration, "87600h"),
    "ok-total-unready-count": (int, "3"),
    "scale-down-delay-after-add": (duration, "10m"),
    "scale-down-delay-after-failure": (duration, "3m"),
    "scale-down-gpu-utilization-threshold": (float, "0.5"),
    "scale-down-unneeded-time": (duration, "10m"),
    "scale-down-unready-enabled": (boolean, "true"),
    "scale-down-utilization-threshold": (float, "0.5"),
    "scan-interval": (duration, "10s"),
    "skip-nodes-with-local-storage": (boolean, "true"),
    "skip-nodes-with-system-pods": (boolean, "true"),
    "status-taint": (str, ""),
    "unremovable-node-recheck-timeout": (duration, "5m"),
    "v": (int, "0"),
    "write-status-configmap": (boolean, "true"),
}


def parse(argv: Sequence[str] | None = None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="cluster-autoscaler (stand-in)", allow_abbrev=False)
    parser.add_argument("--cloud-provider", required=True, choices=["externalgrpc"])
    parser.add_argument("--cloud-config", required=True)
    for name, (kind, default) in _FLAGS.items():
        if kind is boolean:
            parser.add_argument(f"--{name}", type=kind, default=default, nargs="?", const=True)
        else:
            parser.add_argument(f"--{name}", type=kind, default=default)
    return parser.parse_args(argv)
