"""The ConfigMaps that hold the history, for code that does not read them and so needs no msgspec.

Each holds one period of six hours for the whole fleet. They form a ring: a new period replaces the one that has just
become older than seven days. So only one of them changes at a time, and nothing has to be pruned.
"""

from __future__ import annotations

from ..cluster.client import CONFIG_MAP, Cluster
from ..names import PREFIX

LABEL = f"{PREFIX}/history"
KEPT_SECONDS = 7 * 86400
PERIOD_SECONDS = 6 * 3600
NAMES = tuple(f"history.{slot}" for slot in range(KEPT_SECONDS // PERIOD_SECONDS + 1))


def period_start(time: float) -> int:
    return int(time // PERIOD_SECONDS) * PERIOD_SECONDS


def name_at(time: float) -> str:
    return NAMES[int(time // PERIOD_SECONDS) % len(NAMES)]


def delete_history(cluster: Cluster, namespace: str, *, dry_run: bool) -> bool:
    """Returns whether there was any history to delete."""
    found = cluster.list(CONFIG_MAP, namespace, labels=LABEL)
    for config_map in () if dry_run else found:
        cluster.delete(CONFIG_MAP, config_map["metadata"]["name"], namespace)
    return bool(found)
