import json
import re

import pytest

from ansible_collections.metalwake.k8s.plugins.module_utils import names
from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.placement import matches, own_constraints
from ansible_collections.metalwake.k8s.plugins.module_utils.errors import MetalwakeError
from ansible_collections.metalwake.k8s.plugins.module_utils.gpu_health.xids import XidClass, classify
from ansible_collections.metalwake.k8s.plugins.plugin_utils.components.gpu_exporter import ALERTS, plan
from ansible_collections.metalwake.k8s.services.exporter.options import parse_options
from ansible_collections.metalwake.k8s.services.gpus.sampler import PAUSE_FILE
from lab.samples import make_gpu
from tests.support import EmptyCluster, make_machine, make_site, role_settings

NVIDIA = {names.gpu_label("nvidia"): "true"}


class WithOperator(EmptyCluster):
    def kinds(self, api_version):
        return dict.fromkeys(["ServiceMonitor", "PrometheusRule"])


def gpu_machine(name="gpu1", labels=None, kubelet="v1.34.1"):
    machine = make_machine(name, gpus=[make_gpu()], labels={**NVIDIA, **(labels or {})})
    machine.node["status"]["nodeInfo"]["kubeletVersion"] = kubelet
    return machine


def planned(machines=None, cluster=None, **settings):
    site = make_site([gpu_machine()] if machines is None else machines, cluster, monitor_labels={"release": "main"})
    return plan(site, role_settings("gpu_exporter", **settings))


def kinds(result):
    return {obj["kind"]: obj for obj in result.objects}


def pod(result):
    return kinds(result)["DaemonSet"]["spec"]["template"]["spec"]


def host_paths(result):
    return {volume["name"]: volume["hostPath"]["path"] for volume in pod(result)["volumes"] if "hostPath" in volume}


def test_only_the_container_without_a_port_is_root_and_sees_the_kubelet():
    spec = pod(planned())
    exporter, helper = spec["containers"]
    assert exporter["securityContext"]["runAsNonRoot"]
    assert "pod-resources" not in {mount["name"] for mount in exporter["volumeMounts"]}
    assert helper["securityContext"]["runAsUser"] == 0
    assert "ports" not in helper
    for container in (exporter, helper):
        assert container["securityContext"]["capabilities"] == {"drop": ["ALL"]}
        assert container["securityContext"]["readOnlyRootFilesystem"]
    assert not spec["automountServiceAccountToken"]


@pytest.mark.parametrize("granted", [{}, {"privileged": True}, {"capabilities": {"add": ["SYS_ADMIN"]}}])
def test_mig_monitoring_is_asked_for_only_with_the_right_that_it_takes(granted):
    variables = pod(planned(security_context=granted))["containers"][0]["env"]
    assert ({"name": "NVIDIA_MIG_MONITOR_DEVICES", "value": "all"} in variables) == bool(granted)


def test_without_attribution_nothing_is_root():
    result = planned(pod_attribution=False)
    assert [container["name"] for container in pod(result)["containers"]] == ["exporter"]
    assert "pod-resources" not in host_paths(result)


def test_it_gets_the_driver_and_the_pause_switch_without_taking_a_gpu():
    result = planned()
    assert pod(result)["runtimeClassName"] == "nvidia"
    assert "nvidia.com/gpu" not in json.dumps(pod(result)["containers"])
    assert host_paths(result)["pause"] == str(PAUSE_FILE.parent)


def test_the_exporter_understands_the_arguments_that_it_is_given():
    settings = {"host": "::", "port": 9090, "log_level": "debug", "nvidia_smi_path": "/opt/my smi", "max_processes": 0}
    result = planned(**settings, interval="1m", timeout="1500ms", hostname_override="-odd", later_names=True)
    options = parse_options(pod(result)["containers"][0]["args"], {})
    assert (options.host, options.port, options.interval, options.timeout) == ("::", 9090, 60, 1.5)
    assert (options.hostname, options.nvidia_smi_path, options.log_level) == ("-odd", "/opt/my smi", "DEBUG")
    assert (options.later_names, options.max_processes) == (True, 0)
    assert kinds(result)["Service"]["spec"]["ports"][0]["port"] == 9090


def test_the_charts_other_values():
    toleration = {"key": "dedicated", "operator": "Exists"}
    result = planned(
        name_override="cards",
        image_repository="registry.example/metalwake",
        image_tag="1.0",
        image_pull_policy="Always",
        node_selector={"nvidia.com/gpu.present": True},
        tolerations=[toleration],
        service_account_name="watcher",
        service_account_annotations={"owner": 7},
        update_strategy="OnDelete",
        host_network=True,
        host_pid=False,
    )
    spec, workload = pod(result), kinds(result)["DaemonSet"]
    assert (workload["metadata"]["name"], workload["spec"]["updateStrategy"]) == (
        "metalwake-cards",
        {"type": "OnDelete"},
    )
    assert {(c["image"], c["imagePullPolicy"]) for c in spec["containers"]} == {
        ("registry.example/metalwake:1.0", "Always")
    }
    assert spec["nodeSelector"].items() >= {**NVIDIA, "nvidia.com/gpu.present": "true"}.items()
    assert [t["key"] for t in spec["tolerations"]] == ["dedicated", names.GPU_FAULT_TAINT, names.AUTOSCALER_HARD_TAINT]
    assert (spec["serviceAccountName"], spec["hostNetwork"]) == ("watcher", True)
    assert not spec.keys() & {"hostPID", "initContainers"}
    assert kinds(result)["ServiceAccount"]["metadata"]["annotations"] == {"owner": "7"}


