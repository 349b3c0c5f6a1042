"""Living with site.yml: sleeping machines, limits, tags, switches, status and removal."""

import json

import pytest

from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.credentials import connect
from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.records import read_records
from ansible_collections.metalwake.k8s.plugins.plugin_utils.components.registry import COMPONENTS
from lab.errors import LabError
from lab.host import eventually
from lab.layout import SLEEPERS, WORKLOAD_IMAGE
from lab.playbooks import IMPATIENT, WAKE_SLEEPERS, changed_tasks, play
from lab.stand_ins.nvml.scenario import VERSION_MISMATCH


def get(lab, *arguments):
    return json.loads(lab.kubectl("get", *arguments, "--output=json"))


def workloads(lab):
    return {item["metadata"]["name"] for item in get(lab, "daemonsets,deployments", "-n", "metalwake-system")["items"]}


def allocatable(lab, node):
    return get(lab, "node", node)["status"]["allocatable"]


@pytest.fixture(scope="module", autouse=True)
def reinstall():
    yield
    play(*IMPATIENT, *WAKE_SLEEPERS)


@pytest.fixture
def asleep(lab):
    play(*IMPATIENT)
    try:
        eventually(lambda: not any(lab.machine(name).is_on for name in SLEEPERS), 180, interval=1)
    except LabError:
        pytest.fail(play(playbook="playbooks/status.yml"))


@pytest.fixture
def all_awake(lab):
    play(*WAKE_SLEEPERS)


@pytest.mark.slow
@pytest.mark.scale_down
def test_a_sleeping_fleet_and_a_limit_change_nothing(lab, asleep):
    output = play(*IMPATIENT)
    assert changed_tasks(output) == []
    assert "changes on the host wait: gpu1, gpu2, intel1" in output
    for options in (["--limit", "base1"], ["--check", "--diff"], *(["--tags", role] for role in list(COMPONENTS)[1:])):
        assert changed_tasks(play(*IMPATIENT, *options)) == [], options
    assert not any(lab.machine(name).is_on for name in SLEEPERS)
    report = play(playbook="playbooks/status.yml")
    assert [line.split()[:2] for line in report.splitlines() if line.startswith(("base1  ", "gpu1  "))][:2] == [
        ["base1", "on"],
        ["gpu1", "asleep"],
    ]
    assert "No problems." in report


@pytest.mark.slow
def test_an_unreachable_host_is_not_dropped(lab, all_awake, tmp_path):
    (tmp_path / "ssh").write_text("#!/bin/sh\nexit 255\n")
    (tmp_path / "ssh").chmod(0o755)
    (tmp_path / "closed.yml").write_text(
        json.dumps({"all": {"hosts": {"intel1": {"ansible_ssh_executable": f"{tmp_path}/ssh"}}}})
    )
    output = play("-i", lab.inventory, "-i", tmp_path / "closed.yml")
    assert changed_tasks(output) == []
    assert "changes on the host wait: intel1" in output


@pytest.mark.slow
def test_sharing_by_host_more_devices_and_label_rules(lab, all_awake, tmp_path):
    hosts = {"gpu1": {"gpu_shared_across_max_pods": 4}, "intel1": {"gpu_shared_across_max_pods": "3"}}
    devices = [
        {"name": "tun", "paths": ["/dev/net/tun"], "count": 1000},
        {"name": "full", "paths": ["/dev/full"], "count": 2},
    ]
    variables = {"tun_plugin_devices": devices, "discovery_labels": {"example.org/vendor": "gpus[0].vendor"}}
    (tmp_path / "more.yml").write_text(json.dumps({"all": {"hosts": hosts, "vars": variables}}))
    more = ("-i", lab.inventory, "-i", tmp_path / "more.yml")
    predicted = changed_tasks(play(*more, "--check"))
    assert changed_tasks(play(*more)) == predicted
    assert [allocatable(lab, node)["nvidia.com/gpu"] for node in ("gpu1", "gpu2")] == ["4", "1"]
    assert allocatable(lab, "intel1")["gpu.intel.com/i915"] == "3"
    assert eventually(lambda: allocatable(lab, "base1").get("squat.ai/full")) == "2"
    assert get(lab, "node", "intel1")["metadata"]["labels"]["example.org/vendor"] == "intel"
    assert changed_tasks(play(*more)) == []
    play()
    assert allocatable(lab, "gpu1")["nvidia.com/gpu"] == "1"
    assert "example.org/vendor" not in get(lab, "node", "intel1")["metadata"]["labels"]


