import json

import pytest
import yaml

from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.client import Kind
from ansible_collections.metalwake.k8s.plugins.module_utils.errors import MetalwakeError
from ansible_collections.metalwake.k8s.plugins.plugin_utils.components import gpu_health
from ansible_collections.metalwake.k8s.plugins.plugin_utils.components.registry import COMPONENTS
from ansible_collections.metalwake.k8s.plugins.plugin_utils.paths import COLLECTION_ROOT
from lab.samples import make_gpu
from tests.support import EmptyCluster, make_machine, make_site, role_settings

ARCH = "kubernetes.io/arch"


def plan(role, machines, cluster=None, minor=34, shared=None, **settings):
    """The role's plan, once discovery has labelled the machines."""
    site = make_site(machines, cluster, minor, **(shared or {}))
    if role != "discovery":
        for machine in machines:
            machine.labels.update(plan("discovery", [machine]).node_labels[machine.name])
    return COMPONENTS[role].plan(site, role_settings(role, **settings))


def pod(workload):
    return workload["spec"]["template"]["spec"]


def of_kind(result, kind):
    return [obj for obj in result.objects if obj["kind"] == kind]


def workload(image, kind="DaemonSet", args=(), labels=None, volume=None):
    volumes = [volume or {"hostPath": {"path": "/var/lib/kubelet/device-plugins"}}]
    spec = {"template": {"spec": {"containers": [{"image": image, "args": list(args)}], "volumes": volumes}}}
    spec = {"jobTemplate": {"spec": spec}} if kind == "CronJob" else spec
    return {"kind": kind, "metadata": {"name": "theirs", "namespace": "ops", "labels": labels or {}}, "spec": spec}


def test_labels_follow_the_usable_hardware():
    gpus = [make_gpu(model="NVIDIA RTX (A) 4090"), make_gpu("amd", usable=False, reason="Bind it.")]
    result = plan("discovery", [make_machine("a", gpus=gpus, may_sleep=True)])
    assert result.node_labels["a"] == {
        "metalwake.io/tun": "true",
        "metalwake.io/may-sleep": "true",
        "metalwake.io/nvidia-gpu": "true",
        "metalwake.io/nvidia-gpu-count": "1",
        "metalwake.io/nvidia-gpu-model": "NVIDIA-RTX-A-4090",
    }
    assert result.warnings == ["a: the amd GPU at 0000:01:00.0 cannot be used. Bind it."]


def test_an_nvidia_gpu_without_the_toolkit_gets_a_warning_and_no_label():
    machine = make_machine("a", gpus=[make_gpu()], hardware={"nvidia_runtime": {"installed": False, "handler": False}})
    result = plan("discovery", [machine])
    assert "metalwake.io/nvidia-gpu" not in result.node_labels["a"]
    assert "Install the NVIDIA Container Toolkit" in result.warnings[0]


def test_label_rules():
    rules = {"x.org/big": "cpu.count > `2`", "x.org/small": "cpu.count < `2`", "cpu": "cpu.model", "n": "length(gpus)"}
    labels = plan("discovery", [make_machine("a")], labels={**rules, "none": "gpus[0].model"}).node_labels["a"]
    assert labels == {"metalwake.io/tun": "true", "x.org/big": "true", "cpu": "Test-CPU", "n": "0"}


@pytest.mark.parametrize("rules", [{"a": "gpus[?"}, {"a b": "cpu"}, {"metalwake.io/may-sleep": "cpu"}])
def test_a_bad_label_rule_is_refused(rules):
    with pytest.raises(MetalwakeError, match="discovery_labels"):
        plan("discovery", [make_machine("a")], labels=rules)


def test_tun_count_is_inside_the_group_and_the_domain_is_given():
    result = plan("tun_plugin", [make_machine("a")])
    domain, device = pod(of_kind(result, "DaemonSet")[0])["containers"][0]["args"]
    assert domain == "--domain=squat.ai"
    assert json.loads(device.removeprefix("--device="))["groups"] == [
        {"count": 1000, "paths": [{"path": "/dev/net/tun"}]}
    ]
    assert result.resources == {"a": {"squat.ai/tun": 1000}}


