"""The service as a process, on a real API server with simulated kubelets."""

import subprocess

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

from ansible_collections.metalwake.k8s.plugins.module_utils import names
from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.client import EVENT, NODE, POD
from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.run_lease import LEASE, LEASE_NAME, running
from ansible_collections.metalwake.k8s.plugins.module_utils.engine.summary import summarize
from ansible_collections.metalwake.k8s.services.autoscaler import cloud_provider_pb2 as wire
from ansible_collections.metalwake.k8s.services.autoscaler.listener import MAX_REQUEST_BYTES
from ansible_collections.metalwake.k8s.services.autoscaler.pinned import CLAIM, VOLUME
from lab.certificates import Authority
from lab.flaky_proxy import FlakyProxy
from lab.host import eventually, free_port
from lab.rack import SERVICE
from lab.stand_ins.cluster_autoscaler.cloud import Cloud, fake_node, on_the_wire

GPU, TUN = "nvidia.com/gpu", "squat.ai/tun"
RESERVED = {"key": "example.com/reserved", "value": "yes", "effect": "NoSchedule"}


def refusal(call, *arguments, **fields):
    with pytest.raises(grpc.RpcError) as raised:
        call(*arguments, **fields)
    return f"{raised.value.code().name}: {raised.value.details()}"


def test_a_whole_cycle_through_the_rpcs_with_a_kill_at_each_step(rack, cluster):
    labels = {"example.com/gpu": "a100"}
    machine = rack.add(devices={GPU: "2", TUN: "1k"}, labels=labels, taints=[RESERVED], provider_id="k3s://one")
    stranger = rack.add("stranger", on=True)
    rack.configure([machine], gpuLabel="example.com/gpu")
    rack.start()
    health = health_pb2_grpc.HealthStub(rack.channel)
    eventually(lambda: health.Check(health_pb2.HealthCheckRequest()).status == health_pb2.HealthCheckResponse.SERVING)
    eventually(lambda: machine.tainted)
    assert [(group.id, group.minSize, group.maxSize) for group in rack.call("NodeGroups").nodeGroups] == [("g", 0, 1)]
    assert not rack.call("NodeGroupForNode", node=on_the_wire(machine.node)).HasField("nodeGroup")
    assert (rack.call("GPULabel").label, *rack.call("GetAvailableGPUTypes").gpuTypes) == ("example.com/gpu", "a100")
    assert not rack.call("NodeGroupGetOptions", id="g").HasField("nodeGroupAutoscalingOptions")
    assert refusal(rack.call, "PricingNodePrice").startswith("UNIMPLEMENTED")
    answer = rack.call("NodeGroupTemplateNodeInfo", id="g")
    template = wire.Node.FromString(answer.nodeBytes)
    assert answer.nodeInfo == answer.nodeBytes
    assert labels.items() <= dict(template.metadata.labels).items()
    assert [taint.key for taint in template.spec.taints] == [RESERVED["key"]]
    assert [template.status.allocatable[name].text for name in (GPU, TUN, "pods")] == ["2", "1k", "110"]

    machine.packets_to_lose = 10_000
    rack.increase()
    assert rack.target == 1
    machine.reach("waking")
    rack.start()
    (instance,) = rack.call("NodeGroupNodes", id="g").instances
    assert (instance.id, instance.status.instanceState) == ("k3s://one", wire.InstanceStatus.instanceCreating)
    assert machine.tainted
    assert refusal(rack.increase).startswith("FAILED_PRECONDITION")
    machine.packets_to_lose = 0
    eventually(lambda: not machine.tainted)
    assert machine.node["status"]["allocatable"][GPU] == "2"
    assert RESERVED in machine.node["spec"]["taints"]

    assert "deletion taint" in refusal(rack.delete, machine)
    assert refusal(rack.delete, stranger).startswith("NOT_FOUND")
    rack.add_pod("late", nodeName=machine.name)
    cluster.patch(POD, "late", {"status": {"phase": "Running"}}, "default", subresource="status")
    machine.taint()
    rack.delete(machine)
    assert rack.target == 0
    eventually(lambda: "default/late" in rack.log("service"))
    rack.start()
    assert (machine.is_on, machine.phase) == (True, "checking")
    cluster.delete(POD, "late", "default")
    machine.reach("asleep")
    rack.delete(machine)
    assert (machine.is_on, machine.boots, machine.tainted) == (False, 1, True)
    assert (summarize(stranger.node), stranger.node["spec"].get("providerID"), stranger.is_on) == (None, None, True)

    metrics, series = rack.metrics(), f'{{group="g",node="{machine.name}"}}'
    assert metrics[f"metalwake_machine_wakes_total{series}"] == 1
    assert metrics[f"metalwake_machine_boot_seconds{series}"] > 0
    slept = metrics[f"metalwake_machine_asleep_seconds_total{series}"]
    assert metrics[f"metalwake_machine_energy_saved_joules_total{series}"] == pytest.approx(100 * slept)
    events = cluster.list(EVENT, "default", fields=f"involvedObject.name={machine.name}")
    assert {"MachineAsleep", "MachineOn", "MachineStopping"} <= {event["reason"] for event in events}

    machine.switch_on()
    eventually(lambda: not machine.tainted)
    assert rack.target == 1


