"""The installed autoscaler on machines that really power off. Each test starts with all of them asleep."""

import json
import secrets

import pytest

from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.client import DEPLOYMENT, NODE, POD, connect
from ansible_collections.metalwake.k8s.plugins.module_utils.names import AUTOSCALER_APP, DEFAULT_NAMESPACE
from ansible_collections.metalwake.k8s.services.autoscaler.pinned import CLAIM, VOLUME
from ansible_collections.metalwake.k8s.services.autoscaler.summary import summarize
from ansible_collections.metalwake.k8s.services.autoscaler.view import SCALE_DOWN_DISABLED, view_of
from lab.images import WORKLOAD_IMAGE
from lab.layout import MACHINES
from tests.lab_support import IMPATIENT, play
from tests.support import eventually

NVIDIA, INTEL = {"nvidia.com/gpu": "1"}, {"gpu.intel.com/i915": "1"}
SLEEPERS = [spec.name for spec in MACHINES if spec.may_sleep]
# The brackets keep each pattern from matching the shell that looks for it.
SERVICE, CLUSTER_AUTOSCALER = "[s]ervices.autoscaler.main", "[c]loud-provider=externalgrpc"
PATIENCE = 180

pytestmark = pytest.mark.timeout(600)


def install(*arguments):
    play("--tags", "power,autoscaler", *IMPATIENT, *arguments)


class Scene:
    def __init__(self, lab):
        self.lab, self.cluster, self.made = lab, connect(str(lab.kubeconfig)), []

    def summary(self, name):
        return summarize(self.cluster.get(NODE, name))

    def until(self, probe):
        return eventually(probe, PATIENCE, interval=0.5)

    def all_asleep(self):
        self.until(lambda: all((found := self.summary(name)) and found.state == "asleep" for name in SLEEPERS))
        assert not any(self.lab.machine(name).is_on for name in SLEEPERS)
        self._boots = {name: self.lab.machine(name).boots for name in SLEEPERS}

    def boots(self):
        """Each boot since all were asleep, as its machine's name."""
        return [name for name, before in self._boots.items() for _ in range(self.lab.machine(name).boots - before)]

    def create(self, kind, spec, name=None):
        name = name or f"autoscaler-{secrets.token_hex(4)}"
        self.cluster.create(kind, {"metadata": {"name": name}, "spec": spec}, "default")
        self.made.append((kind, name))
        return name

    def pod(self, limits=None, **spec):
        container = {"name": "main", "image": WORKLOAD_IMAGE, "command": ["sleep", "3600"]}
        containers = [{**container, "resources": {"limits": limits or {}}}]
        return self.create(POD, {"containers": containers, "terminationGracePeriodSeconds": 0, **spec})

    def running_on(self, pod):
        self.until(lambda: self.cluster.get(POD, pod, "default")["status"]["phase"] == "Running")
        return self.cluster.get(POD, pod, "default")["spec"]["nodeName"]

    def clear(self):
        while self.made:
            self.cluster.delete(*self.made.pop(), "default")

    def process(self, pattern):
        """The ID of one of the autoscaler pod's programs, inside the always-on machine."""
        find = f"grep -las '{pattern}' /proc/[0-9]*/cmdline | cut -d/ -f3"
        (pid,) = self.until(lambda: self.lab.machine("base1").run("sh", "-c", find).split())
        return pid

    def kill_at(self, pattern, name, phase):
        pid = self.process(pattern)
        for _change, node in self.cluster.follow(NODE, fields=f"metadata.name={name}"):
            if node and summarize(node).state == phase:
                break
        self.lab.machine("base1").run("sh", "-c", f"kill -9 {pid}")
        self.until(lambda: self.process(pattern) != pid)

    def restart_pod(self):
        """The kubelet waits ever longer to restart a container that was killed, and forgets that with the pod."""
        self.lab.kubectl("-n", DEFAULT_NAMESPACE, "delete", "pod", "-l", f"app.kubernetes.io/name={AUTOSCALER_APP}")
        self.lab.kubectl("-n", DEFAULT_NAMESPACE, "rollout", "status", f"deployment/{AUTOSCALER_APP}")


@pytest.fixture
def scene(lab):
    scene = Scene(lab)
    if "unneeded-time=10s" not in json.dumps(scene.cluster.get(DEPLOYMENT, AUTOSCALER_APP, DEFAULT_NAMESPACE)):
        install()
    scene.all_asleep()
    yield scene
    lab.start_api()
    scene.clear()


def test_an_nvidia_and_an_intel_pod_wake_one_machine_each_despite_lost_packets(scene, lab):
    lab.machine("intel1").drop_packets(2)
    nvidia, intel = scene.pod(NVIDIA), scene.pod(INTEL)
    assert [scene.running_on(nvidia), scene.running_on(intel)] == scene.boots()
    assert scene.boots() in (["gpu1", "intel1"], ["gpu2", "intel1"])
    scene.clear()
    scene.all_asleep()


