"""Made-up fleets and histories, for the tests of `status` and the report."""

import json
from collections import defaultdict
from datetime import UTC, datetime
from random import Random

from ansible_collections.metalwake.k8s.plugins.module_utils import names
from ansible_collections.metalwake.k8s.plugins.module_utils.engine.claims import SHUT_DOWN, Claim, Want
from ansible_collections.metalwake.k8s.plugins.module_utils.engine.formats import encode
from ansible_collections.metalwake.k8s.plugins.module_utils.engine.record import (
    Evidence,
    Operation,
    Power,
    PowerState,
    Record,
    Step,
    phase_of,
)
from ansible_collections.metalwake.k8s.plugins.module_utils.history.activity import Activity
from ansible_collections.metalwake.k8s.plugins.module_utils.history.config_maps import PERIOD_SECONDS, period_start
from ansible_collections.metalwake.k8s.plugins.module_utils.history.period import Change, Log, Period
from lab.samples import make_gpu, make_mac
from tests.support import EmptyCluster, make_machine, make_site

GPU, NOW = "nvidia.com/gpu", int(datetime(2026, 3, 3, 12, tzinfo=UTC).timestamp())
ASKED = Claim("autoscaler", Want.ON, "Cluster Autoscaler asked for a machine")
_STATES = {
    "on": {"power": Power(PowerState.ON, Evidence.KUBELET), "in_service": True},
    "asleep": {"power": Power(PowerState.OFF, Evidence.SWITCH)},
    "waking": {
        "power": Power(),
        "claims": (ASKED,),
        "operation": Operation(step=Step.POWER_ON, serves=Want.ON, since=0),
    },
    "shut-down": {"power": Power(PowerState.OFF), "claims": (SHUT_DOWN,), "reason": "It was shut down by hand"},
}


def sleeper(name, state="asleep", *, group="g", taints=(), annotations=None, **changes):
    record = Record(**{"managed": True, "since": NOW - 600, **_STATES[state], **changes})
    record.phase = phase_of(record)
    marks = {names.POWER_STATE_ANNOTATION: encode(record), **(annotations or {})}
    if state == "shut-down":
        marks[names.SHUT_DOWN_ANNOTATION] = "{}"
    labels = {names.GROUP_LABEL: group, names.MAY_SLEEP_LABEL: "true"}
    node = {"ready": state == "on", "labels": labels, "annotations": marks, "taints": taints, "allocatable": {GPU: "1"}}
    return make_machine(name, gpus=[make_gpu(model="NVIDIA L4")], **node)


def pod(name, node=None, *, age=10, requests=None, running=None, **spec):
    created = f"{datetime.fromtimestamp(NOW - age, UTC):%Y-%m-%dT%H:%M:%SZ}"
    unschedulable = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": "0/2 nodes."}
    container = {"name": "c", "resources": {"requests": {GPU: "1"} if requests is None else requests}}
    is_running = bool(node) if running is None else running
    return {
        "kind": "Pod",
        "metadata": {"name": name, "namespace": "ml", "uid": name, "creationTimestamp": created},
        "spec": {"containers": [container], **({"nodeName": node} if node else {}), **spec},
        "status": {"phase": "Running" if is_running else "Pending", "conditions": [] if node else [unschedulable]},
    }


class _Cluster(EmptyCluster):
    def list(self, kind, namespace=None, labels="", **selectors):
        """Only faults and history are asked for by label, and no test here stores any."""
        return [] if labels else super().list(kind, namespace)


def fleet_site(machines, *objects, group=None, runs=True, watts=120, **config):
    """With the autoscaler installed for those that have a group."""
    groups = {one.name: one.labels[names.GROUP_LABEL] for one in machines if names.GROUP_LABEL in one.labels}
    nodes = [
        {"hostname": name, "group": its, "mac": make_mac(number), "watts": watts}
        for number, (name, its) in enumerate(groups.items())
    ]
    config = {"nodeGroups": [{"id": one, **(group or {})} for one in set(groups.values())], "nodes": nodes, **config}
    metadata = {"name": names.AUTOSCALER_APP, "namespace": names.DEFAULT_NAMESPACE}
    template = {"spec": {"containers": [{"args": ["--scale-down-unneeded-time=1200s"]}]}}
    installed = [
        {"kind": "ConfigMap", "metadata": metadata, "data": {"config.json": json.dumps(config)}},
        {"kind": "Deployment", "metadata": metadata, "spec": {"template": template}},
        {
            "kind": "Pod",
            "metadata": {**metadata, "labels": {names.APP_LABEL: names.AUTOSCALER_APP}},
            "spec": {"nodeName": "elsewhere"},
            "status": {"phase": "Running", "conditions": [{"type": "Ready", "status": str(runs)}]},
        },
    ]
    return make_site(machines, _Cluster(*installed, *objects))


def periods_of(changes, end, *, unwatched=(0, 0), watts=120):
    """`changes` has each machine's (time, activity, reason), oldest first."""
    begin = min(entries[0][0] for entries in changes.values())
    logs = defaultdict(dict)
    for name, entries in changes.items():
        for (since, *what), until in zip(entries, [*(entry[0] for entry in entries[1:]), end], strict=True):
            for start in range(period_start(since), until, PERIOD_SECONDS):
                logs[start].setdefault(name, Log([], watts)).changes.append(Change(max(0, since - start), *what))
    for start in sorted(logs):
        spans = [(begin, unwatched[0]), (max(begin, unwatched[1]), end)]
        spans = [(max(first - start, 0), min(last - start, PERIOD_SECONDS)) for first, last in spans]
        yield Period(start, [(first, last) for first, last in spans if first < last], logs[start])


def working_week(name, end=NOW):
    """Mostly on by day and asleep by night, with a mishap now and then."""
    chance, now, changes = Random(name), end - 7 * 86400 - 3600, []
    while now < end:
        is_day = 7 <= now % 86400 / 3600 < 18
        steps = [
            (Activity.ASLEEP, "Cluster Autoscaler no longer needs it", chance.randint(600, 4000 if is_day else 40000))
        ]
        steps += [(Activity.WAKING, ASKED.reason, chance.randint(70, 140))]
        steps += [(Activity.ON, "It is ready", chance.randint(1500, 14000))]
        if chance.random() < 0.08:
            rare = chance.choice([Activity.REPAIR, Activity.MAINTENANCE, Activity.FAILED, Activity.SHUT_DOWN])
            steps += [(rare, "Something happened", chance.randint(1500, 20000))]
        for activity, reason, seconds in steps:
            changes += [(now, activity, reason)] * (now < end)
            now += seconds
    return changes
