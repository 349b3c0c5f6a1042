"""The role's objects on a real API server: what its accounts may do, the taint, and removal."""

import json
import os
import sys
from dataclasses import replace

import pytest
import yaml

from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.client import CONFIG_MAP, EVENT, NODE, POD, ApiError
from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.credentials import connect
from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.nodes import taints
from ansible_collections.metalwake.k8s.plugins.module_utils.errors import MetalwakeError
from ansible_collections.metalwake.k8s.plugins.module_utils.gpu_health.config_maps import delete_all
from ansible_collections.metalwake.k8s.plugins.module_utils.gpu_health.history import FaultHistory
from ansible_collections.metalwake.k8s.plugins.module_utils.names import (
    APP_LABEL,
    GPU_FAULT_TAINT,
    SET_LABEL,
    gpu_label,
)
from ansible_collections.metalwake.k8s.plugins.plugin_utils.components import gpu_health
from ansible_collections.metalwake.k8s.plugins.plugin_utils.components.gpu_health.access import (
    DAEMON,
    DETECTOR,
    KEEPER,
)
from ansible_collections.metalwake.k8s.plugins.plugin_utils.components.gpu_health.monitors import MONITORS
from ansible_collections.metalwake.k8s.plugins.plugin_utils.manifests import rule
from ansible_collections.metalwake.k8s.plugins.plugin_utils.site import set_name
from ansible_collections.metalwake.k8s.plugins.plugin_utils.workloads import Workload
from ansible_collections.metalwake.k8s.services.gpu_health.verdict_files import read_problem
from lab.host import eventually
from lab.samples import make_gpu, make_node
from lab.stand_ins.kubelet_logs import serve_logs
from tests.support import make_machine, make_site, role_settings

SERVICE = "ansible_collections.metalwake.k8s.services.gpu_health"


@pytest.fixture
def site(cluster, namespace, node):
    machine = make_machine(node, gpus=[make_gpu()], labels={gpu_label("nvidia"): "true"})
    site = make_site([machine], cluster, namespace=namespace)
    applied = []
    for obj in gpu_health.plan(site, role_settings("gpu_health", taint=True, check_tun=True)).objects:
        kind = cluster.kinds(obj["apiVersion"])[obj["kind"]]
        obj["metadata"]["labels"][SET_LABEL] = set_name("gpu_health")
        obj["metadata"].update({"namespace": namespace} if kind.namespaced else {})
        cluster.apply(kind, obj, "test")
        applied.append((kind, obj["metadata"]["name"]))
    yield site
    for kind, name in applied:
        cluster.delete(kind, name, namespace)


@pytest.fixture
def kubeconfig_of(site, control_plane, cluster, namespace, node, tmp_path):
    """The credentials that a pod of that account gets on the node."""

    def write(account):
        spec = {"nodeName": node, "serviceAccountName": account, "containers": [{"name": "c", "image": "none"}]}
        cluster.create(POD, {"metadata": {"name": account}, "spec": spec}, namespace)
        request = {"spec": {"boundObjectRef": {"apiVersion": "v1", "kind": "Pod", "name": account}}}
        answer = cluster.request(
            "POST", f"/api/v1/namespaces/{namespace}/serviceaccounts/{account}/token", body=request
        )
        config = yaml.safe_load(control_plane.kubeconfig.read_text())
        config["users"][0]["user"] = {"token": answer["status"]["token"]}
        (tmp_path / account).write_text(json.dumps(config))
        return str(tmp_path / account)

    return write


def report(client, node, **statuses):
    body = {"status": {"conditions": [{"type": name, "status": status} for name, status in statuses.items()]}}
    path = NODE.path(node, subresource="status")
    client.request("PATCH", path, body=body, content_type="application/strategic-merge-patch+json")


def refusal(client, path, patch):
    try:
        client.request("PATCH", path, query={"dryRun": "All"}, body=patch, content_type="application/merge-patch+json")
    except ApiError as error:
        return str(error)
    return ""


def taint_keys(cluster, node):
    return {taint["key"] for taint in taints(cluster.get(NODE, node))} & {"theirs", GPU_FAULT_TAINT}


def condition_types(cluster, node):
    return {each["type"] for each in cluster.get(NODE, node)["status"]["conditions"]}


