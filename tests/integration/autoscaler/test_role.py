"""What the role renders, as plain processes under its own RBAC, with the stand-in or the real Cluster Autoscaler."""

import json
import re
import sys
import time

import pytest

from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.client import (
    CONFIG_MAP,
    DEPLOYMENT,
    NODE,
    POD,
)
from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.nodes import is_ready, taints
from ansible_collections.metalwake.k8s.plugins.module_utils.engine.store import Store
from ansible_collections.metalwake.k8s.plugins.module_utils.errors import MetalwakeError
from ansible_collections.metalwake.k8s.plugins.module_utils.history.timeline import read_history
from ansible_collections.metalwake.k8s.plugins.module_utils.names import (
    APP_LABEL,
    AUTOSCALER_APP,
    GPU_FAULT_TAINT,
    KEEP_AWAKE_ANNOTATION,
)
from ansible_collections.metalwake.k8s.plugins.module_utils.power.config import parse_config
from ansible_collections.metalwake.k8s.plugins.plugin_utils.components import autoscaler
from ansible_collections.metalwake.k8s.plugins.plugin_utils.components.autoscaler import planning, stored_config
from ansible_collections.metalwake.k8s.plugins.plugin_utils.components.autoscaler.groups import GPU_LABEL
from ansible_collections.metalwake.k8s.plugins.plugin_utils.install import apply_plan
from ansible_collections.metalwake.k8s.plugins.plugin_utils.site import Plan
from lab.host import eventually
from lab.installation import Installation
from lab.programs import upstream

NVIDIA, INTEL = "nvidia.com/gpu", "gpu.intel.com/i915"
IMPATIENT = {"scan_interval": 1, "unneeded_time": 1, "delay_after_add": 0}
IMPATIENT["extra_args"] = ["--node-delete-delay-after-taint=0s"]
REAL = upstream("cluster-autoscaler")
PROGRAMS = {"stand-in": [sys.executable, "-m", "lab.stand_ins.cluster_autoscaler"]}
PROGRAMS |= {"real": [REAL]} if REAL else {}

at_length = pytest.mark.skipif(not REAL, reason="checks the real program: set METALWAKE_UPSTREAM_DIR")


@pytest.fixture(params=PROGRAMS)
def installation(request, rack, control_plane, namespace):
    made = Installation(rack, control_plane, namespace, PROGRAMS[request.param], **IMPATIENT)
    yield made
    rack.stop_programs()
    apply_plan(made.site(), "autoscaler", Plan())
    assert "forbidden" not in rack.log("cluster-autoscaler") + rack.log("service")


def test_install_sleep_wake_and_remove(installation, rack, cluster):
    nvidia = [installation.add("nvidia", NVIDIA, boot_seconds=3) for _ in range(3)]
    intel = installation.add("intel", INTEL, on=True, boot_seconds=3)
    installation.start()
    intel.reach("asleep")
    # Only the replica that `start` took away is put back.
    assert [change.subject.split()[0] for change in installation.apply()] == ["Deployment"]
    cluster.patch(DEPLOYMENT, AUTOSCALER_APP, {"spec": {"replicas": 0}}, installation.namespace)
    with pytest.raises(MetalwakeError, match=f"{intel.name}.* asleep"):
        autoscaler.COMPONENT.before_removal(installation.site())

    installation.restart_cluster_autoscaler()
    wanted = {"a": NVIDIA, "b": NVIDIA, "c": INTEL}
    for pod, resource in wanted.items():
        rack.add_pod(pod, {resource: "1", "cpu": "3"})
    eventually(lambda: all(map(rack.node_of, wanted)), timeout=120)
    assert (sorted(one.boots for one in nvidia), intel.boots) == ([0, 1, 1], 1)
    cluster.delete(POD, "c", "default")
    intel.reach("asleep")
    assert sum(one.is_on for one in nvidia) == 2
    assert intel.name in read_history(cluster, installation.namespace, time.time()).timelines

    rack.stop_programs()
    for machine in installation.sleepers:
        machine.boot_seconds = 0
        machine.switch_on()
    eventually(lambda: all(map(is_ready, cluster.list(NODE))))
    assert autoscaler.COMPONENT.before_removal(installation.site())
    apply_plan(installation.site(), "autoscaler", Plan())
    assert autoscaler.COMPONENT.after_removal(installation.site())
    for node in cluster.list(NODE):
        marks = json.dumps([node["metadata"].get("annotations"), taints(node)])
        assert not re.search("metalwake.io|cluster-autoscaler|ClusterAutoscaler", marks)


def group_of(machines, *windows, **sizes):
    schedule = {"schedule": {"time_zone": "UTC", "windows": list(windows)}} if windows else {}
    return [{"name": "g", "hosts": [one.name for one in machines], **sizes, **schedule}]


