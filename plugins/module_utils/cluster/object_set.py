"""A named set of objects: apply what is in it, and prune what has left it.

Each member is labelled with its set. A ConfigMap, the index, lists the members, so that pruning knows where to look.
An object is ours only if it has the labels, and is pruned only if the index has it too.
"""

from __future__ import annotations

import base64
import json
import re
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ..errors import MetalwakeError
from ..names import PREFIX, ROLE_SET_PREFIX, SET_LABEL
from .client import CONFIG_MAP, NAMESPACE, ApiError, Cluster, Kind, Object
from .contents import foreign_contents
from .diff import Change, differs
from .wait import wait_until_served

INDEX_FORMAT = 1
_NAMESPACE_LABEL = f"{PREFIX}/set-namespace"
_DEFINITION = "CustomResourceDefinition"
# What others depend on comes first, and goes last. Kinds that are not listed follow, in the order given.
_EARLY_KINDS = (
    *("Namespace", _DEFINITION, "PriorityClass", "RuntimeClass", "ServiceAccount", "Secret", "ConfigMap"),
    *("ClusterRole", "Role", "ClusterRoleBinding", "RoleBinding"),
)


class Ref(NamedTuple):
    """An object's identity. It leaves out the API version, because every version shows the same object."""

    group: str
    kind: str
    namespace: str
    name: str

    def __str__(self) -> str:
        return f"{self.kind} {self.namespace}/{self.name}" if self.namespace else f"{self.kind} {self.name}"

    @property
    def rank(self) -> int:
        return _EARLY_KINDS.index(self.kind) if self.kind in _EARLY_KINDS else len(_EARLY_KINDS)


@dataclass
class SyncReport:
    objects: list[Object] = field(default_factory=list)
    changes: list[Change] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    kept: set[Ref] = field(default_factory=set)
    """What has left the definitions, and was not pruned because the caller asked to keep it."""


