"""Whether an object changed, and how to show that without noise or secrets."""

from __future__ import annotations

import copy
import hashlib
import json
from dataclasses import dataclass

from ..names import BULK_ANNOTATION
from .client import Object

_BOOKKEEPING = ("creationTimestamp", "generation", "managedFields", "resourceVersion", "uid")
_BOOKKEEPING_ANNOTATIONS = (
    "deployment.kubernetes.io/revision",
    "deprecated.daemonset.template.generation",
    # This one repeats the whole object, a Secret's data too.
    "kubectl.kubernetes.io/last-applied-configuration",
)
# Annotations are not shown, because several tools keep a copy of the whole object in one.
_SHOWN_OF_A_SECRET: Object = {
    **dict.fromkeys(("apiVersion", "kind", "type", "immutable"), True),
    "metadata": dict.fromkeys(("name", "namespace", "labels", "finalizers", "ownerReferences"), True),
}


@dataclass(frozen=True)
class Change:
    subject: str
    before: Object | None
    after: Object | None

    @property
    def action(self) -> str:
        return "created" if self.before is None else "deleted" if self.after is None else "updated"

    @property
    def is_of_node_marks(self) -> bool:
        """Whether each side holds only a Node's labels and annotations, and not a whole object."""
        return self.after is not None and "kind" not in self.after

    def diff(self) -> dict[str, str]:
        """The form that Ansible's --diff prints."""
        import yaml

        before, after = _content(self.before), _content(self.after)
        if "Secret" in (before.get("kind"), after.get("kind")):
            before, after = _hidden(before, before, _SHOWN_OF_A_SECRET), _hidden(after, before, _SHOWN_OF_A_SECRET)
        texts = [yaml.safe_dump(_by_line(side), width=200) if side else "" for side in (before, after)]
        return {"before_header": self.subject, "before": texts[0], "after_header": self.subject, "after": texts[1]}


def checksum(*content: object) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:16]


def differs(before: Object | None, after: Object | None) -> bool:
    return _content(before) != _content(after)


def _content(obj: Object | None) -> Object:
    if obj is None:
        return {}
    content = {key: value for key, value in obj.items() if key != "status"}
    metadata = content["metadata"] = copy.deepcopy(obj["metadata"])
    for key in _BOOKKEEPING:
        metadata.pop(key, None)
    annotations = metadata.pop("annotations", None) or {}
    if kept := {key: value for key, value in annotations.items() if key not in _BOOKKEEPING_ANNOTATIONS}:
        metadata["annotations"] = kept
    return content


def _hidden(content: Object, earlier: Object, shown: Object, levels: int = 2) -> Object:
    """Keep the keys. For each value that is not `shown`, say only whether it differs from the `earlier` one."""

    def hide(key: str, value: object) -> object:
        rule, old = shown.get(key), earlier.get(key)
        if rule is True:
            return value
        if isinstance(value, dict) and (rule or levels > 1):
            return _hidden(value, old if isinstance(old, dict) else {}, rule or {}, levels if rule else levels - 1)
        return "(hidden)" if value == old else "(hidden, new)"

    return {key: hide(key, value) for key, value in content.items()}


def _by_line(content: Object) -> Object:
    """Split each file of a ConfigMap into lines, so that the diff shows only the lines that changed."""
    data = content.get("data") or {}
    if content.get("kind") != "ConfigMap" or not isinstance(data, dict):
        return content
    if BULK_ANNOTATION in content["metadata"].get("annotations", {}):
        return {**content, "data": f"({len(data)} files, checksum {checksum(data)})"}
    files = {key: text.splitlines() for key, text in data.items() if isinstance(text, str) and "\n" in text}
    return {**content, "data": {**data, **files}}
