import json

import pytest

from ansible_collections.metalwake.k8s.plugins.module_utils.errors import MetalwakeError
from ansible_collections.metalwake.k8s.plugins.module_utils.gpu_health.expectations import parse_expectations
from ansible_collections.metalwake.k8s.plugins.module_utils.names import gpu_label
from ansible_collections.metalwake.k8s.plugins.plugin_utils.components import amd_gpu_plugin, discovery, gpu_health
from ansible_collections.metalwake.k8s.plugins.plugin_utils.components.gpu_health.access import DAEMON, DETECTOR, KEEPER
from ansible_collections.metalwake.k8s.plugins.plugin_utils.components.gpu_health.monitors import MONITORS
from lab.samples import make_gpu
from tests.support import EmptyCluster, make_machine, make_site, role_settings


def plan(cluster=None, variables=None, **settings):
    gpus = [make_gpu(), make_gpu(), make_gpu(usable=False), make_gpu("intel")]
    machine = make_machine("gpu1", gpus=gpus, labels={gpu_label("nvidia"): "true"}, variables=variables)
    return gpu_health.plan(
        make_site([machine, make_machine("base1")], cluster), role_settings("gpu_health", **settings)
    )


def named(result, kind):
    return {obj["metadata"]["name"]: obj for obj in result.objects if obj["kind"] == kind}


def pod(result, name):
    return named(result, "DaemonSet")[name]["spec"]["template"]["spec"]


def test_without_a_gpu_there_is_nothing():
    assert not gpu_health.plan(make_site([make_machine("base1")]), role_settings("gpu_health")).objects


def test_the_daemon_has_no_credentials_and_the_taint_is_opt_in():
    assert not pod(plan(taint=True), DAEMON)["automountServiceAccountToken"]
    for taint in (True, False):
        result = plan(taint=taint)
        [keeper] = named(result, "Deployment")[KEEPER]["spec"]["template"]["spec"]["containers"]
        assert ("--taint" in keeper["args"]) == taint
        assert ("patch" in named(result, "ClusterRole")[KEEPER]["rules"][0]["verbs"]) == taint


def test_the_check_of_the_driver_does_not_ask_for_the_driver():
    check = pod(plan(), DAEMON)["initContainers"][-1]
    assert check["command"][-1].endswith("host_driver")
    assert "NVIDIA" not in json.dumps(check)


def test_without_the_kernel_log_nothing_is_privileged():
    result = plan(kernel_log=False)
    for name in (DAEMON, DETECTOR):
        (container,) = pod(result, name)["containers"]
        assert container["securityContext"]["capabilities"] == {"drop": ["ALL"]}
        assert "system-log" not in " ".join(container["args"])


def test_without_the_kernel_log_the_daemon_can_write_only_to_our_folders_on_the_host():
    """A read-only mount leaves those below it writable, as the cgroups are below /sys."""
    spec = pod(plan(kernel_log=False), DAEMON)
    paths = {one["name"]: one["hostPath"]["path"] for one in spec["volumes"] if "hostPath" in one}
    mounts = [mount for one in spec["initContainers"] + spec["containers"] for mount in one["volumeMounts"]]
    writable = {paths[one["name"]] for one in mounts if one["name"] in paths and "recursiveReadOnly" not in one}
    assert writable == {"/run/metalwake/gpu-health", "/run/metalwake/nvml"}


@pytest.mark.parametrize("image", ["", "registry.invalid/detector:external"])
def test_the_detector_is_given_every_config_file_and_its_usual_ones(image):
    result = plan(external_monitor_image=image, check_tun=True)
    flags = dict(argument.split("=") for argument in pod(result, DETECTOR)["containers"][0]["args"])
    given = {path for flag, paths in flags.items() if flag.startswith("--config.") for path in paths.split(",")}
    files = named(result, "ConfigMap")[MONITORS]["data"]
    ours = {f"/metalwake/monitors/{name}" for name in files if name.endswith(".json")}
    assert given == ours | {"/config/kernel-monitor.json", "/config/readonly-monitor.json"}
    assert ("--config.external-monitor" in flags) == bool(image)
    assert "GPUMonitorStale.json" in files
    if image:
        socket = json.loads(files["external-monitor.json"])["pluginConfig"]["socketAddress"]
        assert f"--socket={socket}" in pod(result, DAEMON)["containers"][0]["args"]


