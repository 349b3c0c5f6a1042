"""Joining and leaving the repair group, through site.yml on a real API server."""

import json

import pytest

from ansible_collections.metalwake.k8s.plugins.module_utils import autoscaler_config, names
from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.client import CONFIG_MAP, DEPLOYMENT, NODE, POD
from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.nodes import taints
from ansible_collections.metalwake.k8s.plugins.module_utils.engine.claims import Claim, Want
from ansible_collections.metalwake.k8s.plugins.module_utils.engine.formats import encode
from ansible_collections.metalwake.k8s.plugins.module_utils.engine.record import (
    Power,
    PowerState,
    Record,
)
from ansible_collections.metalwake.k8s.plugins.module_utils.repair.state import (
    OWNER,
    STEP_OWNER,
    Cause,
    Kind,
    Repair,
    Stage,
    note_of,
)
from lab.playbooks import play
from lab.simulated_site import simulated_site

HOME = names.DEFAULT_NAMESPACE
TAGS = ("--tags", "power,autoscaler")
TEST_POD = {"metadata": {"namespace": "default"}, "spec": {"containers": [{"name": "test", "image": "none"}]}}
CLOSED = Claim(OWNER, Want.CLOSED, "it is being repaired", lasting=True)
RESTART = Claim(STEP_OWNER, Want.REBOOT, "it is being repaired", lasting=True, acted=True)
GAVE_UP = note_of(Repair(stage=Stage.NEEDS_PERSON, cause=Cause(Kind.GPU, "XID 79"), closed=True), "", "")
NEEDS_PERSON = Record(power=Power(PowerState.ON), claims=(CLOSED,), notes=(GAVE_UP,), managed=True)
CYCLING = Record(power=Power(PowerState.OFF), claims=(CLOSED, RESTART), managed=True)
THEIR_TAINT = {"key": names.OUT_OF_SERVICE_TAINT, "value": "nodeshutdown", "effect": "NoSchedule"}


def set_groups(site, may_repair, **variables):
    inventory = json.loads(site.original) | {"may_sleep": {}, "may_repair": {"hosts": dict.fromkeys(may_repair)}}
    inventory["simulated"]["vars"] |= variables
    (site.folder / "inventory.json").write_text(json.dumps(inventory))


def close(site, name, record, *, ready):
    ours = [
        {"key": names.AUTOSCALER_HARD_TAINT, "effect": "NoSchedule"},
        {"key": names.OUT_OF_SERVICE_TAINT, "value": "metalwake", "effect": "NoExecute"},
    ]
    metadata = {"annotations": {names.POWER_STATE_ANNOTATION: encode(record)}}
    site.cluster.patch(NODE, name, {"metadata": metadata, "spec": {"taints": [*ours, THEIR_TAINT]}})
    status = {"conditions": [{"type": "Ready", "status": "True" if ready else "Unknown"}]}
    site.cluster.patch(NODE, name, {"status": status}, subresource="status")


def config(site):
    text = site.cluster.get(CONFIG_MAP, names.AUTOSCALER_APP, HOME)["data"]["config.json"]
    return autoscaler_config.parse(json.loads(text))


def may(site, verb, resource, namespace, subresource=""):
    asked = {"verb": verb, "resource": resource, "subresource": subresource, "namespace": namespace}
    spec = {"user": f"system:serviceaccount:{HOME}:{names.AUTOSCALER_APP}", "resourceAttributes": asked}
    answer = site.cluster.request("POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", body={"spec": spec})
    return answer["status"]["allowed"]


@pytest.fixture(scope="module")
def site():
    """host1 and host2 used to sleep, and are now only repaired."""
    with simulated_site(3) as site:
        site.original = (site.folder / "inventory.json").read_text()
        for host in ("host1", "host2"):
            answer = json.loads((site.folder / host / "power_guard.json").read_text())
            answer["record"]["reboots"] = True
            (site.folder / host / "power_guard.json").write_text(json.dumps(answer))
        set_groups(site, ["host1", "host2"], autoscaler_repair_test_pod=TEST_POD)
        site.install(*TAGS)
        yield site


