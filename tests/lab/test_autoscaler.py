"""The installed autoscaler on machines that really power off. Each test starts with all of them asleep."""

import json
import time
from datetime import datetime

import pytest

from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.client import DEPLOYMENT, NODE
from ansible_collections.metalwake.k8s.plugins.module_utils.engine.node import view_of
from ansible_collections.metalwake.k8s.plugins.module_utils.engine.summary import summarize
from ansible_collections.metalwake.k8s.plugins.module_utils.names import (
    AUTOSCALER_APP,
    DEFAULT_NAMESPACE,
    SCALE_DOWN_DISABLED,
)
from ansible_collections.metalwake.k8s.services.autoscaler.daemon_sets import DAEMON_SET
from ansible_collections.metalwake.k8s.services.autoscaler.pinned import CLAIM, VOLUME
from lab.layout import SLEEPERS, WORKLOAD_IMAGE
from lab.playbooks import IMPATIENT, play
from lab.scene import CLUSTER_AUTOSCALER, INTEL, NVIDIA, PATIENCE, SERVICE, Scene

pytestmark = [pytest.mark.scale_down, pytest.mark.timeout(600)]


def install(*arguments):
    play("--tags", "power,autoscaler", *IMPATIENT, *arguments)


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
def test_a_reservation_wakes_a_machine_and_keeps_it_on_until_it_ends(scene, lab, ansible):
    run = ansible("gpu2", "-m", "metalwake.k8s.reserve", "-a", "duration=100s exclusive=true owner=ana reason=demo")
    assert (run.returncode, scene.boots()) == (0, ["gpu2"]), run.output
    assert scene.running_on(scene.pod(NVIDIA)) == "gpu1"
    assert "reserved by ana: demo" in ansible("gpu2", "-m", "metalwake.k8s.shutdown").result()["msg"]
    scene.clear()
    lab.machine("gpu2").wait_off(timeout=PATIENCE)
    assert time.time() > datetime.fromisoformat(run.result()["until"]).timestamp()


@pytest.mark.slow
def test_the_rollout_of_a_daemon_set_that_tolerates_everything_ends(scene, lab):
    container = {"name": "main", "image": WORKLOAD_IMAGE, "command": ["sleep", "3600"]}
    pod = {"containers": [container], "terminationGracePeriodSeconds": 0, "tolerations": [{"operator": "Exists"}]}
    labels = {"app": "network"}
    template = {"metadata": {"labels": labels}, "spec": pod}
    name = "daemonset/" + scene.create(DAEMON_SET, {"selector": {"matchLabels": labels}, "template": template})
    for change in ((), ("set", "env", name, "VERSION=2")):
        if change:
            lab.kubectl(*change)
        scene.until(lambda: "successfully rolled out" in lab.kubectl("rollout", "status", name, "--watch=false"))
        assert scene.boots() == list(SLEEPERS)
        scene.all_asleep()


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
    # The service sends nothing while it cannot see whether someone has shut the machine down meanwhile.
    chosen.press_power_button()
    chosen.wait_on()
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


def test_a_shutdown_by_hand_stops_a_wake_and_outlives_the_node(scene, lab, ansible):
    machine = lab.machine("intel1")
    scene.pod(INTEL)
    machine.wait_on()
    scene.clear()
    run = ansible("intel1", "-m", "metalwake.k8s.shutdown")
    assert (run.returncode, machine.is_on) == (0, False), run.output
    labels = scene.node("intel1")["metadata"]["labels"]
    lab.kubectl("delete", "node", "intel1")
    scene.restart_pod()
    packets, pod = machine.magic_packets, scene.pod(INTEL)
    # Another group's wake shows that the autoscaler is at work, and has seen the older pod.
    assert scene.running_on(scene.pod(NVIDIA)) != "intel1"
    assert machine.magic_packets == packets
    run = ansible("intel1", "-m", "metalwake.k8s.wake", "-a", "wait=ready")
    assert run.returncode == 0, run.output
    play(*IMPATIENT)
    assert scene.running_on(pod) == "intel1"
    assert scene.node("intel1")["metadata"]["labels"] == labels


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
