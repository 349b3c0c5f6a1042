"""Puts what the release stored into an API server, as if the upgrade came right after it was written."""

import json
import time
from datetime import datetime

from tests.released.surface import DATA

NAMESPACE = "metalwake-system"
POWER_STATE = "metalwake.io/power-state"


def read(name):
    """The lab's addresses become loopback ones, so that nothing which acts on them can reach a network."""
    return json.loads((DATA / f"{name}.json").read_text().replace("192.0.2.", "127.0.2."))


def collection_of(obj):
    group = f"/apis/{obj['apiVersion']}" if "/" in obj["apiVersion"] else "/api/v1"
    scope = f"/namespaces/{obj['metadata']['namespace']}" if "namespace" in obj["metadata"] else ""
    kind = obj["kind"].lower()
    return f"{group}{scope}/{kind}{'es' if kind.endswith('s') else 's'}"


def exists(api, obj):
    return any(one["metadata"]["name"] == obj["metadata"]["name"] for one in api.get(collection_of(obj))["items"])


def restore(api, obj):
    """Creating an object makes its creator the owner of every field, and taints a Node. Both are undone."""
    api.post(collection_of(obj), obj)
    path = f"{collection_of(obj)}/{obj['metadata']['name']}"
    if obj["kind"] == "Pod":
        api.patch(f"{path}/status", {"status": obj["status"]})
    if obj["kind"] == "Node":
        api.patch(path, {"spec": {"taints": obj["spec"].get("taints")}})
    if "managedFields" in obj["metadata"]:
        api.patch(path, {"metadata": {"managedFields": obj["metadata"]["managedFields"]}})


def power_state(node):
    return json.loads(node["metadata"]["annotations"][POWER_STATE])


def timestamp(seconds):
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(seconds))


def bring_forward(node, captured_at):
    """Move the Node's times up to now. Otherwise every pause and quarantine in the data would be long over."""
    shift = int(time.time() - captured_at)
    if POWER_STATE in node["metadata"]["annotations"]:
        record = power_state(node)
        record |= {key: record[key] + shift for key in ("since", "notBefore", "returned") if record[key]}
        node["metadata"]["annotations"][POWER_STATE] = json.dumps(record, separators=(",", ":"))
    for taint in node["spec"].get("taints", []):
        if taint["key"].endswith("ClusterAutoscaler"):
            taint["value"] = str(int(taint["value"]) + shift)
    for condition in node["status"]["conditions"]:
        heard = datetime.fromisoformat(condition["lastHeartbeatTime"]).timestamp()
        condition["lastHeartbeatTime"] = timestamp(heard + shift)
    return node


def taints(node):
    return {(taint["key"], taint["effect"]) for taint in node["spec"].get("taints", [])}