def test_a_wake_is_stored_by_the_time_that_it_is_answered(rack):
    machine = rack.add()
    machine.packets_to_lose = 10_000
    rack.start()
    rack.increase()
    rack.service.kill()
    assert machine.phase == "waking"


def test_a_machine_that_is_on_and_not_ready_is_never_asleep(rack):
    machine = rack.add(boot_seconds=10_000)
    machine.switch_on()
    rack.start()
    machine.reach("lost")
    assert rack.metrics()[f'metalwake_machine_power{{group="g",node="{machine.name}",power="on"}}'] == 1
    assert refusal(rack.increase).startswith("FAILED_PRECONDITION")


@pytest.mark.parametrize("service_is", ["running", "restarted"])
def test_a_shutdown_by_hand_outlives_the_node(rack, cluster, namespace, service_is):
    by_hand, other = rack.add(), rack.add()
    rack.configure(namespace=namespace)
    rack.start()
    cluster.patch(NODE, by_hand.name, {"metadata": {"annotations": {names.SHUT_DOWN_ANNOTATION: "{}"}}})
    eventually(lambda: cluster.get(LEASE, f"machine.{by_hand.name}", namespace))
    for machine in (by_hand, other):
        cluster.delete(NODE, machine.name)
    if service_is == "restarted":
        rack.start()
    assert refusal(rack.increase, 2).startswith("FAILED_PRECONDITION")
    rack.increase()
    eventually(lambda: other.packets > 1)
    assert by_hand.packets == 0


def test_a_wake_times_out_although_the_connection_keeps_breaking(rack, control_plane):
    machine = rack.add()
    machine.packets_to_lose = 10_000
    rack.configure(timing={"boot": 3})
    with FlakyProxy(control_plane, rack.folder, reset_every=2) as proxy:
        rack.kubeconfig = proxy.kubeconfig
        rack.start()
        rack.increase()
        eventually(lambda: machine.phase in ("failed", "quarantined"))
        assert proxy.resets


def test_a_failed_wake_is_reported_in_the_way_that_makes_the_autoscaler_back_off(rack):
    machine = rack.add()
    machine.packets_to_lose = 10_000
    rack.configure(timing={"boot": 2})
    rack.start()
    rack.increase()

    def failed():
        return [one for one in rack.call("NodeGroupNodes", id="g").instances if one.status.errorInfo.errorCode]

    (instance,) = eventually(failed)
    assert instance.id == machine.node["spec"]["providerID"] == f"metalwake://{machine.name}"
    stand_in = fake_node(instance.id, "create-error")
    assert rack.call("NodeGroupForNode", node=stand_in).nodeGroup.id == "g"
    rack.call("NodeGroupDeleteNodes", id="g", nodes=[stand_in])
    machine.reach("quarantined")
    assert rack.target == 0
    assert machine.packets > 1
    assert rack.metrics()[f'metalwake_machine_failures_total{{group="g",kind="wake",node="{machine.name}"}}'] == 1


def test_nothing_is_powered_off_while_the_api_server_is_down(rack, control_plane):
    machine = rack.add(on=True)
    machine.taint()
    rack.start()
    machine.reach("on")
    request = on_the_wire(machine.node)
    control_plane.stop_api()
    try:
        rack.call("NodeGroupDeleteNodes", id="g", nodes=[request])
        eventually(lambda: "could not be checked" in rack.log("service"))
        eventually(lambda: rack.metrics()["metalwake_autoscaler_api_connected"] == 0)
        assert (machine.is_on, rack.target) == (True, 0)
    finally:
        control_plane.start_api()
    machine.reach("asleep")


def test_a_running_playbook_keeps_machines_on_and_no_longer(rack, cluster, namespace):
    machine = rack.add(on=True)
    rack.configure(namespace=namespace, timing={"holdRecheck": 0.2})
    rack.start()
    machine.reach("on")
    with running(cluster, namespace, 600):
        machine.taint()
        rack.delete(machine)
        assert "site.yml" in eventually(lambda: summarize(machine.node).stays_awake)
        assert (machine.is_on, machine.tainted) == (True, False)
    cluster.delete(LEASE, LEASE_NAME, namespace)
    eventually(lambda: not summarize(machine.node).stays_awake)


