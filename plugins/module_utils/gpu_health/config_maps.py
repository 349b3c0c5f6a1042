"""The ConfigMaps of the fault history, for code that does not read them and so needs no msgspec."""

from __future__ import annotations

from ..cluster.client import CONFIG_MAP, Cluster
from ..names import FAULTS_LABEL

NAME_PREFIX = "faults."


def delete_all(cluster: Cluster, namespace: str, *, dry_run: bool) -> bool:
    """Returns whether there were any to delete."""
    found = cluster.list(CONFIG_MAP, namespace, labels=FAULTS_LABEL)
    for config_map in () if dry_run else found:
        cluster.delete(CONFIG_MAP, config_map["metadata"]["name"], namespace)
    return bool(found)
