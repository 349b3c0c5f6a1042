"""Stands in for a kubelet that mounts ConfigMaps."""

from __future__ import annotations

from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.client import CONFIG_MAP, Cluster, Object


def files_in(volume: Object, cluster: Cluster, namespace: str) -> dict[str, str]:
    """Of a `configMap` volume, or a `projected` one of ConfigMaps."""
    names = [source["configMap"]["name"] for source in volume.get("projected", {}).get("sources", [volume])]
    holders = (cluster.request("GET", CONFIG_MAP.path(name, namespace)) for name in names)
    return {name: text for holder in holders for name, text in holder["data"].items()}
