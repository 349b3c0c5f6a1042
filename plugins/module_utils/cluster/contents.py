"""What would be deleted along with a Namespace or a CustomResourceDefinition, and is not ours to delete."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from typing import NamedTuple

from ..names import SET_LABEL
from .client import ApiError, Cluster, Kind, Object
from .members import DEFINITION, Ref
from .ownership import other_manager, was_applied_by_us

_MADE_BY_THE_CLUSTER = {("", "ServiceAccount", "default"), ("", "ConfigMap", "kube-root-ca.crt")}
# These kinds only record what ran in the namespace.
_TRACES = {("", "Event"), ("events.k8s.io", "Event"), ("metrics.k8s.io", "PodMetrics")}


class Occupant(NamedTuple):
    description: str
    has_owner: bool = False


def occupants(
    cluster: Cluster, container: Object, is_leaving: Callable[[Object], bool], deleted: Collection[str]
) -> list[Occupant]:
    """What is inside and would otherwise stay. An object with owners leaves only if all of them do.

    `deleted` has the UIDs of what this run has pruned so far.
    """
    try:
        staying = list(_contents(cluster, container))
    except ApiError as error:
        return [Occupant(f"whatever is in it, which cannot be listed ({error})")]
    gone = set(deleted)
    while leaving := [obj for obj in staying if is_leaving(obj) or _goes_by_itself(obj, gone)]:
        gone |= {obj["metadata"].get("uid") for obj in leaving if "orphan" not in obj["metadata"].get("finalizers", [])}
        refs = set(map(Ref.of, leaving))
        staying = [obj for obj in staying if Ref.of(obj) not in refs]
    return [Occupant(f"{obj['kind']} {obj['metadata']['name']}", bool(_owners(obj))) for obj in staying]


def _owners(obj: Object) -> set[str]:
    return {owner["uid"] for owner in obj["metadata"].get("ownerReferences", [])}


def _goes_by_itself(obj: Object, gone: set[str]) -> bool:
    ref, metadata, owners = Ref.of(obj), obj["metadata"], _owners(obj)
    # Endpoints have no owner, but they get the labels of their Service and are deleted with it.
    follows_a_service = (ref.group, ref.kind) == ("", "Endpoints") and _has_set(obj)
    # Nothing removes the Lease of a controller that is gone.
    is_lease = (ref.group, ref.kind) == ("coordination.k8s.io", "Lease")
    is_automatic = follows_a_service or is_lease or (ref.group, ref.kind, ref.name) in _MADE_BY_THE_CLUSTER
    is_unclaimed = is_automatic and not other_manager(obj) and not (was_applied_by_us(obj) and _has_set(obj))
    return bool(is_unclaimed or metadata.get("deletionTimestamp") or (owners and owners <= gone))


def _has_set(obj: Object) -> bool:
    return SET_LABEL in obj["metadata"].get("labels", {})


def _contents(cluster: Cluster, container: Object) -> Iterator[Object]:
    ref = Ref.of(container)
    if (ref.group, ref.kind) == ("apiextensions.k8s.io", DEFINITION):
        yield from _instances(cluster, _defined_kind(container["spec"]), None)
    elif (ref.group, ref.kind) == ("", "Namespace"):
        for kind in _namespaced_kinds(cluster):
            yield from _instances(cluster, kind, ref.name)


def _defined_kind(spec: Object) -> Kind:
    served = [version["name"] for version in spec["versions"] if version["served"]]
    if not served:
        raise ApiError(404, "it serves no version")
    names = spec["names"]
    return Kind(f"{spec['group']}/{served[0]}", names["kind"], names["plural"], spec["scope"] == "Namespaced")


def _namespaced_kinds(cluster: Cluster) -> list[Kind]:
    """Collected from every API version, since a group's preferred one need not have all of its kinds."""
    groups = cluster.request("GET", "/apis")["groups"]
    kinds: dict[tuple[str, str], Kind] = {}
    for api_version in ["v1", *(version["groupVersion"] for group in groups for version in group["versions"])]:
        try:
            served = cluster.kinds(api_version, refresh=True)
        except ApiError as error:
            raise ApiError(error.status, f"{api_version}: {error}") from error
        for kind in served.values():
            kinds.setdefault((api_version.rpartition("/")[0], kind.name), kind)
    return [kind for identity, kind in kinds.items() if kind.namespaced and identity not in _TRACES]


def _instances(cluster: Cluster, kind: Kind, namespace: str | None) -> list[Object]:
    try:
        return cluster.list(kind, namespace)
    except ApiError as error:
        # Its definition was deleted a moment ago, or was never accepted.
        if error.status == 404:
            return []
        raise
