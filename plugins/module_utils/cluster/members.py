"""From definitions to the members of a set: each checked, placed in its namespace, and labelled."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ..errors import MetalwakeError
from .client import Cluster, Kind, Object
from .secret_objects import checked_secret, is_secret

DEFINITION = "CustomResourceDefinition"
# What others depend on comes first, and goes last. Kinds that are not listed follow, in the order given.
_EARLY_KINDS = (
    *("Namespace", DEFINITION, "PriorityClass", "RuntimeClass", "ServiceAccount", "Secret", "ConfigMap"),
    *("ClusterRole", "Role", "ClusterRoleBinding", "RoleBinding"),
)
# What `kubectl get -o yaml` says about the object that it exported, which is not the one that we write.
_SET_BY_THE_SERVER = ("creationTimestamp", "generation", "managedFields", "resourceVersion", "selfLink", "uid")
DNS_LABEL = re.compile(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?")
_API_VERSION = re.compile(r"(\w[-.\w]*/)?\w[-\w]*")
_KIND = re.compile(r"[-\w]+")
_NAME = re.compile(r"(?!\.\.?$)[^/%\n]+")


class Ref(NamedTuple):
    """An object's identity. It leaves out the API version, because every version shows the same object."""

    group: str
    kind: str
    namespace: str
    name: str

    @classmethod
    def of(cls, obj: Object) -> Ref:
        metadata = obj["metadata"]
        return cls(obj["apiVersion"].rpartition("/")[0], obj["kind"], metadata.get("namespace", ""), metadata["name"])

    def __str__(self) -> str:
        return f"{self.kind} {self.namespace}/{self.name}" if self.namespace else f"{self.kind} {self.name}"

    @property
    def rank(self) -> int:
        return _EARLY_KINDS.index(self.kind) if self.kind in _EARLY_KINDS else len(_EARLY_KINDS)


class Member(NamedTuple):
    kind: Kind
    body: Object


def members_of(
    cluster: Cluster, definitions: Sequence[Object], default_namespace: str, labels: Mapping[str, str]
) -> dict[Ref, Member]:
    for position, definition in enumerate(definitions, start=1):
        _check_identity(definition, position)
    members: dict[Ref, Member] = {}
    for definition in definitions:
        kind = _kind_of(cluster, definition, definitions)
        body = checked_secret(definition) if is_secret(definition) else definition
        body = {**body, "metadata": _metadata(body, kind, default_namespace, labels)}
        if (ref := Ref.of(body)) in members:
            raise MetalwakeError(f"{ref} is in the set twice. Remove one, or rename it.")
        members[ref] = Member(kind, body)
    return members


def _check_identity(definition: Object, position: int) -> None:
    """These go into URLs and messages. A wrong one is not quoted: a line that slipped may have become part of it."""
    metadata = definition.get("metadata")
    for field, value, form in (
        ("apiVersion", definition.get("apiVersion"), _API_VERSION),
        ("kind", definition.get("kind"), _KIND),
        ("metadata.name", metadata.get("name") if isinstance(metadata, dict) else None, _NAME),
    ):
        if not isinstance(value, str) or not form.fullmatch(value):
            raise MetalwakeError(
                f"Object {position} of the set needs apiVersion, kind and metadata.name, as text. Its {field} is "
                f"{'missing' if value is None else 'not valid' if isinstance(value, str) else 'not in quotes'}."
            )


def _metadata(definition: Object, kind: Kind, default_namespace: str, labels: Mapping[str, str]) -> Object:
    metadata = {key: value for key, value in definition["metadata"].items() if key not in _SET_BY_THE_SERVER}
    where = f"{kind.name} {metadata['name']}"
    for section in ("labels", "annotations"):
        if not isinstance(metadata.get(section) or {}, dict):
            raise MetalwakeError(f"{where}: write its {section} as a mapping.")
    namespace = default_namespace if metadata.get("namespace") in (None, "") else metadata["namespace"]
    if kind.namespaced and not (isinstance(namespace, str) and DNS_LABEL.fullmatch(namespace)):
        raise MetalwakeError(f"{where}: write its namespace in quotes, with lower-case letters, digits and hyphens.")
    all_labels = {**(metadata.get("labels") or {}), **labels}
    return {**metadata, "namespace": namespace if kind.namespaced else "", "labels": all_labels}


def _kind_of(cluster: Cluster, definition: Object, definitions: Sequence[Object]) -> Kind:
    api_version, name = definition["apiVersion"], definition["kind"]
    if kind := cluster.kinds(api_version).get(name):
        return kind
    for other in (other for other in definitions if other["kind"] == DEFINITION):
        try:
            spec = other["spec"]
            if (spec["group"], spec["names"]["kind"]) == (api_version.partition("/")[0], name):
                return Kind(api_version, name, str(spec["names"]["plural"]), spec["scope"] == "Namespaced")
        except (KeyError, TypeError):
            raise MetalwakeError(
                f"{DEFINITION} {other['metadata']['name']} needs group, scope, names.kind and names.plural in its spec."
            ) from None
    raise MetalwakeError(
        f"The cluster does not serve {name} in {api_version}. Check the spelling, or install its {DEFINITION}."
    )