def test_the_users_detector_is_left_to_do_the_reporting():
    spec = {"template": {"spec": {"containers": [{"image": "registry.invalid/node-problem-detector:v1"}]}}}
    theirs = {"kind": "DaemonSet", "metadata": {"name": "npd", "namespace": "kube-system"}, "spec": spec}
    result = plan(EmptyCluster(theirs))
    assert list(named(result, "DaemonSet")) == [DAEMON]
    (note,) = result.notes
    assert "kube-system/npd" in note
    assert "--config.custom-plugin-monitor=" in note
    assert "gpu-nodes-only" in named(result, "ConfigMap")[MONITORS]["data"]["GPUMonitorStale.json"]


@pytest.mark.parametrize(
    ("variables", "expected"),
    [({}, (2, 0)), ({"gpu_health_expected_gpus": "8", "gpu_health_expected_nvlinks": 12}, (8, 12))],
)
def test_what_a_host_should_have(variables, expected):
    stored = named(plan(variables=variables), "ConfigMap")[f"{DAEMON}-expectations"]["data"]
    assert {node: parse_expectations(text.encode(), node) for node, text in stored.items()} == {
        "gpu1": (*expected, None)
    }


def test_a_run_made_while_a_card_is_dead_does_not_lower_the_count():
    def expectations(result):
        return named(result, "ConfigMap")[f"{DAEMON}-expectations"]

    three = expectations(plan(variables={"gpu_health_expected_gpus": 3}))
    short = plan(EmptyCluster(three))
    assert expectations(short) == three
    assert ["gpu1 has 2 of 3" in warning for warning in short.warnings] == [True]
    accepted = plan(EmptyCluster(three), variables={"gpu_health_expected_gpus": 2})
    assert (expectations(accepted), accepted.warnings) == (expectations(plan()), [])


class Runs:
    """Runs discovery and this role again and again on one node, each time with so many GPUs."""

    def __init__(self):
        self.labels, self.stored = {}, []

    def __call__(self, count, *others, **variables):
        gpus = [*[make_gpu(model="L4")] * count, *others]
        machine = make_machine("gpu1", gpus=gpus, labels=self.labels, variables=variables)
        site = make_site([machine], EmptyCluster(*self.stored))
        self.labels = discovery.plan(site, role_settings("discovery")).node_labels["gpu1"]
        machine.node["metadata"]["labels"] = dict(self.labels)
        result = gpu_health.plan(site, role_settings("gpu_health"))
        self.stored = [obj for obj in result.objects if obj["metadata"]["name"] == f"{DAEMON}-expectations"]
        return result

    @property
    def others(self):
        return parse_expectations(self.stored[0]["data"]["gpu1"].encode(), "").others

    @property
    def expected(self):
        return parse_expectations(self.stored[0]["data"]["gpu1"].encode(), "").gpus


def test_the_expected_gpus_go_8_0_7_and_stay_8():
    run = Runs()
    for count in (8, 0, 7):
        run(count)
        assert run.expected == 8
    run(7, gpu_health_forget_missing_gpus=True)
    assert run.expected == 7


def test_a_node_that_lost_its_only_gpu_is_watched_as_before_until_the_user_lets_go():
    run = Runs()
    healthy, labels = run(1), run.labels
    for _ in range(2):
        lost = run(0)
        assert (lost.objects, lost.not_waited_for) == (healthy.objects, {"gpu1"})
        assert run.labels == labels | {gpu_label("nvidia", "count"): "0"}
        assert ["gpu_health_forget_missing_gpus" in warning for warning in lost.warnings] == [True]
    assert not run(0, gpu_health_forget_missing_gpus=True).objects
    assert not run(0).objects
    assert gpu_label("nvidia") not in run.labels


AMD_CARD, INTEL_INTEGRATED = make_gpu("amd", integrated=False), make_gpu("intel", integrated=True)