def test_the_operators_kinds_are_used_only_where_they_exist():
    assert not kinds(planned()).keys() & {"ServiceMonitor", "PrometheusRule"}
    assert any("metalwake.yml" in obj.get("data", {}) for obj in planned().objects)
    found = kinds(planned(cluster=WithOperator(), service_monitor_interval="60", service_monitor_labels={"team": "a"}))
    (endpoint,) = found["ServiceMonitor"]["spec"]["endpoints"]
    assert (endpoint["interval"], endpoint["scrapeTimeout"], endpoint["honorLabels"]) == ("60s", "10s", True)
    assert found["ServiceMonitor"]["metadata"]["labels"].items() >= {"release": "main", "team": "a"}.items()
    assert found["PrometheusRule"]["metadata"]["labels"]["release"] == "main"


@pytest.mark.parametrize("image", ["nvcr.io/nvidia/k8s/dcgm-exporter:4.5.3", "nvcr.io/nvidia/gpu-operator:v25.10.0"])
def test_another_exporter_keeps_ours_out(image):
    spec = {"template": {"spec": {"containers": [{"image": image}]}}}
    result = planned(
        cluster=EmptyCluster({"kind": "DaemonSet", "metadata": {"name": "x", "namespace": "y"}, "spec": spec})
    )
    assert kinds(result).keys() == {"ConfigMap"}
    assert "DaemonSet y/x" in result.notes[0]


def with_vendors(*vendors):
    labels = {names.gpu_label(vendor): "true" for vendor in vendors}
    return make_machine("-".join(vendors) or "plain", gpus=[make_gpu(vendor) for vendor in vendors], labels=labels)


def pods_on(machine, result):
    """Of each exporter pod that it gets: the vendors, the runtime class and the helper's capabilities."""
    specs = [obj["spec"]["template"]["spec"] for obj in result.objects if obj["kind"] == "DaemonSet"]
    return [
        (
            set(parse_options(spec["containers"][0]["args"], {}).vendors),
            spec.get("runtimeClassName"),
            spec["containers"][1]["securityContext"]["capabilities"].get("add", []),
        )
        for spec in specs
        if all(matches(terms, machine.name, machine.labels) for terms in own_constraints(spec))
    ]


@pytest.mark.parametrize("beside_dcgm", [False, True])
def test_each_node_gets_one_pod_with_only_the_runtime_and_rights_that_its_gpus_need(beside_dcgm):
    others, rights = {"intel", "amd"}, ["DAC_READ_SEARCH", "SYS_PTRACE"]
    plain = [(others, None, rights)]
    expected = {
        (): [],
        ("intel",): plain,
        ("amd", "intel"): plain,
        ("nvidia",): [] if beside_dcgm else [({"nvidia"}, "nvidia", [])],
        ("nvidia", "amd"): plain if beside_dcgm else [({"nvidia", *others}, "nvidia", rights)],
    }
    spec = {"template": {"spec": {"containers": [{"image": "dcgm-exporter:4"}]}}}
    dcgm = {"kind": "DaemonSet", "metadata": {"name": "x", "namespace": "y"}, "spec": spec}
    machines = {vendors: with_vendors(*vendors) for vendors in expected}
    result = planned(list(machines.values()), EmptyCluster(*[dcgm] * beside_dcgm))
    assert {vendors: pods_on(machine, result) for vendors, machine in machines.items()} == expected


@pytest.mark.parametrize("setting", ["pod_attribution", "host_pid"])
def test_an_intel_node_that_may_not_see_the_processes_has_no_capability_and_does_not_look(setting):
    spec = pod(planned([with_vendors("intel")], **{setting: False}))
    assert parse_options(spec["containers"][0]["args"], {}).no_fdinfo
    assert all(one["securityContext"]["capabilities"] == {"drop": ["ALL"]} for one in spec["containers"])
    assert "NVIDIA" not in json.dumps(spec)


def test_without_gpu_nodes_there_are_only_the_dashboard_and_the_rules():
    assert kinds(planned([make_machine("plain")])).keys() == {"ConfigMap"}
    assert planned([], dashboard_enabled=False, alerts_enabled=False).objects == []


@pytest.mark.parametrize(
    ("node", "root"),
    [
        ({"kubelet": "v1.34.1+k3s1"}, "/var/lib/kubelet"),
        ({"kubelet": "v1.34.1+k0s"}, "/var/lib/k0s/kubelet"),
        ({"labels": {"microk8s.io/cluster": "true"}}, "/var/snap/microk8s/common/var/lib/kubelet"),
    ],
)
def test_each_distributions_kubelet_is_found(node, root):
    assert host_paths(planned([gpu_machine(**node)]))["pod-resources"] == f"{root}/pod-resources"


def test_mixed_distributions_get_a_daemon_set_each():
    result = planned([gpu_machine(), gpu_machine("odd", kubelet="v1.34.1+k0s")])
    assert (sum(obj["kind"] == "DaemonSet" for obj in result.objects), result.warnings) == (2, [])


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("name_override", "Bad Name"),
        ("fullname_override", "x" * 60),
        ("namespace_override", "nowhere"),
        ("port", 0),
        ("interval", "soon"),
        ("timeout", "0s"),
        ("service_monitor_scrape_timeout", "1m"),
        ("image_tag", "1.0"),
        ("pod_resources_dir", "kubelet"),
    ],
)
def test_a_bad_variable_is_named(key, value):
    with pytest.raises(MetalwakeError, match=f"gpu_exporter_{key}"):
        planned(**{key: value})


def test_the_alert_and_the_health_daemon_agree_on_which_xids_are_fatal():
    faults = (XidClass.RESET, XidClass.HARDWARE, XidClass.UNAVAILABLE)
    alerted = re.search(r'xid=~"([\d|]+)"', ALERTS.read_text())[1].split("|")
    assert alerted == [str(code) for code in range(256) if classify(code, "", {}) in faults]
