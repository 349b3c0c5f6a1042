"""Deleting what has left a set, and nothing that is someone else's."""

from __future__ import annotations

from collections.abc import Callable, Mapping

from ..errors import MetalwakeError
from ..names import ROLE_SET_PREFIX, SET_LABEL
from ..polling import wait_out
from .client import Cluster, Object
from .contents import Occupant, occupants
from .diff import Change
from .members import Ref
from .ownership import delete_unchanged, other_manager, was_applied_by_us
from .set_index import Entry, SetIndex

_ATTEMPTS = 10
_GARBAGE_COLLECTION_SECONDS = 5


class Pruning:
    """One pass over former members.

    A member that is not deleted stays in the index, so that a later run can prune it.
    """

    def __init__(self, cluster: Cluster, index: SetIndex, owns: Callable[[Object], bool], *, dry_run: bool) -> None:
        self.changes: list[Change] = []
        self.warnings: list[str] = []
        self._cluster, self._index, self._owns, self._dry_run = cluster, index, owns, dry_run
        self._home = Ref("", "Namespace", "", index.ref.namespace)
        self._deleted: set[str] = set()
        self._settled: set[tuple[Ref, Entry]] = set()

    def prune(self, former: Mapping[Ref, Entry]) -> None:
        set_ends = self._index.entries.keys() <= former.keys()
        # The namespace of the index goes last, as it takes the index with it.
        for ref in sorted(former, key=lambda ref: (ref == self._home, -ref.rank, ref)):
            # An overlapping run may be about to create it, and then die before it can list it again.
            awaited = former[ref].may_still_appear and not set_ends
            if self._prune(ref, former[ref], awaited=awaited):
                self._settled.add((ref, former[ref]))
        self._index.forget(self._settled)

    def _prune(self, ref: Ref, entry: Entry, *, awaited: bool) -> bool:
        """Returns whether the member can be removed from the index."""
        kind = self._cluster.find_kind(ref.group, ref.kind)
        for _attempt in range(_ATTEMPTS):
            obj = self._cluster.get(kind, ref.name, ref.namespace) if kind else None
            if not kind or not obj:
                return not awaited
            if not self._owns(obj) or obj["metadata"].get("deletionTimestamp"):
                return True
            if not (obj["metadata"]["uid"] == entry.uid if entry.uid else was_applied_by_us(obj)):
                self.warnings.append(
                    f"{ref} stays, because someone else has created it anew. It is no longer part of the set."
                )
                return True
            if reason := self._reason_to_spare(obj):
                self.warnings.append(
                    f"{ref} stays, because {reason}. The next run tries again. "
                    f"Delete it by hand, or remove its label {SET_LABEL} to keep it for good."
                )
                return False
            if self._dry_run or delete_unchanged(self._cluster, kind, obj):
                self._deleted.add(obj["metadata"]["uid"])
                self.changes.append(Change(str(ref), obj, None))
                return True
        raise MetalwakeError(f"{ref} keeps changing, so it was not pruned. Run again, or delete it by hand.")

    def _reason_to_spare(self, obj: Object) -> str:
        if manager := other_manager(obj):
            return f"{manager} manages it now"
        if inside := self._occupants(obj):
            return f"deleting it would also delete {', '.join(occupant.description for occupant in inside[:5])}"
        if Ref.of(obj) == self._home:
            if not self._dry_run:
                self._index.read()
            if others := sorted(
                ref for ref, _entry in self._index.entries.items() - self._settled if ref != self._home
            ):
                return f"it holds the list of the set, which still has {others[0]}"
        return ""

    def _occupants(self, container: Object) -> list[Occupant]:
        inside: list[Occupant] = []

        def may_be_garbage() -> bool:
            # Only the garbage collector knows what becomes of a pod whose ReplicaSet has just gone.
            inside[:] = occupants(self._cluster, container, self._is_leaving, self._deleted)
            return bool(inside) and all(occupant.has_owner for occupant in inside)

        wait_out(may_be_garbage, 0 if self._dry_run else _GARBAGE_COLLECTION_SECONDS, interval=1)
        return inside

    def _is_leaving(self, obj: Object) -> bool:
        if Ref.of(obj) == self._index.ref or obj["metadata"].get("uid") in self._deleted:
            return True
        # In a dry run of an uninstall, the sets that earlier roles would have removed are still there.
        names = (self._index.set_name, obj["metadata"].get("labels", {}).get(SET_LABEL, ""))
        return self._dry_run and all(name.startswith(ROLE_SET_PREFIX) for name in names)