def test_a_host_name_and_a_local_volume_wake_their_machines(scene):
    on_intel1 = [{"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": ["intel1"]}]}]
    storage = {"accessModes": ["ReadWriteOnce"], "storageClassName": ""}
    place = {"hostPath": {"path": "/var/tmp"}, "nodeAffinity": {"required": {"nodeSelectorTerms": on_intel1}}}
    scene.create(VOLUME, {**storage, **place, "capacity": {"storage": "1Gi"}})
    claim = scene.create(CLAIM, {**storage, "resources": {"requests": {"storage": "1Gi"}}})
    by_name = scene.pod(nodeSelector={"kubernetes.io/hostname": "gpu2"})
    by_volume = scene.pod(volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": claim}}])
    assert [scene.running_on(by_name), scene.running_on(by_volume)] == scene.boots() == ["gpu2", "intel1"]


@pytest.mark.slow
def test_the_service_is_killed_at_each_step(scene, lab):
    pod = scene.pod(INTEL)
    lab.machine("intel1").drop_packets(2)
    scene.kill_at(SERVICE, "intel1", "waking")
    assert [scene.running_on(pod)] == scene.boots() == ["intel1"]
    scene.kill_at(SERVICE, "intel1", "on")
    scene.restart_pod()
    scene.clear()
    for phase in ("checking", "stopping", "asleep"):
        scene.kill_at(SERVICE, "intel1", phase)
    assert (scene.boots(), lab.machine("intel1").is_on, scene.summary("intel1").problem) == (["intel1"], False, "")
    scene.restart_pod()
    assert scene.running_on(scene.pod(INTEL)) == "intel1"


@pytest.mark.slow
def test_a_restart_of_cluster_autoscaler_and_an_api_outage_during_a_wake_cost_no_second_machine(scene, lab):
    pair = [lab.machine("gpu1"), lab.machine("gpu2")]
    for machine in pair:
        machine.drop_packets(1000)
    pod = scene.pod(NVIDIA)
    (chosen,) = scene.until(lambda: [one for one in pair if scene.summary(one.name).state == "waking"])

    def more_packets(count):
        wanted = chosen.magic_packets + count
        scene.until(lambda: chosen.magic_packets >= wanted)

    scene.kill_at(CLUSTER_AUTOSCALER, chosen.name, "waking")
    more_packets(3)
    assert all(view_of(scene.cluster.get(NODE, name)).marks.hard_taint for name in SLEEPERS)
    lab.stop_api()
    for machine in pair:
        machine.drop_packets(0)
    chosen.wait_on()
    more_packets(2)
    lab.start_api()
    assert [scene.running_on(pod)] == scene.boots() == [chosen.name]


@pytest.mark.slow
def test_a_spare_is_woken_for_a_machine_that_does_not_boot(scene, lab):
    install("-e", "autoscaler_boot_timeout=45", "-e", "autoscaler_quarantine_time=30")
    pair = [lab.machine("gpu1"), lab.machine("gpu2")]
    try:
        for machine in pair:
            machine.fail_to_boot()
        pod = scene.pod(NVIDIA)
        (broken,) = scene.until(lambda: [one for one in pair if scene.summary(one.name).state == "waking"])
        (spare,) = (one for one in pair if one is not broken)
        spare.fail_to_boot(False)
        assert [scene.running_on(pod)] == scene.boots() == [spare.name]
        assert scene.summary(broken.name).problem
    finally:
        install()


@pytest.mark.slow
def test_a_machine_with_a_dead_bmc_stays_usable_and_is_reported(scene, lab, tmp_path):
    # Nothing listens on this port of the always-on machine.
    bmc = {"url": f"https://{lab.machine('base1').address}:1", "user": "nobody", "password": "none"}
    overlay = tmp_path / "dead-bmc.json"
    overlay.write_text(json.dumps({"all": {"hosts": {"intel1": {"power_redfish": bmc}}}}))
    quick = ["-e", "autoscaler_power_off_timeout=15", "-e", "autoscaler_refusal_pause=20"]
    try:
        install("-i", lab.inventory, "-i", overlay, *quick)
        lab.machine("intel1").press_power_button()
        scene.until(lambda: "BMC" in scene.summary("intel1").problem)
        node = scene.cluster.get(NODE, "intel1")
        assert (lab.machine("intel1").is_on, summarize(node).state) == (True, "on")
        assert (view_of(node).marks.hard_taint, node["metadata"]["annotations"][SCALE_DOWN_DISABLED]) == (False, "true")
    finally:
        install()


@pytest.mark.slow
def test_an_inhibitor_keeps_a_machine_on_and_a_power_cut_is_noticed(scene, lab):
    machine = lab.machine("intel1")
    machine.press_power_button()
    scene.until(lambda: scene.summary("intel1").state == "on")
    machine.run("systemd-run", "--unit=backup", "systemd-inhibit", "--what=shutdown", "--why=backup", "sleep", "600")
    assert "inhibitor" in scene.until(lambda: scene.summary("intel1").stays_awake)
    machine.cut_power()
    scene.all_asleep()
    assert "went off by itself" in scene.summary("intel1").problem
    assert scene.running_on(scene.pod(INTEL)) == "intel1"
