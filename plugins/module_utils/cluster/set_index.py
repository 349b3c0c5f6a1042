"""The ConfigMap that lists a set's members. Runs may overlap, so each write is a change to what is stored by then."""

from __future__ import annotations

import base64
import json
import time
import zlib
from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple

from ..errors import MetalwakeError
from .client import CONFIG_MAP, ApiError, Cluster, Object
from .members import Ref
from .ownership import apply_over, delete_unchanged

# An index that would not fit in a ConfigMap as text is compressed. Earlier versions read only the first format.
_AS_TEXT, _COMPRESSED = "1", "2"
_MOST_TEXT_BYTES = 1000 << 10
_COMPRESSED_KEY = "details.zlib"
_ATTEMPTS = 20
_CREATION_SECONDS = 3600


class Entry(NamedTuple):
    uid: str = ""
    """Empty if it is not known, as in an index of 0.1.0."""
    announced: int = 0
    """When a run said that it would create the member."""

    @property
    def may_still_appear(self) -> bool:
        return time.time() < self.announced + _CREATION_SECONDS


Entries = dict[Ref, Entry]


class SetIndex:
    def __init__(
        self, cluster: Cluster, name: str, namespace: str, labels: Mapping[str, str], *, dry_run: bool
    ) -> None:
        self.set_name, self.ref = name, Ref("", "ConfigMap", namespace, f"set.{name}")
        self.entries: Entries = {}
        self._cluster, self._labels, self._dry_run = cluster, labels, dry_run
        self._stored: Object | None = None

    def read(self) -> None:
        self._stored = self._cluster.get(CONFIG_MAP, self.ref.name, self.ref.namespace)
        self.entries = self._parse(self._stored) if self._stored else {}

    def announce(self, uids: Mapping[Ref, str]) -> None:
        """List these members before they are written, so that a run which dies leaves nothing that the next cannot
        prune. The UID is empty for a member that has yet to be created.
        """
        now = int(time.time())
        self._change(lambda old: {**old, **{ref: Entry(uid, 0 if uid else now) for ref, uid in uids.items()}})

    def confirm(self, uids: Mapping[Ref, str]) -> None:
        """List these members again, now that they exist: another run may have found one missing and taken it off."""

        def entry(old: Entry, uid: str) -> Entry:
            # Two runs have each created it, and we cannot tell whose is the later.
            return Entry(uid if old.uid in ("", uid) else "")

        self._change(lambda old: {**old, **{ref: entry(old.get(ref, Entry()), uid) for ref, uid in uids.items()}})

    def forget(self, gone: Collection[tuple[Ref, Entry]]) -> None:
        """Remove these entries, except any that another run has written since, which is about a newer object."""
        self._change(lambda old: {ref: entry for ref, entry in old.items() if (ref, entry) not in gone})

    def _change(self, change: Callable[[Entries], Entries]) -> None:
        for _attempt in range(_ATTEMPTS):
            entries = change(self.entries)
            if self._dry_run or entries == self.entries or self._write(entries):
                self.entries = entries
                return
            self.read()
        raise MetalwakeError(f"Other runs keep changing {self.ref}. Run again when they have finished.")

    def _write(self, entries: Entries) -> bool:
        """False if someone else wrote first."""
        if self._stored and not entries:
            deleted, self._stored = delete_unchanged(self._cluster, CONFIG_MAP, self._stored), None
            return deleted
        try:
            self._stored = apply_over(self._cluster, CONFIG_MAP, self._body(entries), self._stored, unchanged=True)
        except ApiError as error:
            if error.status == 409:
                return False
            if error.status == 404:
                raise MetalwakeError(
                    f"The namespace {self.ref.namespace} does not exist. Create it, or put it in the set."
                ) from None
            raise ApiError(error.status, f"The cluster refuses {self.ref}, which lists the set: {error}") from None
        return True

    def _body(self, entries: Entries) -> Object:
        refs = sorted(entries)
        members = "".join(f"{json.dumps(ref)}\n" for ref in refs)
        # A key of its own, because 0.1.0 cannot read longer lines.
        details = "".join(f"{json.dumps([*ref, *entries[ref]])}\n" for ref in refs)
        content: Object = {"data": {"format": _AS_TEXT, "members": members, "details": details}}
        if len(members) + len(details) > _MOST_TEXT_BYTES:
            compressed = base64.b64encode(zlib.compress(details.encode())).decode()
            content = {"data": {"format": _COMPRESSED}, "binaryData": {_COMPRESSED_KEY: compressed}}
        return {
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "metadata": {"name": self.ref.name, "namespace": self.ref.namespace, "labels": dict(self._labels)},
            **content,
        }

    def _parse(self, stored: Object) -> Entries:
        if not self._labels.items() <= stored["metadata"].get("labels", {}).items():
            raise MetalwakeError(
                f"{self.ref} was not created by Metalwake, and the set needs that name for its list of members. Give "
                "the set another name."
            )
        try:
            data = stored["data"]
            if data["format"] == _COMPRESSED:
                return _entries_in(zlib.decompress(base64.b64decode(stored["binaryData"][_COMPRESSED_KEY])).decode())
            if data["format"] != _AS_TEXT:
                raise MetalwakeError(f"{self.ref} was written by a newer Metalwake. Upgrade the collection.")
            details = _entries_in(data.get("details", ""))
            refs = (Ref(*json.loads(line)) for line in data["members"].splitlines())
            return {ref: details.get(ref, Entry()) for ref in refs}
        except (KeyError, TypeError, ValueError, zlib.error):
            raise MetalwakeError(
                f"{self.ref}, which lists the set, is damaged. Delete it and apply the set again. "
                "Objects that had left the set by then must be deleted by hand."
            ) from None


def _entries_in(details: str) -> Entries:
    return {Ref(*row[:4]): Entry(*row[4:]) for row in map(json.loads, details.splitlines())}