def test_the_detector_may_report_on_its_own_node_alone(cluster, node, kubeconfig_of, request):
    other = cluster.create(NODE, make_node(f"{node}-other"))["metadata"]["name"]
    request.addfinalizer(lambda: cluster.delete(NODE, other))
    detector = connect(kubeconfig_of(DETECTOR))
    fault = {"status": {"conditions": [{"type": "GPUUnavailable", "status": "True"}]}}
    eventually(lambda: "its own Node" in refusal(detector, NODE.path(other, subresource="status"), fault))
    own = NODE.path(node, subresource="status")
    assert "its own Node" in refusal(detector, own, {"metadata": {"labels": {"new": "label"}}})
    assert refusal(detector, NODE.path(node), {"spec": {"unschedulable": True}})
    assert not refusal(detector, own, fault)


@pytest.mark.parametrize("command", [["keeper", "--taint", "--namespace={}"], ["tainter"]], ids=lambda words: words[0])
def test_the_taint_follows_the_faults_and_nothing_else_may_change(cluster, node, site, kubeconfig_of, start, command):
    kubeconfig, (module, *flags) = kubeconfig_of(KEEPER), (word.format(site.namespace) for word in command)
    start(sys.executable, "-m", f"{SERVICE}.{module}", f"--kubeconfig={kubeconfig}", *flags)
    keeper = connect(kubeconfig)
    script = CONFIG_MAP.path(MONITORS, site.namespace)
    eventually(lambda: "may write only" in refusal(keeper, script, {"data": {"new": "text"}}))
    for patch in ({"spec": {"taints": []}}, {"spec": {"unschedulable": True}}, {"metadata": {"labels": {"a": "b"}}}):
        eventually(lambda patch=patch: "may change only" in refusal(keeper, NODE.path(node), patch))
    report(cluster, node, GPUResetRequired="True", GPUDegraded="True")
    eventually(lambda: taint_keys(cluster, node) == {"theirs", GPU_FAULT_TAINT})
    report(cluster, node, GPUResetRequired="False")
    eventually(lambda: taint_keys(cluster, node) == {"theirs"})


def test_a_node_whose_taint_is_refused_starves_no_other(cluster, node, kubeconfig_of, start, request):
    refused = cluster.create(NODE, make_node(f"a-{node}"))["metadata"]["name"]
    request.addfinalizer(lambda: cluster.delete(NODE, refused))
    kubeconfig, roles = kubeconfig_of(KEEPER), cluster.kinds("rbac.authorization.k8s.io/v1")["ClusterRole"]
    granted = cluster.get(roles, KEEPER)["rules"]
    only_one = [rule("", "nodes", "get list watch"), rule("", "nodes", "patch", [node])]
    cluster.patch(roles, KEEPER, {"rules": only_one})
    eventually(lambda: "forbidden" in refusal(connect(kubeconfig), NODE.path(refused), {}))
    for name in (refused, node):
        report(cluster, name, GPUUnavailable="True")
    start(sys.executable, "-m", f"{SERVICE}.tainter", f"--kubeconfig={kubeconfig}")
    eventually(lambda: GPU_FAULT_TAINT in taint_keys(cluster, node))
    assert not taint_keys(cluster, refused)
    cluster.patch(roles, KEEPER, {"rules": granted})
    eventually(lambda: GPU_FAULT_TAINT in taint_keys(cluster, refused))