def test_pinned_pods_wake_their_own_machines(rack, cluster):
    by_name, by_volume, too_small, by_hand = (rack.add(labels={"example.com/disk": str(n)}) for n in range(4))
    cluster.patch(NODE, by_hand.name, {"metadata": {"annotations": {names.SHUT_DOWN_ANNOTATION: "{}"}}})
    rack.start()
    rack.add_pod("huge", {"cpu": "64"}, nodeSelector={"kubernetes.io/hostname": too_small.name})
    unpack = {"name": "unpack", "image": "never.invalid/pulled", "resources": {"requests": {"cpu": "64"}}}
    rack.add_pod("huge-at-first", initContainers=[unpack], nodeSelector={"kubernetes.io/hostname": too_small.name})
    rack.add_pod("by-hand", nodeSelector={"kubernetes.io/hostname": by_hand.name})
    storage = {"accessModes": ["ReadWriteOnce"], "storageClassName": ""}
    terms = [{"matchExpressions": [{"key": "example.com/disk", "operator": "In", "values": ["1"]}]}]
    volume = {
        "capacity": {"storage": "1Gi"},
        "local": {"path": "/data"},
        "nodeAffinity": {"required": {"nodeSelectorTerms": terms}},
    }
    claim = {**storage, "volumeName": "local", "resources": {"requests": {"storage": "1Gi"}}}
    stored = cluster.create(CLAIM, {"metadata": {"name": "data"}, "spec": claim}, "default")
    bound = {key: stored["metadata"][key] for key in ("name", "namespace", "uid")}
    cluster.create(VOLUME, {"metadata": {"name": "local"}, "spec": {**storage, **volume, "claimRef": bound}})
    rack.add_pod("by-volume", volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}])
    rack.add_pod("by-name", nodeSelector={"kubernetes.io/hostname": by_name.name})
    eventually(lambda: (rack.node_of("by-name"), rack.node_of("by-volume")) == (by_name.name, by_volume.name))
    assert (too_small.packets, by_hand.packets, rack.target) == (0, 0, 2)


def test_a_dry_run_switches_nothing_and_marks_no_node(rack):
    asleep, awake = rack.add(), rack.add(on=True)
    awake.taint()
    rack.start("--dry-run")
    assert "Dry run" in refusal(rack.increase)
    assert "Dry run" in refusal(rack.delete, awake)
    defaults = {"scaleDownUnreadyTime": {"nanoseconds": 7 * 10**9}, "MaxNodeProvisionDuration": {"seconds": 9}}
    options = rack.call("NodeGroupGetOptions", id="g", defaults=defaults).nodeGroupAutoscalingOptions
    assert options.scaleDownUnneededTime.nanoseconds == options.scaleDownUnneededDuration.ToNanoseconds() > 10**17
    assert (options.scaleDownUnreadyDuration.seconds, options.MaxNodeProvisionTime.nanoseconds) == (7, 9 * 10**9)
    assert f"{asleep.name} [asleep] Dry run: would wake it" in rack.log("service")
    assert (asleep.packets, awake.is_on, asleep.phase, asleep.tainted) == (0, True, None, False)

    second = subprocess.run(rack.service.args, capture_output=True, text=True, check=False, timeout=60)
    assert "already listens" in second.stderr


def test_a_request_over_the_limit_is_refused_and_the_service_goes_on(rack):
    machine = rack.add(on=True)
    rack.start()
    node = on_the_wire(machine.node)
    node.annotations["large"] = "x" * (MAX_REQUEST_BYTES - 1000)
    assert rack.call("NodeGroupForNode", node=node).nodeGroup.id == "g"
    node.annotations["large"] += "x" * 1000
    answer = refusal(rack.call, "NodeGroupForNode", node=node)
    assert answer.startswith("RESOURCE_EXHAUSTED")
    assert str(MAX_REQUEST_BYTES) in answer
    assert rack.target == 1


def test_mutual_tls_admits_only_clients_with_a_certificate(rack):
    rack.add(on=True)
    rack.configure()
    authority, folder, address = Authority(rack.folder), rack.folder, f"127.0.0.1:{free_port()}"
    for name in ("server", "client"):
        authority.issue(name, f"CN={name}", ["localhost"], ["127.0.0.1"])
    tls = [f"--tls-cert={folder}/server.crt", f"--tls-key={folder}/server.key", f"--tls-client-ca={folder}/ca.crt"]
    rack.spawn(
        "service", *SERVICE, f"--config={rack.config}", f"--address={address}", f"--kubeconfig={rack.kubeconfig}", *tls
    )
    eventually(lambda: "Watching" in rack.log("service") and "Listening" in rack.log("service"))
    files = [(folder / name).read_bytes() for name in ("ca.crt", "client.key", "client.crt")]
    assert Cloud(grpc.secure_channel(address, grpc.ssl_channel_credentials(*files))).call("NodeGroups").nodeGroups
    for channel in (
        grpc.secure_channel(address, grpc.ssl_channel_credentials(files[0])),
        grpc.insecure_channel(address),
    ):
        assert refusal(Cloud(channel).call, "NodeGroups").startswith("UNAVAILABLE")