def test_a_node_without_an_nvidia_gpu_gets_nothing_of_nvidias():
    result = Runs()(0, AMD_CARD)
    assert list(named(result, "DaemonSet")) == [f"{DAEMON}-drm", DETECTOR]
    spec = pod(result, f"{DAEMON}-drm")
    assert "runtimeClassName" not in spec
    assert "NVIDIA" not in json.dumps(spec)
    assert "/usr" not in json.dumps(spec["volumes"])
    assert "--no-nvidia" in spec["containers"][0]["args"]
    assert not result.not_waited_for


@pytest.mark.parametrize(
    ("vendors", "daemon"),
    [("nvidia", ""), ("nvidia intel", ""), ("intel", "-drm"), ("amd", "-drm"), ("intel amd", "-drm"), ("", None)],
)
def test_each_node_with_a_gpu_gets_one_daemon_and_the_detector(vendors, daemon):
    def runs_there(spec):
        labels = {"kubernetes.io/os": "linux"} | {gpu_label(vendor): "true" for vendor in vendors.split()}
        required = (
            spec.get("affinity", {}).get("nodeAffinity", {}).get("requiredDuringSchedulingIgnoredDuringExecution")
        )
        return spec["nodeSelector"].items() <= labels.items() and any(
            all(
                (labels.get(one["key"]) in one["values"]) == (one["operator"] == "In")
                for one in term["matchExpressions"]
            )
            for term in (required["nodeSelectorTerms"] if required else [{"matchExpressions": []}])
        )

    machines = [make_machine(one, gpus=[make_gpu(one)], labels={gpu_label(one): "true"}) for one in ("nvidia", "amd")]
    result = gpu_health.plan(make_site(machines), role_settings("gpu_health"))
    there = [name for name in named(result, "DaemonSet") if runs_there(pod(result, name))]
    assert there == ([] if daemon is None else [DAEMON + daemon, DETECTOR])


@pytest.mark.parametrize(
    ("nvidia", "others", "setting", "needed"),
    [
        (0, [INTEL_INTEGRATED], "auto", {"integrated intel": 1}),
        (0, [INTEL_INTEGRATED], "optional", {}),
        (1, [INTEL_INTEGRATED], "auto", {}),
        (1, [INTEL_INTEGRATED], "needed", {"integrated intel": 1}),
        (0, [INTEL_INTEGRATED, AMD_CARD, AMD_CARD], "auto", {"amd": 2}),
        (1, [AMD_CARD | {"usable": False}, make_gpu("intel", integrated=False)], "auto", {"intel": 1}),
        # Facts that an earlier version remembered do not say which GPU is integrated, so the daemon decides.
        (0, [make_gpu("intel")], "auto", None),
    ],
)
def test_which_gpus_a_node_needs(nvidia, others, setting, needed):
    run = Runs()
    run(nvidia, *others, gpu_health_integrated_gpu=setting)
    assert run.others == needed


def test_a_lost_amd_card_stays_expected_and_its_plugin_is_not_waited_for():
    run = Runs()
    run(0, INTEL_INTEGRATED, AMD_CARD)
    for _ in range(2):
        assert ["0 of 1 expected AMD" in warning for warning in run(0, INTEL_INTEGRATED).warnings] == [True]
        assert (run.others, run.labels[gpu_label("amd", "count")]) == ({"amd": 1}, "0")
    site = make_site([make_machine("gpu1", labels=run.labels)])
    assert amd_gpu_plugin.plan(site, role_settings("amd_gpu_plugin")).not_waited_for == {"gpu1"}
    assert not run(0, INTEL_INTEGRATED, gpu_health_forget_missing_gpus=True).warnings
    assert (run.others, gpu_label("amd") in run.labels) == ({"integrated intel": 1}, False)


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ({"variables": {"gpu_health_expected_gpus": "many"}}, "of gpu1: gpu_health_expected_gpus"),
        ({"memory_threshold": 101}, "gpu_health_memory_threshold"),
        ({"xid_classes": {109: "harmless"}}, "109=harmless"),
    ],
)
def test_a_bad_setting_is_named(arguments, complaint):
    with pytest.raises(MetalwakeError, match=complaint):
        plan(**arguments)


def test_expectations_as_an_editor_saves_them_and_from_the_future():
    assert parse_expectations(b'\xef\xbb\xbf{"format": 1, "gpus": 4}\r\n', "file").gpus == 4
    with pytest.raises(MetalwakeError, match="format 2"):
        parse_expectations(b'{"format": 2}', "file")
