"""What would go down with a Namespace or a CustomResourceDefinition, and is not ours to delete."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from .client import ApiError, Cluster, Kind, Object

_MADE_BY_THE_CLUSTER = {("ServiceAccount", "default"), ("ConfigMap", "kube-root-ca.crt")}
_DERIVED_KINDS = {"Event", "Endpoints", "PodMetrics", "Lease"}


def foreign_contents(cluster: Cluster, container: Object, is_ours: Callable[[Object], bool]) -> list[str]:
    return [
        f"{obj['kind']} {obj['metadata']['name']}"
        for obj in _contents(cluster, container)
        if not (is_ours(obj) or _goes_by_itself(obj))
    ]


def _goes_by_itself(obj: Object) -> bool:
    metadata = obj["metadata"]
    made_for_us = (obj["kind"], metadata["name"]) in _MADE_BY_THE_CLUSTER
    return bool(made_for_us or metadata.get("ownerReferences") or metadata.get("deletionTimestamp"))


def _contents(cluster: Cluster, container: Object) -> Iterator[Object]:
    if container["kind"] == "CustomResourceDefinition":
        if kind := cluster.find_kind(container["spec"]["group"], container["spec"]["names"]["kind"]):
            yield from cluster.list(kind)
    elif container["kind"] == "Namespace":
        groups = cluster.request("GET", "/apis")["groups"]
        for api_version in ["v1", *(group["preferredVersion"]["groupVersion"] for group in groups)]:
            try:
                kinds = cluster.kinds(api_version).values()
            except ApiError as error:
                # An add-on API that is down may hold anything.
                yield {"kind": "whatever is in", "metadata": {"name": f"{api_version} ({error})"}}
                continue
            for kind in kinds:
                if kind.namespaced and kind.name not in _DERIVED_KINDS:
                    yield from _instances(cluster, kind, container["metadata"]["name"])


def _instances(cluster: Cluster, kind: Kind, namespace: str) -> list[Object]:
    try:
        return cluster.list(kind, namespace)
    except ApiError as error:
        # Its definition was deleted a moment ago.
        if error.status == 404:
            return []
        raise