def test_the_keeper_saves_the_evidence_until_it_is_deleted(cluster, site, kubeconfig_of, start, daemon, nvml):
    node, history, log = site.machines[0].name, FaultHistory(cluster, site.namespace), daemon.folder / "log"
    spec = {"nodeName": node, "containers": [{"name": "gpu-health", "image": "none"}]}
    cluster.create(POD, {"metadata": {"name": "daemon", "labels": {APP_LABEL: DAEMON}}, "spec": spec}, site.namespace)
    flags = (f"--kubeconfig={kubeconfig_of(KEEPER)}", f"--namespace={site.namespace}")
    start(sys.executable, "-m", f"{SERVICE}.keeper", *flags)
    verdict = daemon.verdicts / "GPUUnavailable"
    with log.open("w") as stderr, serve_logs({"gpu-health": log}, daemon.folder) as kubelet:
        cluster.patch(NODE, node, {"status": kubelet}, subresource="status")
        nvml.set(0, temperature=83)
        daemon.start(stderr=stderr)
        eventually(lambda: verdict.exists() and verdict.read_text().startswith("1 0"))
        os.write(daemon.kernel_log, b"4,9,1,-;NVRM: Xid (PCI:0000:01:00): 79, pid=7, GPU has fallen off the bus.\n")
        message = eventually(lambda: read_problem(verdict))
        conditions = [{"type": "Ready", "status": "True"}, {"type": verdict.name, "status": "True", "message": message}]
        cluster.patch(NODE, node, {"status": {"conditions": conditions}}, subresource="status")
        [fault] = eventually(lambda: [one for one in history.read_all().get(node, []) if one.announced])
    assert (fault.gpu, fault.cause, fault.no_evidence) == ("0000:01:00", "XID 79", "")
    assert fault.evidence["xids"] == ["Xid (PCI:0000:01:00): 79, pid=7, GPU has fallen off the bus."]
    assert fault.evidence["gpus"][0].items() >= {"temperature": 83, "power_watts": 71.5, "ecc_uncorrected": 0}.items()
    assert [one["reason"] for one in cluster.list(EVENT, fields=f"involvedObject.name={node}")] == ["GPUFault"]
    assert GPU_FAULT_TAINT not in taint_keys(cluster, node)
    assert delete_all(cluster, site.namespace, dry_run=True)
    assert delete_all(cluster, site.namespace, dry_run=False)
    assert not history.read_all()


@pytest.fixture
def marked(cluster, node, site):
    report(cluster, node, GPUUnavailable="True", GPUMonitorStale="False", KernelDeadlock="False", Theirs="True")
    both = [{"key": key, "effect": "NoSchedule"} for key in ("theirs", GPU_FAULT_TAINT)]
    site.nodes = [cluster.patch(NODE, node, {"spec": {"taints": both}})]


@pytest.mark.usefixtures("marked")
def test_removal_takes_ours_and_leaves_theirs(cluster, node, site):
    assert gpu_health.before_removal(replace(site, check_mode=True))
    assert GPU_FAULT_TAINT in taint_keys(cluster, node)
    assert gpu_health.before_removal(site)
    assert condition_types(cluster, node) == {"Ready", "Theirs"}
    assert taint_keys(cluster, node) == {"theirs"}
    assert not gpu_health.before_removal(site)


@pytest.mark.usefixtures("marked")
def test_what_is_no_longer_kept_up_to_date_goes(cluster, node, site):
    assert not gpu_health.after_apply(site, role_settings("gpu_health", taint=True))
    assert gpu_health.after_apply(site, role_settings("gpu_health"))
    assert taint_keys(cluster, node) == {"theirs"}
    assert "GPUUnavailable" in condition_types(cluster, node)
    site.machines[0].labels.clear()
    gpu_health.after_apply(site, role_settings("gpu_health"))
    assert condition_types(cluster, node) == {"Ready", "Theirs"}


@pytest.mark.usefixtures("marked")
@pytest.mark.parametrize("attached", [False, True])
def test_under_the_users_detector_our_conditions_stay_only_if_it_writes_them(cluster, node, site, attached):
    arguments = ["--config.custom-plugin-monitor=/metalwake/monitors/GPUMonitorStale.json"] if attached else []
    container = {"image": "registry.invalid/node-problem-detector:v1", "args": arguments}
    spec = {"template": {"spec": {"containers": [container]}}}
    theirs = {"kind": "DaemonSet", "metadata": {"name": "npd", "namespace": "theirs"}, "spec": spec}
    site.foreign_workloads = [Workload(theirs)]
    gpu_health.after_apply(site, role_settings("gpu_health"))
    assert "KernelDeadlock" in condition_types(cluster, node)
    assert ("GPUUnavailable" in condition_types(cluster, node)) == attached


def test_removal_waits_for_the_pods_of_awake_nodes_alone(cluster, node, site):
    metadata = {"name": "lingering", "labels": {APP_LABEL: DAEMON}}
    spec = {"nodeName": node, "containers": [{"name": "c", "image": "none"}]}
    cluster.create(POD, {"metadata": metadata, "spec": spec}, site.namespace)
    site.shared = replace(site.shared, wait_timeout=0)
    with pytest.raises(MetalwakeError, match="lingering"):
        gpu_health.before_removal(site)
    report(cluster, node, Ready="Unknown")
    assert not gpu_health.before_removal(site)
