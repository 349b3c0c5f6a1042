"""Joining and leaving the repair group, through site.yml on a real API server."""

import json
from pathlib import Path

import pytest

from ansible_collections.metalwake.k8s.plugins.module_utils import autoscaler_config, names
from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.client import (
    CONFIG_MAP,
    DEPLOYMENT,
    NODE,
    POD,
    ApiError,
)
from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.credentials import connect
from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.node_marks import sync_node_marks
from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.nodes import taints
from ansible_collections.metalwake.k8s.plugins.module_utils.engine.claims import Claim, Want
from ansible_collections.metalwake.k8s.plugins.module_utils.engine.formats import encode
from ansible_collections.metalwake.k8s.plugins.module_utils.engine.record import (
    Power,
    PowerState,
    Record,
)
from ansible_collections.metalwake.k8s.plugins.module_utils.gpu_health.history import FaultHistory
from ansible_collections.metalwake.k8s.plugins.module_utils.history.period import Period, config_map_of, pack, period_in
from ansible_collections.metalwake.k8s.plugins.module_utils.repair.state import (
    OWNER,
    STEP_OWNER,
    Cause,
    Kind,
    Repair,
    Stage,
    note_of,
)
from ansible_collections.metalwake.k8s.plugins.plugin_utils.site import set_name
from lab.host import eventually
from lab.playbooks import play
from lab.simulated_site import simulated_site

HOME = names.DEFAULT_NAMESPACE
TAGS = ("--tags", "power,autoscaler")
UNINSTALL = "playbooks/uninstall.yml"
TEST_POD = {"metadata": {"namespace": "default"}, "spec": {"containers": [{"name": "test", "image": "none"}]}}
CLOSED = Claim(OWNER, Want.CLOSED, "it is being repaired", lasting=True)
RESTART = Claim(STEP_OWNER, Want.REBOOT, "it is being repaired", lasting=True, acted=True)
GAVE_UP = note_of(Repair(stage=Stage.NEEDS_PERSON, cause=Cause(Kind.GPU, "XID 79"), closed=True), "", "")
NEEDS_PERSON = Record(power=Power(PowerState.ON), claims=(CLOSED,), notes=(GAVE_UP,), managed=True)
HELD = note_of(Repair(stage=Stage.WAITING, cause=Cause(Kind.GPU, "XID 79"), closed=True), "", "")
WAITING = Record(power=Power(PowerState.ON), claims=(CLOSED,), notes=(HELD,), managed=True)
CYCLING = Record(power=Power(PowerState.OFF), claims=(CLOSED, RESTART), managed=True)
PRIVATE = Claim("reservation/ana", Want.PRIVATE, "it is reserved by ana", lasting=True)
RESERVED = Record(power=Power(PowerState.ON), claims=(PRIVATE,), managed=True)
THEIR_TAINT = {"key": names.OUT_OF_SERVICE_TAINT, "value": "nodeshutdown", "effect": "NoSchedule"}


def set_groups(site, may_repair, may_sleep=(), **variables):
    groups = {"may_sleep": may_sleep, "may_repair": may_repair}
    inventory = json.loads(site.original) | {name: {"hosts": dict.fromkeys(hosts)} for name, hosts in groups.items()}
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
    with simulated_site(3, *TAGS) as site:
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


def test_the_service_may_store_its_history_but_not_change_its_config(site, tmp_path):
    account = f"/api/v1/namespaces/{HOME}/serviceaccounts/{names.AUTOSCALER_APP}/token"
    kubeconfig = json.loads(Path(site.environment["KUBECONFIG"]).read_text())
    kubeconfig["users"][0]["user"] = {
        "token": site.cluster.request("POST", account, body={"spec": {}})["status"]["token"]
    }
    (tmp_path / "kubeconfig").write_text(json.dumps(kubeconfig))
    service = connect(str(tmp_path / "kubeconfig"))
    metadata = {"name": names.AUTOSCALER_APP, "namespace": HOME, "labels": {"new": "label"}}
    changed = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}

    def refusal():
        try:
            service.apply(CONFIG_MAP, changed, "test", dry_run=True)
        except ApiError as error:
            return str(error)
        return ""

    # The API server takes about a second to load a new admission policy.
    assert "may write only" in eventually(refusal)
    stored = service.apply(CONFIG_MAP, config_map_of(0, pack(Period(0)), HOME), names.AUTOSCALER_APP, dry_run=True)
    assert period_in(stored) == Period(0)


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


def test_a_machine_that_is_reserved_for_one_person_is_not_taken_for_a_sleeper(site):
    close(site, "host1", RESERVED, ready=True)
    set_groups(site, ["host1", "host2"], autoscaler_repair_test_pod=TEST_POD)
    assert "changes on the host wait" not in " ".join(site.play("--check", "--tags", "power").split())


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


def test_uninstall_waits_for_a_restart_and_wakes_nothing_in_the_middle_of_it(site):
    close(site, "host1", CYCLING, ready=False)
    set_groups(site, ["host1"], may_sleep=["host1"], power_broadcast="127.0.0.1")
    output = play(playbook=UNINSTALL, env=site.environment, succeeds=False)
    assert "end the repair of host1 in the middle of a restart" in output
    assert output.count("fatal:") == 1


def test_uninstall_cleans_a_machine_in_repair_lets_a_dead_one_go_and_leaves_both_cordoned(site):
    close(site, "host1", WAITING, ready=True)
    close(site, "host2", NEEDS_PERSON, ready=False)
    site.cluster.patch(NODE, "host2", {"spec": {"unschedulable": None}})
    labels = {name: {names.MAY_REPAIR_LABEL: "true"} for name in ("host1", "host2")}
    sync_node_marks(site.cluster, set_name("autoscaler"), site.cluster.list(NODE), labels, {}, dry_run=False)
    set_groups(site, ["host1", "host2"], metalwake_wait_timeout=20, uninstall_leave_unreached=True)
    for pod in site.cluster.list(POD, HOME):
        site.cluster.delete(POD, pod["metadata"]["name"], HOME)
    for host in ("host0", "host1", "host2"):
        (site.folder / host / "file.json").write_text("{}")
    FaultHistory(site.cluster, HOME).add(site.cluster.get(NODE, "host1"), "unreachable", "it hung", 0)
    # This keeps the namespace, whose end no controller here would bring about.
    site.cluster.create(CONFIG_MAP, {"metadata": {"name": "theirs"}}, HOME)
    output = " ".join(play(playbook=UNINSTALL, env=site.environment).split())
    assert "ok: [host1]" in output.partition("Install the guard")[2].partition("TASK")[0]
    for name in ("host1", "host2"):
        node = site.cluster.get(NODE, name)
        assert f"kubectl uncordon {name}" in output
        assert (node["spec"]["unschedulable"], taints(node)) == (True, [THEIR_TAINT])
        assert names.PREFIX not in json.dumps([node["metadata"].get(marks) for marks in ("labels", "annotations")])
    assert not may(site, "create", "configmaps", HOME)
    assert not FaultHistory(site.cluster, HOME).read_all()