@pytest.mark.parametrize("device", [{"name": "X", "paths": ["/dev/x"]}, {"name": "xy"}, {"name": "xy", "usb": ["1"]}])
def test_a_bad_device_is_refused(device):
    with pytest.raises(MetalwakeError, match="tun_plugin_devices"):
        plan("tun_plugin", [make_machine("a")], devices=[device])


@pytest.mark.parametrize("role", ["intel_gpu_plugin", "nvidia_gpu_plugin", "amd_gpu_plugin"])
def test_a_gpu_plugin_runs_only_where_its_hardware_is(role):
    vendor = role.partition("_")[0]
    others = [make_machine(name, gpus=[make_gpu(name)]) for name in ("intel", "nvidia", "amd") if name != vendor]
    assert plan(role, others).objects == []
    result = plan(role, [*others, make_machine("a", gpus=[make_gpu(vendor)])])
    assert list(result.resources) == ["a"]
    assert f'"metalwake.io/{vendor}-gpu"' in json.dumps(pod(of_kind(result, "DaemonSet")[0])["affinity"])


def test_sharing_differs_by_host():
    machines = [
        make_machine("a", gpus=[make_gpu(), make_gpu()], variables={"gpu_shared_across_max_pods": "4"}),
        make_machine("b", gpus=[make_gpu()]),
    ]
    result = plan("nvidia_gpu_plugin", machines)
    assert result.resources == {"a": {"nvidia.com/gpu": 8}, "b": {"nvidia.com/gpu": 1}}
    assert result.node_labels == {"a": {"metalwake.io/nvidia-gpu-share": "4"}, "b": {}}
    whole, sliced = (json.loads(obj["data"]["config.yaml"]) for obj in of_kind(result, "ConfigMap"))
    assert "sharing" not in whole
    assert sliced["sharing"]["timeSlicing"]["resources"] == [{"name": "nvidia.com/gpu", "replicas": 4}]


@pytest.mark.parametrize("share", [0, "two", 1.5, True])
def test_a_bad_sharing_factor_is_named(share):
    machine = make_machine("a", gpus=[make_gpu("intel")], variables={"gpu_shared_across_max_pods": share})
    with pytest.raises(MetalwakeError, match="of a: gpu_shared_across_max_pods"):
        plan("intel_gpu_plugin", [machine])


def test_intel_resources_are_named_after_the_driver():
    gpus = [make_gpu("intel"), make_gpu("intel", driver="xe")]
    result = plan("intel_gpu_plugin", [make_machine("a", gpus=gpus, variables={"gpu_shared_across_max_pods": 3})])
    assert result.resources == {"a": {"gpu.intel.com/i915": 3, "gpu.intel.com/xe": 3}}


def test_selecting_by_node_feature_discovery():
    label = "feature.node.kubernetes.io/pci-0302_10de.present"
    machines = [make_machine("a", gpus=[make_gpu()], labels={label: "true"}), make_machine("b", gpus=[make_gpu()])]
    result = plan("nvidia_gpu_plugin", machines, select_by="nfd")
    assert list(result.resources) == ["a"]
    assert label in json.dumps(of_kind(result, "DaemonSet"))


@pytest.mark.parametrize(
    ("role", "existing"),
    [
        ("tun_plugin", workload("squat/generic-device-plugin", args=["--device", "paths: [{path: /dev/net/tun}]"])),
        ("intel_gpu_plugin", workload("mirror.example:5000/intel/intel-gpu-plugin:0.34.1")),
        ("nvidia_gpu_plugin", workload("nvcr.io/nvidia/gpu-operator:v25.3.0", "Deployment")),
        ("nvidia_gpu_plugin", workload("nvcr.io/nvidia/k8s-device-plugin@sha256:00")),
        ("amd_gpu_plugin", workload("rocm/k8s-device-plugin")),
        ("descheduler", workload("registry.k8s.io/descheduler/descheduler:v0.33.0", "CronJob")),
    ],
)
def test_ours_is_left_out_where_one_already_runs(role, existing):
    machine = make_machine("a", gpus=[make_gpu(vendor) for vendor in ("intel", "nvidia", "amd")])
    result = plan(role, [machine], EmptyCluster(existing))
    assert result.objects == []
    assert f"already runs {existing['kind']} ops/theirs" in result.notes[0]
    existing["metadata"]["labels"] = {"metalwake.io/set": "metalwake-any"}
    assert plan(role, [machine], EmptyCluster(existing)).objects


