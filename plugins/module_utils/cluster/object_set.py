"""A named set of objects: apply what is in it, and prune what has left it.

Each member is labelled with its set. A ConfigMap, the index, lists the members, so that pruning knows where to look.
An object is ours only if it has the labels, and is pruned only if the index has it too.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field

from ..errors import MetalwakeError
from ..names import PREFIX, ROLE_SET_PREFIX, SET_LABEL
from .client import NAMESPACE, ApiError, Cluster, Kind, Object
from .diff import Change, differs
from .members import DNS_LABEL, Member, Ref, members_of
from .ownership import apply_over
from .pruning import Pruning
from .secret_objects import is_secret, refusal_without_values
from .set_index import Entry, SetIndex
from .wait import wait_until_served

_NAMESPACE_LABEL = f"{PREFIX}/set-namespace"
# How the server quotes a value of the wrong type, which may be a whole Secret that was indented too far.
_QUOTED_VALUE = re.compile(r"(: expected \w+[^,\n]*), got .*", re.DOTALL)


@dataclass
class SyncReport:
    objects: list[Object] = field(default_factory=list)
    changes: list[Change] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    kept: set[Ref] = field(default_factory=set)
    """What has left the definitions, and was not pruned because the caller asked to keep it."""


class ObjectSet:
    def __init__(
        self, cluster: Cluster, name: str, namespace: str, *, dry_run: bool = False, may_own_home: bool = True
    ) -> None:
        """Pass `may_own_home=False` if `namespace` is never a member of the set. That saves an API call."""
        for what, value in (("set name", name), ("namespace", namespace)):
            if not DNS_LABEL.fullmatch(value):
                raise MetalwakeError(f"The {what} {value!r} must be at most 63 lower-case letters, digits and hyphens.")
        self._cluster, self._name, self._namespace, self._dry_run = cluster, name, namespace, dry_run
        self._labels = {SET_LABEL: name, _NAMESPACE_LABEL: namespace}
        self._home, self._may_own_home = Ref("", "Namespace", "", namespace), may_own_home
        self._index = SetIndex(cluster, name, namespace, self._labels, dry_run=dry_run)

    def owns(self, obj: Object) -> bool:
        return bool(self._labels.items() <= obj["metadata"].get("labels", {}).items())

    def sync(self, definitions: Sequence[Object], keep: Callable[[Ref], bool] | None = None) -> SyncReport:
        """Make the set hold exactly `definitions`. Nothing is written if one of them belongs to someone else.

        Former members that `keep` picks stay in the set, until `remove` or a later sync prunes them.
        """
        wanted = members_of(self._cluster, definitions, self._namespace, self._labels)
        if self._index.ref in wanted:
            raise MetalwakeError(
                f"{self._index.ref} has the name that the set uses for its own list of members. Rename the object, or "
                "leave it out."
            )
        live = self._live(wanted)
        if foreign := [str(ref) for ref, obj in live.items() if obj and not self.owns(obj)]:
            raise MetalwakeError(
                f"Already in the cluster, and not created by the set {self._name}: {', '.join(foreign)}. "
                "Nothing was changed. Delete or rename these, or leave them out of the set."
            )
        self._index.read()
        # What an overlapping run adds from here on is not this run's to prune.
        former = {ref: entry for ref, entry in self._index.entries.items() if ref not in wanted}
        if not wanted and not former and self._may_own_home and self._owns_home():
            former[self._home] = Entry()
        report = SyncReport(warnings=self._missing_namespaces(wanted) if self._dry_run else [])
        if self._home in wanted:
            live[self._home] = self._apply(self._home, wanted[self._home], live[self._home], report)
        self._index.announce({ref: _uid(obj) for ref, obj in live.items()})
        for ref in sorted(wanted, key=lambda ref: ref.rank):
            if ref != self._home:
                live[ref] = self._apply(ref, wanted[ref], live[ref], report)
        self._index.confirm({ref: _uid(obj) for ref, obj in live.items()})
        report.kept = set(filter(keep, former)) if keep else set()
        self._prune({ref: entry for ref, entry in former.items() if ref not in report.kept}, report)
        return report

    def remove(self, members: set[Ref]) -> SyncReport:
        report = SyncReport()
        self._index.read()
        self._prune({ref: entry for ref, entry in self._index.entries.items() if ref in members}, report)
        return report

    def _prune(self, former: Mapping[Ref, Entry], report: SyncReport) -> None:
        # Two API groups may serve one object, as they do an Event. Moving it between them must not delete it.
        applied = set(map(_uid, report.objects))
        pruning = Pruning(
            self._cluster, self._index, lambda obj: self.owns(obj) and _uid(obj) not in applied, dry_run=self._dry_run
        )
        pruning.prune(former)
        report.changes += pruning.changes
        report.warnings += pruning.warnings

    def _owns_home(self) -> bool:
        """The namespace of the index is the one member that exists before it is listed."""
        try:
            home = self._cluster.get(NAMESPACE, self._namespace)
        except ApiError as error:
            if error.status != 403:
                raise
            return False
        return home is not None and self.owns(home)

    def _missing_namespaces(self, wanted: Collection[Ref]) -> list[str]:
        """An earlier task may create these namespaces, so a dry run must not fail on them.

        Our roles always create theirs.
        """
        needed = {ref.namespace for ref in wanted if ref.namespace} - {
            ref.name for ref in wanted if ref.kind == "Namespace"
        }
        return [
            f"The namespace {name} does not exist. Unless an earlier task creates it, a real run fails."
            for name in sorted(needed)
            if not self._name.startswith(ROLE_SET_PREFIX) and not self._cluster.get(NAMESPACE, name)
        ]

    def _live(self, wanted: Mapping[Ref, Member]) -> dict[Ref, Object | None]:
        """One listing finds all our members of a kind; only an object that is not among them costs a call."""
        places = {(member.kind, ref.namespace) for ref, member in wanted.items() if self._is_served(member.kind)}
        listed = {
            Ref.of(obj): obj
            for kind, namespace in places
            for obj in self._cluster.list(kind, namespace, labels=f"{SET_LABEL}={self._name}")
        }
        return {ref: listed.get(ref) or self._get(ref, member.kind) for ref, member in wanted.items()}

    def _is_served(self, kind: Kind) -> bool:
        return kind.name in self._cluster.kinds(kind.api_version)

    def _get(self, ref: Ref, kind: Kind) -> Object | None:
        return self._cluster.get(kind, ref.name, ref.namespace) if self._is_served(kind) else None

    def _apply(self, ref: Ref, member: Member, before: Object | None, report: SyncReport) -> Object:
        if not self._dry_run:
            wait_until_served(self._cluster, member.kind)
        while True:
            if before and before["metadata"].get("deletionTimestamp"):
                raise MetalwakeError(f"{ref} is being deleted. Run again once it is gone.")
            try:
                after = self._send(member, before)
                break
            except ApiError as error:
                current = self._get(ref, member.kind) if error.status in (409, 422) else before
                if _uid(current) == _uid(before):
                    raise _refusal(ref, member.body, error) from None
            # It was created or deleted since we looked, perhaps by an overlapping run.
            if (before := current) and not self.owns(before):
                raise MetalwakeError(f"Someone else has just created {ref}. Rename it, or leave it out of the set.")
            self._index.announce({ref: _uid(before)})
        report.objects.append(after)
        if differs(before, after):
            report.changes.append(Change(str(ref), before, after))
        return after

    def _send(self, member: Member, before: Object | None) -> Object:
        try:
            return apply_over(self._cluster, member.kind, member.body, before, dry_run=self._dry_run)
        except ApiError as error:
            # A dry run creates nothing, so the namespace, kind or account that this object needs may be missing.
            if self._dry_run and (error.status == 404 or (error.status == 403 and "not found" in str(error))):
                return member.body
            raise


def _uid(obj: Object | None) -> str:
    return str(obj["metadata"].get("uid", "")) if obj else ""


def _refusal(ref: Ref, body: Object, error: ApiError) -> ApiError:
    reason = refusal_without_values(error) if is_secret(body) else _QUOTED_VALUE.sub(r"\1", str(error))
    return ApiError(error.status, f"The cluster refuses {ref}: {reason}")