class ObjectSet:
    def __init__(self, cluster: Cluster, name: str, namespace: str, *, dry_run: bool = False) -> None:
        for what, value in (("set name", name), ("namespace", namespace)):
            if not re.fullmatch(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?", value):
                raise MetalwakeError(f"The {what} {value!r} must be at most 63 lower-case letters, digits and hyphens.")
        self._cluster, self._name, self._namespace, self._dry_run = cluster, name, namespace, dry_run
        self._labels = {SET_LABEL: name, _NAMESPACE_LABEL: namespace}
        self._index_name = f"set.{name}"
        self._listed: dict[tuple[Kind, str], dict[str, Object]] = {}

    def owns(self, obj: Object) -> bool:
        return bool(self._labels.items() <= obj["metadata"].get("labels", {}).items())

    def sync(self, definitions: Sequence[Object], keep: Callable[[Ref], bool] | None = None) -> SyncReport:
        """Make the set hold exactly `definitions`. Nothing is written if one of them belongs to someone else.

        Former members that `keep` picks stay in the set, until `remove` or a later sync prunes them.
        """
        wanted = self._members(definitions)
        live = {ref: self._live(ref, kind) for ref, (kind, body) in wanted.items()}
        if foreign := [str(ref) for ref, obj in live.items() if obj and not self.owns(obj)]:
            raise MetalwakeError(
                f"Already in the cluster, and not created by the set {self._name}: {', '.join(foreign)}. "
                "Nothing was changed. Delete or rename these, or leave them out of the set."
            )
        indexed = self._read_index()
        report = SyncReport(warnings=self._missing_namespaces(wanted) if self._dry_run else [])
        own_namespace = Ref("", "Namespace", "", self._namespace)
        if own_namespace in wanted:
            self._apply(own_namespace, *wanted[own_namespace], live[own_namespace], report)
        # Indexed before it is created, so that a run which dies halfway leaves nothing that the next cannot prune.
        indexed = self._write_index(indexed, indexed | wanted.keys())
        for ref in sorted(wanted, key=lambda ref: ref.rank):
            if ref != own_namespace:
                self._apply(ref, *wanted[ref], live[ref], report)
        former = indexed - wanted.keys()
        report.kept = set(filter(keep, former)) if keep else set()
        self._drop(former - report.kept, indexed, report)
        return report

    def remove(self, members: set[Ref]) -> SyncReport:
        report, indexed = SyncReport(), self._read_index()
        self._drop(members & indexed, indexed, report)
        return report

    def _drop(self, members: set[Ref], indexed: set[Ref], report: SyncReport) -> None:
        for ref in sorted(members, key=lambda ref: (-ref.rank, ref)):
            self._prune(ref, report)
        self._write_index(indexed, indexed - members)

    def _missing_namespaces(self, wanted: Collection[Ref]) -> list[str]:
        """An earlier task may create these, so a dry run cannot fail on them. Our roles' is known to come."""
        needed = {ref.namespace for ref in wanted if ref.namespace} - {
            ref.name for ref in wanted if ref.kind == "Namespace"
        }
        return [
            f"The namespace {name} does not exist. Unless an earlier task creates it, a real run fails."
            for name in sorted(needed)
            if not self._name.startswith(ROLE_SET_PREFIX) and not self._cluster.get(NAMESPACE, name)
        ]

    def _members(self, definitions: Sequence[Object]) -> dict[Ref, tuple[Kind, Object]]:
        members: dict[Ref, tuple[Kind, Object]] = {}
        for position, definition in enumerate(definitions, start=1):
            metadata = definition.get("metadata")
            name = metadata.get("name") if isinstance(metadata, dict) else None
            if not all(isinstance(part, str) for part in (definition.get("apiVersion"), definition.get("kind"), name)):
                raise MetalwakeError(f"Object {position} of the set needs apiVersion, kind and metadata.name, as text.")
            kind = self._kind_of(definition, definitions)
            metadata = dict(definition["metadata"])
            if not isinstance(metadata.get("labels") or {}, dict):
                raise MetalwakeError(f"{kind.name} {name}: write its labels as a mapping.")
            namespace = (metadata.pop("namespace", "") or self._namespace) if kind.namespaced else ""
            metadata.update(namespace=namespace, labels={**(metadata.get("labels") or {}), **self._labels})
            ref = Ref(kind.api_version.rpartition("/")[0], kind.name, namespace, metadata["name"])
            if ref in members:
                raise MetalwakeError(f"{ref} is in the set twice. Remove one.")
            members[ref] = kind, _without_string_data({**definition, "metadata": metadata})
        return members

    def _kind_of(self, definition: Object, definitions: Iterable[Object]) -> Kind:
        api_version, name = definition["apiVersion"], definition["kind"]
        if kind := self._cluster.kinds(api_version).get(name):
            return kind
        for spec in (other.get("spec", {}) for other in definitions if other.get("kind") == _DEFINITION):
            if (spec.get("group"), spec.get("names", {}).get("kind")) == (api_version.partition("/")[0], name):
                return Kind(api_version, name, spec["names"]["plural"], spec["scope"] == "Namespaced")
        raise MetalwakeError(
            f"The cluster does not serve {name} in {api_version}. Check the spelling, or install its {_DEFINITION}."
        )

    def _live(self, ref: Ref, kind: Kind) -> Object | None:
        """One listing finds all our members of a kind; only an object that is not among them costs a call."""
        if kind.name not in self._cluster.kinds(kind.api_version):
            return None
        if (kind, ref.namespace) not in self._listed:
            members = self._cluster.list(kind, ref.namespace, labels=f"{SET_LABEL}={self._name}")
            self._listed[kind, ref.namespace] = {obj["metadata"]["name"]: obj for obj in members}
        return self._listed[kind, ref.namespace].get(ref.name) or self._cluster.get(kind, ref.name, ref.namespace)

    def _apply(self, ref: Ref, kind: Kind, body: Object, before: Object | None, report: SyncReport) -> None:
        if before and before["metadata"].get("deletionTimestamp"):
            raise MetalwakeError(f"{ref} is being deleted. Run again once it is gone.")
        if not self._dry_run:
            wait_until_served(self._cluster, kind)
        try:
            after = self._cluster.apply(kind, body, "metalwake", dry_run=self._dry_run)
        except ApiError as error:
            # A dry run creates nothing, so the namespace, kind or account that this object needs may be missing.
            needs_what_is_not_there_yet = error.status == 404 or (error.status == 403 and "not found" in str(error))
            if not (self._dry_run and needs_what_is_not_there_yet):
                raise ApiError(error.status, f"The cluster refuses {ref}: {error}") from error
            after = body
        report.objects.append(after)
        if differs(before, after):
            report.changes.append(Change(str(ref), before, after))

    def _prune(self, ref: Ref, report: SyncReport) -> None:
        kind = self._cluster.find_kind(ref.group, ref.kind)
        obj = self._cluster.get(kind, ref.name, ref.namespace) if kind else None
        if not kind or not obj or not self.owns(obj) or obj["metadata"].get("deletionTimestamp"):
            return
        if others := foreign_contents(self._cluster, obj, self._goes_too):
            report.warnings.append(f"{ref} stays, because deleting it would also delete {', '.join(others[:5])}.")
            return
        if not self._dry_run:
            self._cluster.delete(kind, ref.name, ref.namespace, uid=obj["metadata"]["uid"])
        report.changes.append(Change(str(ref), obj, None))

    def _goes_too(self, obj: Object) -> bool:
        # In a dry run, the sets that earlier tasks would have removed are still there.
        return self.owns(obj) or (self._dry_run and SET_LABEL in obj["metadata"].get("labels", {}))

    def _read_index(self) -> set[Ref]:
        index = self._cluster.get(CONFIG_MAP, self._index_name, self._namespace)
        if index is None:
            return set()
        where = f"ConfigMap {self._namespace}/{self._index_name}"
        if not self.owns(index):
            raise MetalwakeError(f"{where} is not ours, and the set needs that name. Give the set another name.")
        if index["data"]["format"] != str(INDEX_FORMAT):
            raise MetalwakeError(f"{where} was written by a newer Metalwake. Upgrade this one.")
        return {Ref(*json.loads(line)) for line in index["data"]["members"].splitlines()}

    def _write_index(self, stored: set[Ref], members: set[Ref]) -> set[Ref]:
        if self._dry_run or members == stored:
            return members
        if not members:
            self._cluster.delete(CONFIG_MAP, self._index_name, self._namespace)
            return members
        if not stored and not self._cluster.get(NAMESPACE, self._namespace):
            raise MetalwakeError(f"The namespace {self._namespace} does not exist. Create it, or put it in the set.")
        index = {
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "metadata": {"name": self._index_name, "namespace": self._namespace, "labels": self._labels},
            "data": {
                "format": str(INDEX_FORMAT),
                "members": "".join(f"{json.dumps(ref)}\n" for ref in sorted(members)),
            },
        }
        self._cluster.apply(CONFIG_MAP, index, "metalwake")
        return members


def _without_string_data(body: Object) -> Object:
    """The server tracks no owner for what it copies from `stringData`, so a key dropped there would stay for ever."""
    if body["kind"] != "Secret":
        return body
    # Checked here because the server's complaint would quote the value.
    for section in ("data", "stringData"):
        values, where = body.get(section) or {}, f"Secret {body['metadata']['name']}"
        if not isinstance(values, dict):
            raise MetalwakeError(f"{where}: write its {section} as a mapping.")
        if not_text := [str(key) for key, value in values.items() if not isinstance(value, str)]:
            raise MetalwakeError(f"{where}: quote the value of {', '.join(not_text)}.")
    texts = body.pop("stringData", None) or {}
    encoded = {key: base64.b64encode(text.encode()).decode() for key, text in texts.items()}
    return {**body, "data": {**(body.get("data") or {}), **encoded}}