@pytest.mark.parametrize(
    "other",
    [
        pytest.param(workload("rocm/k8s-device-plugin"), id="another vendor"),
        pytest.param(workload("nvidia/k8s-device-plugin", volume={"hostPath": {"path": "/sys"}}), id="a labeller"),
        pytest.param(
            workload("nvidia/k8s-device-plugin")
            | {"status": {"observedGeneration": 1, "desiredNumberScheduled": 0, "numberMisscheduled": 0}},
            id="on no node",
        ),
    ],
)
def test_what_is_no_existing_install(other):
    assert plan("nvidia_gpu_plugin", [make_machine("a", gpus=[make_gpu()])], EmptyCluster(other)).objects


@pytest.mark.parametrize(("device", "installed"), [("/dev/net/tun", False), ("/dev/ttyUSB0", True)])
def test_another_generic_plugin_is_an_existing_install_only_for_tun(device, installed):
    theirs = workload("squat/generic-device-plugin", volume={"configMap": {"name": "devices"}})
    config = {"kind": "ConfigMap", "metadata": {"name": "devices"}, "data": {"config": f"path: {device}"}}
    assert bool(plan("tun_plugin", [make_machine("a")], EmptyCluster(theirs, config)).objects) == installed


@pytest.mark.parametrize("role", ["nvidia_gpu_plugin", "gpu_exporter", "gpu_health"])
def test_a_host_whose_driver_pods_cannot_have_is_not_waited_for(role):
    machines = [
        make_machine("good", gpus=[make_gpu()]),
        make_machine("upgraded", gpus=[make_gpu(trouble="Reboot.")]),
        make_machine("unset", gpus=[make_gpu()], hardware={"nvidia_runtime": {"installed": True, "handler": False}}),
    ]
    assert plan(role, machines).not_waited_for == {"upgraded", "unset"}


@pytest.mark.parametrize("chosen", ["auto", "nvidia"])
def test_the_runtime_class_is_kept_when_it_is_named(chosen):
    result = plan("metalwake", [make_machine("a", gpus=[make_gpu()])], shared={"nvidia_runtime_class": chosen})
    assert [obj["handler"] for obj in of_kind(result, "RuntimeClass")] == ["nvidia"]


def test_a_descheduler_that_can_do_nothing_says_so():
    assert "will evict nothing" in plan("descheduler", [make_machine("a", gpus=[make_gpu("intel")])]).warnings[0]


@pytest.mark.parametrize("text", ["60", "soon", " 60m", ""])
@pytest.mark.parametrize("name", ["interval", "min_pod_age"])
def test_a_time_that_the_descheduler_cannot_read_is_refused(name, text):
    with pytest.raises(MetalwakeError, match=f"descheduler_{name}"):
        plan("descheduler", [make_machine("a")], **{name: text})


@pytest.mark.parametrize("interval", ["0s", "60ms"])
def test_cycles_need_a_pause(interval):
    with pytest.raises(MetalwakeError, match="descheduler_interval must be 1s or more"):
        plan("descheduler", [make_machine("a")], interval=interval)


def test_the_mirror_and_pull_secrets_reach_the_pod():
    shared = {"registry_mirror": "mirror.example/k8s/", "image_pull_secrets": ["pull"]}
    spec = pod(of_kind(plan("tun_plugin", [make_machine("a")], shared=shared), "DaemonSet")[0])
    assert spec["containers"][0]["image"] == "mirror.example/k8s/squat/generic-device-plugin:0.2.0"
    assert spec["imagePullSecrets"] == [{"name": "pull"}]


