"""Labels and annotations ("marks") on Nodes, which we do not own. The API server tracks who set each mark."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from ..names import PREFIX
from .client import NODE, Cluster, Object
from .diff import Change
from .object_set import SyncReport

ByNode = Mapping[str, Mapping[str, str]]
"""Labels or annotations, by node name."""


def sync_node_marks(
    cluster: Cluster, manager: str, nodes: Sequence[Object], labels: ByNode, annotations: ByNode, *, dry_run: bool
) -> SyncReport:
    """Make `manager`'s marks on each of `nodes` exactly these."""
    report = SyncReport()
    for node in nodes:
        name = node["metadata"]["name"]
        before, after = {}, {}
        for section, wanted in (("labels", labels.get(name, {})), ("annotations", annotations.get(name, {}))):
            present = node["metadata"].get(section, {})
            before[section] = owned_marks(node, manager, section)
            theirs = {key for key in wanted.keys() & present.keys() - before[section].keys() if not _is_our_name(key)}
            after[section] = {key: value for key, value in wanted.items() if key not in theirs}
            report.warnings += [
                f"{name}: someone else set {key}={present[key]}, so it stays. Remove it, or choose another name."
                for key in sorted(theirs)
                if present[key] != wanted[key]
            ]
        if before == after:
            continue
        if not dry_run:
            # With the uid, a Node that was just deleted is not created again.
            metadata = {"name": name, "uid": node["metadata"]["uid"], **{k: v for k, v in after.items() if v}}
            cluster.apply(NODE, {"apiVersion": "v1", "kind": "Node", "metadata": metadata}, manager)
        report.changes.append(Change(f"Node {name}", {"metadata": before}, {"metadata": after}))
    return report


def owned_marks(node: Object, manager: str, section: str) -> dict[str, str]:
    metadata = node["metadata"]
    keys = {
        key.removeprefix("f:")
        for entry in metadata.get("managedFields", [])
        if entry["manager"] == manager
        for key in entry["fieldsV1"].get("f:metadata", {}).get(f"f:{section}", {})
    }
    return {key: value for key, value in metadata.get(section, {}).items() if key in keys}


def _is_our_name(key: str) -> bool:
    return key.startswith(f"{PREFIX}/")