@pytest.mark.slow
def test_a_switch_or_someone_elses_descheduler_removes_ours(lab, all_awake):
    before = workloads(lab)
    play("--tags", "intel_gpu_plugin", "-e", "intel_gpu_plugin_enabled=false")
    assert before - workloads(lab) == {"metalwake-intel-gpu-plugin"}
    lab.kubectl("create", "cronjob", "theirs", "--image=lab.invalid/descheduler:1", "--schedule=0 0 30 2 *")
    try:
        assert "already runs CronJob default/theirs" in play()
        assert before - workloads(lab) == {"metalwake-descheduler"}
    finally:
        lab.kubectl("delete", "cronjob", "theirs")


@pytest.mark.slow
def test_the_running_containerd_and_kubelet_were_asked(lab):
    facts = read_records(connect(str(lab.kubeconfig)), "metalwake-system")["hardware"]["gpu1"]["hardware"]
    runtime = facts["container_runtime"]
    assert (runtime["answered"], runtime["handlers"], runtime["default_handler"]) == (True, ["nvidia", "runc"], "runc")
    assert facts["kubelet"]["root_dir"] == "/var/lib/kubelet"


@pytest.mark.slow
def test_a_host_with_a_broken_driver_is_named_and_the_run_goes_on(lab, all_awake):
    lab.machine("gpu2").nvml.set_driver(error=VERSION_MISMATCH)
    plugin = ("--selector=app.kubernetes.io/name=metalwake-nvidia-gpu-plugin", "--field-selector=spec.nodeName=gpu2")
    lab.kubectl("delete", "pods", "-n", "metalwake-system", *plugin)
    try:
        eventually(lambda: allocatable(lab, "gpu2")["nvidia.com/gpu"] == "0")
        output = play("-e", "metalwake_wait_timeout=90")
        assert "gpu2: the nvidia GPU at 0000:01:00.0 cannot be used. The driver does not answer" in output
        assert "Run the autoscaler" in output
    finally:
        lab.machine("gpu2").reset_nvml()
        lab.kubectl("delete", "pods", "-n", "metalwake-system", *plugin)


@pytest.mark.scale_down
def test_uninstall_wakes_then_leaves_nothing_of_ours(lab, asleep):
    lab.kubectl("label", "--overwrite", "node", "gpu1", "theirs=stays")
    lab.kubectl("run", "theirs", f"--image={WORKLOAD_IMAGE}")
    try:
        play("--check", playbook="playbooks/uninstall.yml")
        assert not any(lab.machine(name).is_on for name in SLEEPERS)
        play(playbook="playbooks/uninstall.yml")
        assert changed_tasks(play(playbook="playbooks/uninstall.yml")) == []
        kinds = (
            "namespaces,clusterroles,clusterrolebindings,runtimeclasses,configmaps,secrets,roles,rolebindings,leases"
        )
        assert "metalwake" not in lab.kubectl("get", kinds, "--all-namespaces", "--output=name")
        for node in get(lab, "nodes")["items"]:
            assert "metalwake" not in json.dumps(node["metadata"])
            assert "autoscaler" not in json.dumps(node["metadata"])
            assert not node["spec"].get("taints")
            assert not node["spec"].get("unschedulable")
            assert len(node["status"]["conditions"]) == 4
            search = "find /etc /opt /home /root /run /usr/local /var/lib -xdev -iname '*metalwake*' "
            search += "-not -path '/var/lib/kubelet/*' -not -path '*/containerd/*'; grep -rsl metalwake /home/*/.ssh; :"
            assert lab.machine(node["metadata"]["name"]).run("sh", "-c", search) == ""
        assert get(lab, "node", "gpu1")["metadata"]["labels"]["theirs"] == "stays"
        assert get(lab, "pod", "theirs")["status"]["phase"] == "Running"
    finally:
        lab.kubectl("delete", "pod", "theirs")
        lab.kubectl("label", "node", "gpu1", "theirs-")