def descheduler_plugins(result):
    policy = yaml.safe_load(of_kind(result, "ConfigMap")[0]["data"]["policy.yaml"])
    return {entry["name"]: entry["args"] for entry in policy["profiles"][0]["pluginConfig"]}


def test_balancing_is_off_beside_the_autoscaler():
    assert (
        descheduler_plugins(plan("descheduler", [make_machine("a")]))["LowNodeUtilization"]["thresholds"]["cpu"] == 30
    )
    result = plan("descheduler", [make_machine("a"), make_machine("b", may_sleep=True)])
    assert "LowNodeUtilization" not in descheduler_plugins(result)
    assert "Balancing is off" in result.notes[0]


def test_balancing_stays_on_where_the_autoscaler_is_switched_off():
    variables = {"autoscaler_enabled": "no", "autoscaler_boot_timeout": "not this role's business"}
    result = plan("descheduler", [make_machine("a"), make_machine("b", may_sleep=True, variables=variables)])
    assert "LowNodeUtilization" in descheduler_plugins(result)


@pytest.mark.parametrize(
    ("minor", "nodes", "tag", "keys"),
    [
        (30, "ab", "v0.30.2", {"ignorePvcPods"}),
        (33, "ab", "v0.33.0", {"ignorePvcPods", "minPodAge"}),
        (35, "ab", "v0.35.1", {"podProtections", "minPodAge"}),
        (32, "a", "v0.34.0", {"podProtections", "minPodAge"}),
    ],
)
def test_the_policy_fits_the_release_and_one_node_causes_no_crash_loop(minor, nodes, tag, keys):
    result = plan("descheduler", [make_machine(name) for name in nodes], minor=minor)
    assert pod(of_kind(result, "Deployment")[0])["containers"][0]["image"].endswith(tag)
    assert descheduler_plugins(result)["DefaultEvictor"].keys() == {"nodeFit", "nodeSelector", *keys}


def test_nothing_is_written_without_a_host_that_proves_the_cluster():
    with pytest.raises(MetalwakeError, match="Cannot confirm"):
        plan("metalwake", [make_machine("a", ready=False)])


@pytest.mark.parametrize("theirs", [False, True])
def test_intels_operator_gets_a_resource_unless_it_has_someone_elses(theirs):
    kind = Kind("deviceplugin.intel.com/v1", "GpuDevicePlugin", "gpudeviceplugins", namespaced=False)
    others = [{"kind": kind.name, "metadata": {"name": "theirs"}}] if theirs else []
    # The operator's own DaemonSet for our resource is no existing install.
    cluster = EmptyCluster(workload("intel/intel-deviceplugin-operator"), workload("intel/intel-gpu-plugin"), *others)
    cluster.kinds = lambda api_version: {kind.name: kind} if api_version == kind.api_version else {}
    machine = make_machine("a", gpus=[make_gpu("intel")], variables={"gpu_shared_across_max_pods": 2})
    result = plan("intel_gpu_plugin", [machine], cluster, allocation_policy="packed")
    specs = [obj["spec"] for obj in of_kind(result, kind.name)]
    assert len(result.objects) == len(specs) == (not theirs)
    for spec in specs:
        assert (spec["sharedDevNum"], spec["preferredAllocationPolicy"], spec["enableMonitoring"]) == (
            2,
            "packed",
            True,
        )
        assert spec["nodeSelector"] == result.node_labels["a"] == {"metalwake.io/intel-gpu-share": "2"}


def test_a_mig_strategy_reaches_the_plugin_with_the_right_that_it_needs():
    result = plan("nvidia_gpu_plugin", [make_machine("a", gpus=[make_gpu()])], mig_strategy="mixed")
    assert json.loads(of_kind(result, "ConfigMap")[0]["data"]["config.yaml"])["flags"]["migStrategy"] == "mixed"
    [container] = pod(of_kind(result, "DaemonSet")[0])["containers"]
    assert container["securityContext"]["capabilities"]["add"] == ["SYS_ADMIN"]
    assert result.resources == {"a": {"nvidia.com/": None}}