def test_a_spare_stays_on_is_replaced_when_taken_and_leaves_no_claim_behind(installation, rack, cluster):
    machines = [installation.add("nvidia", NVIDIA, on=True) for _ in range(3)]
    installation.start(groups=group_of(machines, spare=1))
    eventually(lambda: sorted(str(one.phase) for one in machines) == ["asleep", "asleep", "on"])
    (spare,) = (one for one in machines if one.is_on)
    rack.add_pod("a", {NVIDIA: "1"})
    assert eventually(lambda: rack.node_of("a")) == spare.name
    eventually(lambda: sorted(one.phase for one in machines) == ["asleep", "on", "on"])
    cluster.delete(POD, "a", "default")
    spare.reach("asleep")
    assert (sum(one.is_on for one in machines), sum(one.boots for one in machines)) == (1, 1)
    assert "Refused" not in rack.log("service")

    store = Store(cluster, installation.namespace)
    cluster.patch(NODE, spare.name, {"metadata": {"annotations": {KEEP_AWAKE_ANNOTATION: "mine"}}})
    spare.reach("on")
    eventually(lambda: store.read_lease(spare.name).record)
    rack.stop_programs()
    assert [bool(store.read_lease(one.name).record) for one in machines] == [one.is_on for one in machines]
    for machine in machines:
        machine.switch_on()
    eventually(lambda: all(map(is_ready, cluster.list(NODE))))
    autoscaler.COMPONENT.before_removal(installation.site())
    apply_plan(installation.site(), "autoscaler", Plan())
    autoscaler.COMPONENT.after_removal(installation.site())
    assert not any(store.read_lease(one.name).record for one in machines)


@at_length
def test_a_half_empty_machine_is_not_drained_onto_the_spare(installation, rack, cluster):
    machines = [installation.add("plain", on=True) for _ in range(3)]
    used = machines[0]
    rack.add_pod("a", {"cpu": "1"}, nodeName=used.name)
    movable = {"annotations": {"cluster-autoscaler.kubernetes.io/safe-to-evict": "true"}}
    cluster.patch(POD, "a", {"metadata": movable}, "default")
    installation.start(groups=group_of(machines, spare=1))
    eventually(lambda: sorted(str(one.phase) for one in machines) == ["asleep", "on", "on"])
    # Cluster Autoscaler looks each second, and would drain it after one.
    time.sleep(15)
    assert (rack.node_of("a"), used.tainted, sum(one.boots for one in machines)) == (used.name, False, 0)


@at_length
@pytest.mark.timeout(400)
def test_windows_open_and_close_while_both_programs_run(installation, rack, cluster):
    machines = [installation.add("nvidia", NVIDIA) for _ in range(4)]
    first = (time.time() + 20) // 60 * 60 + 60
    night, morning, noon = (time.strftime("%H:%M", time.gmtime(first + 60 * minute)) for minute in range(3))
    windows = [{"start": night, "end": morning, "max_size": 0}, {"start": morning, "end": noon, "min_size": 3}]
    installation.start(groups=group_of(machines, *windows))

    def on_at(seconds):
        time.sleep(max(0, first + seconds - time.time()))
        return sum(one.is_on for one in machines)

    rack.add_pod("evening", {NVIDIA: "1"})
    working = eventually(lambda: rack.node_of("evening"))
    assert on_at(1) == 1
    rack.add_pod("night", {NVIDIA: "1"})
    assert (on_at(58), rack.node_of("evening"), rack.node_of("night")) == (1, working, None)
    assert (on_at(100), bool(rack.node_of("night"))) == (3, True)
    cluster.delete(POD, "night", "default")
    assert on_at(118) == 3
    eventually(lambda: [one.name for one in machines if one.is_on] == [working])
    assert (sum(one.boots for one in machines), "Refused" in rack.log("service")) == (3, False)


def test_a_config_that_outgrows_its_config_map_is_split_and_joined_again(installation, rack, cluster, monkeypatch):
    machines = [installation.add("nvidia", NVIDIA) for _ in range(6)]
    with monkeypatch.context() as patched:
        patched.setattr(stored_config, "_CONFIG_MAP_BYTES", 2500)
        installation.start()
    split = stored_config.installed_config(cluster, installation.namespace)
    assert json.loads(rack.config.read_text())["nodes"] == []
    assert rack.call("NodeGroups").nodeGroups[0].maxSize == len(machines)
    installation.apply()
    assert not cluster.list(CONFIG_MAP, installation.namespace, labels=f"{APP_LABEL}={stored_config.NODES_APP}")
    whole = stored_config.installed_config(cluster, installation.namespace)
    assert sorted(split.machines, key=lambda one: one.hostname) == sorted(whole.machines, key=lambda one: one.hostname)