def test_the_service_runs_alone_and_may_create_pods_only_where_the_test_pod_goes(site):
    assert [(one.hostname, one.sleeps, one.power.can_reboot) for one in config(site).machines] == [
        ("host1", False, True),
        ("host2", False, True),
    ]
    assert config(site).repair.test_pod["spec"] == TEST_POD["spec"]
    pod = site.cluster.get(DEPLOYMENT, names.AUTOSCALER_APP, HOME)["spec"]["template"]["spec"]
    assert [container["name"] for container in pod["containers"]] == ["provider"]
    assert [may(site, "create", "pods", namespace) for namespace in ("default", HOME)] == [True, False]
    assert may(site, "create", "pods", "kube-system", "eviction")
    metadata = site.cluster.get(NODE, "host1")["metadata"]
    assert (metadata["labels"][names.MAY_REPAIR_LABEL], names.GROUP_LABEL in metadata["labels"]) == ("true", False)
    assert not metadata.get("annotations")


@pytest.mark.parametrize(
    ("may_repair", "variables", "message"),
    [
        (["host2"], {}, "end the repair of host1 in the middle of a restart"),
        (["host1"], {"autoscaler_repair_test_pod": {"spec": {"containers": [{"name": "a", "imag": "b"}]}}}, "imag"),
    ],
    ids=["power cycle", "test pod"],
)
def test_it_is_refused_before_the_first_write(site, may_repair, variables, message):
    close(site, "host1", CYCLING, ready=False)
    set_groups(site, may_repair, **variables)
    before = site.cluster.list(NODE), site.cluster.list(CONFIG_MAP, HOME)
    output = play(*TAGS, env=site.environment, succeeds=False)
    assert message in output
    assert "TASK [metalwake.k8s.discovery" not in output
    assert (site.cluster.list(NODE), site.cluster.list(CONFIG_MAP, HOME)) == before


def test_one_that_needs_a_person_leaves_cordoned_while_another_is_off_and_stays(site):
    close(site, "host1", CYCLING, ready=False)
    close(site, "host2", NEEDS_PERSON, ready=True)
    failed = {"name": "test", "annotations": {names.TEST_RUN_ANNOTATION: "1"}}
    site.cluster.create(POD, {"metadata": failed, "spec": {**TEST_POD["spec"], "nodeName": "host2"}}, "default")
    set_groups(site, ["host1"])
    output = " ".join(site.install(*TAGS).split())
    assert "changes on the host wait: host1 " in output
    assert "host2 is no longer repaired, and its repair had not succeeded (XID 79)" in output
    assert [one.hostname for one in config(site).machines] == ["host1"]
    assert not may(site, "create", "pods", "default")
    node = site.cluster.get(NODE, "host2")
    assert (node["spec"]["unschedulable"], taints(node), node["metadata"].get("annotations")) == (
        True,
        [THEIR_TAINT],
        None,
    )
    assert names.MAY_REPAIR_LABEL not in node["metadata"]["labels"]
    assert site.cluster.get(POD, "test", "default")["metadata"]["deletionTimestamp"]


def test_switching_the_role_off_says_so_too_and_lets_a_dead_machine_go(site):
    close(site, "host1", NEEDS_PERSON, ready=False)
    set_groups(site, ["host1"], autoscaler_enabled=False)
    site.cluster.delete(POD, names.AUTOSCALER_APP, HOME)
    assert "kubectl uncordon host1" in " ".join(play(*TAGS, env=site.environment).split())
    node = site.cluster.get(NODE, "host1")
    assert (node["spec"]["unschedulable"], taints(node)) == (True, [THEIR_TAINT])
    assert not may(site, "create", "configmaps", HOME)