def test_a_usb_device_is_offered_on_every_node():
    result = plan("tun_plugin", [make_machine("a")], devices=[{"name": "zigbee", "usb": ["10C4:ea60"]}])
    spec = pod(of_kind(result, "DaemonSet")[0])
    device = json.loads(spec["containers"][0]["args"][1].removeprefix("--device="))
    assert device["groups"] == [{"count": 1, "usb": [{"vendor": "10c4", "product": "ea60"}]}]
    assert "metalwake.io/tun" not in spec["nodeSelector"]


@pytest.mark.parametrize(("vendor", "runs"), [("intel", False), ("amd", False), ("nvidia", True)])
def test_a_plugin_without_an_image_for_the_node_says_so(vendor, runs):
    result = plan(f"{vendor}_gpu_plugin", [make_machine("a", gpus=[make_gpu(vendor)], labels={ARCH: "arm64"})])
    assert bool(result.objects) == runs
    assert ("only on amd64, so not on a" in result.notes[0]) != runs
    [daemons] = of_kind(plan(f"{vendor}_gpu_plugin", [make_machine("a", gpus=[make_gpu(vendor)])]), "DaemonSet")
    assert (ARCH in pod(daemons)["nodeSelector"]) != runs


def test_a_missing_feature_label_is_not_called_a_missing_gpu():
    [note] = plan("amd_gpu_plugin", [make_machine("a", gpus=[make_gpu("amd")])], select_by="nfd").notes
    assert "Node Feature Discovery" in note


def test_monitor_labels_that_yaml_made_no_strings():
    cluster = EmptyCluster()
    cluster.kinds = lambda api_version: {"ServiceMonitor": None}
    result = plan("tun_plugin", [make_machine("a")], cluster, shared={"monitor_labels": {"scrape": True, "tier": 1}})
    [monitor] = of_kind(result, "ServiceMonitor")
    assert monitor["metadata"]["labels"].items() >= {"scrape": "true", "tier": "1"}.items()


@pytest.mark.parametrize("role", [role for role in COMPONENTS if role != "metalwake"])
def test_each_role_keeps_its_result_where_check_mode_looks_for_it(role):
    tasks = yaml.safe_load((COLLECTION_ROOT / "roles" / role / "tasks/main.yml").read_text())
    [task] = [task for task in tasks if "metalwake.k8s.component" in task]
    assert task["metalwake.k8s.component"] == {"name": role}
    assert (task["run_once"], task["register"]) == (True, f"__{role}_result")


def test_a_components_hooks_are_wired_and_optional():
    health, plain = COMPONENTS["gpu_health"], COMPONENTS["descheduler"]
    assert (health.after_apply, health.before_removal) == (gpu_health.after_apply, gpu_health.before_removal)
    assert plain.after_apply(make_site(), plain.settings()) is plain.before_removal(make_site()) is False


def test_a_machine_outside_this_inventory_keeps_its_labels():
    labels = {"metalwake.io/may-sleep": "true", "metalwake.io/nvidia-gpu-share": "3"}
    machine = make_machine("a", gpus=[make_gpu()], labels=labels, records={"hardware": {"host": "elsewhere"}})
    machine.host = None
    assert "metalwake.io/may-sleep" in plan("discovery", [machine]).node_labels["a"]
    assert plan("nvidia_gpu_plugin", [machine]).node_labels["a"] == {"metalwake.io/nvidia-gpu-share": "3"}


def test_what_the_run_itself_changes_on_a_host_is_not_remembered():
    def record(done):
        tun, nic = {"usable": True, "loaded": done, "reason": None}, {"wake_on_lan": {"enabled": done}}
        return plan("discovery", [make_machine("a", hardware={"tun": tun, "nics": [nic]})]).objects

    assert record(False) == record(True)