def test_nodes_that_show_no_gpu_keep_no_group_asleep(installation, rack, cluster):
    dead, plain = installation.add("nvidia", NVIDIA), installation.add("plain")
    # Such as the Node that a renamed machine leaves behind.
    rack.add("stale", labels={GPU_LABEL: "nvidia"})
    installation.start()
    cluster.patch(NODE, dead.name, {"status": {"allocatable": {NVIDIA: "0"}}}, subresource="status")
    dead.reach("asleep")
    installation.restart_cluster_autoscaler()
    rack.add_pod("a", {"cpu": "3"})
    assert eventually(lambda: rack.node_of("a")) == plain.name
    assert (dead.packets, dead.tainted) == (0, True)


@pytest.mark.parametrize("others", [pytest.param("plain", marks=at_length), "intel"])
def test_a_machine_that_wakes_for_a_pinned_pod_also_serves_the_next_pod(installation, rack, others):
    other, pinned = installation.add(others, INTEL * (others == "intel")), installation.add("plain")
    pinned.packets_to_lose = 10_000
    installation.start()
    rack.add_pod("pinned", {"cpu": "1"}, nodeSelector={"kubernetes.io/hostname": pinned.name})
    eventually(lambda: pinned.packets)
    rack.add_pod("a", {"cpu": "1"})
    # The service repeats the packet every 5 s, and by the third Cluster Autoscaler has weighed the pod many times.
    eventually(lambda: pinned.packets >= 3 or other.packets)
    pinned.packets_to_lose = 0
    assert (eventually(lambda: rack.node_of("a")), other.packets) == (pinned.name, 0)


@at_length
@pytest.mark.parametrize("others", ["plain", "intel"])
def test_restarts_during_a_wake_cost_no_second_machine(installation, rack, others):
    machines = [installation.add("plain"), *(installation.add(others, INTEL * (others == "intel")) for _ in range(2))]
    for machine in machines:
        machine.packets_to_lose = 10_000
    installation.start()
    rack.add_pod("a", {"cpu": "3"})
    (chosen,) = eventually(lambda: [one for one in machines if one.packets])
    for restart in (installation.restart_cluster_autoscaler, rack.start, installation.restart_cluster_autoscaler):
        restart()
        enough = chosen.packets + 2
        eventually(lambda enough=enough: chosen.packets >= enough)
    chosen.packets_to_lose = 0
    assert eventually(lambda: rack.node_of("a")) == chosen.name
    assert [one for one in machines if one.packets] == [chosen]


@at_length
def test_after_a_failed_wake_another_group_is_tried(installation, rack):
    broken, other = installation.add("plain"), installation.add("intel", INTEL)
    broken.packets_to_lose = 10_000
    installation.start(boot_timeout=8)
    rack.add_pod("a", {"cpu": "3"})
    assert eventually(lambda: rack.node_of("a")) == other.name
    broken.reach("quarantined")


@at_length
def test_a_member_with_a_gpu_fault_does_not_keep_its_group_asleep(installation, rack):
    installation.add("nvidia", NVIDIA, on=True, taints=[{"key": GPU_FAULT_TAINT, "effect": "NoSchedule"}])
    healthy = installation.add("nvidia", NVIDIA)
    installation.start(unneeded_time=600)
    rack.add_pod("a", {NVIDIA: "1"})
    assert eventually(lambda: rack.node_of("a")) == healthy.name


@at_length
def test_a_dry_run_finds_a_machine_unneeded_and_never_drains_it(installation, rack):
    idle, asleep = installation.add("plain", on=True), installation.add("intel", INTEL)
    installation.start(dry_run=True)
    eventually(lambda: f"{idle.name} [on] Dry run: would power it off, once" in rack.log("service"))
    rack.add_pod("a", {INTEL: "1"})
    eventually(lambda: f"{asleep.name} [asleep] Dry run: would wake it" in rack.log("service"))
    assert "removing" not in rack.log("cluster-autoscaler")
    assert (idle.is_on, idle.tainted, asleep.packets) == (True, False, 0)


def test_the_service_alone_looks_after_a_machine_with_the_rights_that_it_is_given(installation, rack, monkeypatch):
    machine = rack.add("plain", on=True)
    monkeypatch.setattr(planning, "repairable", lambda site: {machine.name: parse_config(machine.power, "")})
    monkeypatch.setattr(installation, "restart_cluster_autoscaler", (rack.folder / "cluster-autoscaler.log").touch)
    installation.start()
    machine.reach("on")
    assert not machine.tainted
