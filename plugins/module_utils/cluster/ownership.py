"""Who owns an object, and writes that succeed only if the object is still the one that we read."""

from __future__ import annotations

from .client import ApiError, Cluster, Kind, Object

FIELD_MANAGER = "metalwake"
# Tools that manage whole objects leave one of these annotations or labels on them.
_MARKS_OF_MANAGERS = {
    "kubectl.kubernetes.io/last-applied-configuration": "kubectl apply",
    "applyset.kubernetes.io/part-of": "kubectl apply",
    "meta.helm.sh/release-name": "Helm",
    "argocd.argoproj.io/tracking-id": "Argo CD",
    "kustomize.toolkit.fluxcd.io/name": "Flux",
    "objectset.rio.cattle.io/id": "Rancher or k3s",
}
# These controllers apply one field to objects that are not theirs.
_CONTRIBUTORS = ("clusterrole-aggregation-controller", "cert-manager-cainjector")
# No object has this version. The server ignores it when it creates an object, and refuses it for one that exists.
_ONLY_IF_ABSENT = {"resourceVersion": "1"}


def was_applied_by_us(obj: Object) -> bool:
    """False for a copy that someone made of our object, although the copy has our labels too."""
    return any(entry["manager"] == FIELD_MANAGER for entry in obj["metadata"].get("managedFields", []))


def other_manager(obj: Object) -> str:
    """The other tool that now manages the whole object, if any. An edit, a patch or a scale does not count."""
    metadata = obj["metadata"]
    entries = [entry for entry in metadata.get("managedFields", []) if not entry.get("subresource")]
    ours: Object = next((entry.get("fieldsV1", {}) for entry in entries if entry["manager"] == FIELD_MANAGER), {})
    our_metadata = ours.get("f:metadata", {})
    for section in ("annotations", "labels"):
        for mark in sorted(_MARKS_OF_MANAGERS.keys() & metadata.get(section, {}).keys()):
            if f"f:{mark}" not in our_metadata.get(f"f:{section}", {}):
                return _MARKS_OF_MANAGERS[mark]
    for owner in metadata.get("ownerReferences", []):
        if owner.get("controller") and "f:ownerReferences" not in our_metadata:
            return f"{owner['kind']} {owner['name']}"
    for entry in entries:
        is_other = entry["operation"] == "Apply" and entry["manager"] not in (FIELD_MANAGER, *_CONTRIBUTORS)
        if is_other and (_has_content(entry.get("fieldsV1", {})) or not _has_content(ours)):
            return f"the field manager {entry['manager']}"
    return ""


def _has_content(fields: Object) -> bool:
    return bool(fields.keys() - {"f:metadata"})


def apply_over(
    cluster: Cluster, kind: Kind, body: Object, seen: Object | None, *, unchanged: bool = False, dry_run: bool = False
) -> Object:
    """Raises ApiError if the object is no longer the one `seen`, or with `unchanged`, if it has changed at all."""
    fields = ("uid", "resourceVersion") if unchanged else ("uid",)
    condition = {field: seen["metadata"][field] for field in fields} if seen else _ONLY_IF_ABSENT
    return cluster.apply(kind, {**body, "metadata": {**body["metadata"], **condition}}, FIELD_MANAGER, dry_run=dry_run)


def delete_unchanged(cluster: Cluster, kind: Kind, seen: Object) -> bool:
    """False if the object has changed since it was `seen`, and so was left."""
    metadata = seen["metadata"]
    conditions = {field: metadata[field] for field in ("uid", "resourceVersion")}
    try:
        path = kind.path(metadata["name"], metadata.get("namespace"))
        cluster.request("DELETE", path, body={"propagationPolicy": "Background", "preconditions": conditions})
    except ApiError as error:
        if error.status not in (404, 409):
            raise
        return error.status == 404
    return True