@pytest.mark.parametrize("vendor", ["intel", "nvidia"])
def test_the_plugins_of_two_sharing_factors_never_meet_on_a_node(vendor):
    def share_terms(daemons):
        required = pod(daemons)["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]
        return [term["matchExpressions"][1:] for term in required["nodeSelectorTerms"]]

    machines = [
        make_machine(f"x{share}", gpus=[make_gpu(vendor)], variables={"gpu_shared_across_max_pods": share})
        for share in (1, 2)
    ]
    whole, halves = map(share_terms, of_kind(plan(f"{vendor}_gpu_plugin", machines), "DaemonSet"))
    key = f"metalwake.io/{vendor}-gpu-share"
    assert whole == [[{"key": key, "operator": "DoesNotExist"}]]
    assert halves == [[{"key": key, "operator": "In", "values": ["2"]}]]


def test_without_sharing_intel_gets_no_allocation_policy():
    result = plan("intel_gpu_plugin", [make_machine("a", gpus=[make_gpu("intel")])], allocation_policy="packed")
    assert "-allocation-policy=none" in pod(result.objects[0])["containers"][0]["args"]


def test_a_plugin_whose_nodes_all_sleep_is_still_an_existing_install():
    status = {"observedGeneration": 1, "desiredNumberScheduled": 0, "numberMisscheduled": 1}
    cluster = EmptyCluster(workload("nvidia/k8s-device-plugin") | {"status": status})
    assert plan("nvidia_gpu_plugin", [make_machine("a", gpus=[make_gpu()])], cluster).objects == []


def test_a_deployment_scaled_to_nothing_is_no_existing_install():
    theirs = workload("descheduler", "Deployment")
    theirs["spec"]["replicas"] = 0
    assert plan("descheduler", [make_machine("a")], EmptyCluster(theirs)).objects


def test_someone_elses_namespace_and_runtime_class_are_used_and_not_taken_over():
    namespace = {"kind": "Namespace", "metadata": {"name": "metalwake-system"}}
    cluster = EmptyCluster(namespace, {"kind": "RuntimeClass", "metadata": {"name": "nvidia"}})
    machine = make_machine("a", gpus=[make_gpu()], hardware={"nvidia_runtime": {"installed": True, "handler": False}})
    assert plan("metalwake", [machine], cluster).objects == []
    assert pod(of_kind(plan("nvidia_gpu_plugin", [machine], cluster), "DaemonSet")[0])["runtimeClassName"] == "nvidia"
    namespace["metadata"]["labels"] = {"pod-security.kubernetes.io/enforce": "baseline"}
    with pytest.raises(MetalwakeError, match="forbids the host paths"):
        plan("metalwake", [machine], cluster)


def test_what_the_descheduler_spares():
    machines = [make_machine("a"), make_machine("unlabelled", allocatable={"nvidia.com/gpu": "1"})]
    plugins = descheduler_plugins(plan("descheduler", machines, max_restarts=7, protected_namespaces=["db"]))
    restarts = plugins["RemovePodsHavingTooManyRestarts"]
    assert restarts["podRestartThreshold"] == 8
    assert restarts["namespaces"] == {"exclude": ["db", "metalwake-system"]}
    assert "ToBeDeletedByClusterAutoscaler" in plugins["RemovePodsViolatingNodeTaints"]["excludedTaints"]
    assert "kubernetes.io/hostname notin (unlabelled)" in plugins["DefaultEvictor"]["nodeSelector"]


def test_a_new_policy_restarts_the_descheduler():
    def template(max_restarts):
        result = plan("descheduler", [make_machine("a")], max_restarts=max_restarts)
        return of_kind(result, "Deployment")[0]["spec"]["template"]

    assert template(1) == template(1) != template(2)


@pytest.mark.parametrize("role", ["nvidia_gpu_plugin", "gpu_exporter", "gpu_health"])
def test_a_node_that_lost_its_only_gpu_keeps_its_pods_and_is_not_waited_for(role):
    healthy = make_machine("a", gpus=[make_gpu()])
    before = plan(role, [healthy])
    lost = make_machine("a", labels=healthy.labels | {"metalwake.io/nvidia-gpu-count": "0"})
    after = plan(role, [lost])
    assert (of_kind(after, "DaemonSet"), after.not_waited_for) == (of_kind(before, "DaemonSet"), {"a"})
