"""Reservations, rollouts and certificates: the service on a real API server, with its scheduler and controllers."""

import base64
import json
from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.serialization import Encoding

from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.client import POD
from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.pods import node_of
from ansible_collections.metalwake.k8s.plugins.module_utils.engine.certificate import certificate_of
from ansible_collections.metalwake.k8s.plugins.module_utils.engine.node import view_of
from ansible_collections.metalwake.k8s.plugins.module_utils.names import RESERVATION_PREFIX
from ansible_collections.metalwake.k8s.services.autoscaler.daemon_sets import DAEMON_SET
from ansible_collections.metalwake.k8s.services.autoscaler.renewals import KUBELET_SIGNER, SIGNING_REQUEST
from lab.certificates import write_key
from lab.host import eventually


def record_of(machine):
    return view_of(machine.node).marks.record


def owners(machine):
    return [claim.owner for claim in record_of(machine).claims]


@pytest.fixture
def reserve(ansible, control_plane, tmp_path):
    def call(machine, arguments, *flags):
        host = {"metalwake_kubeconfig": str(control_plane.kubeconfig), "ansible_host": "127.0.0.1", "ansible_port": 1}
        inventory = tmp_path / "inventory.json"
        inventory.write_text(json.dumps({"all": {"hosts": {machine.name: host}}}))
        done = ansible(machine.name, "-i", inventory, "-m", "metalwake.k8s.reserve", "-a", arguments, *flags)
        return {**done.result(), "failed": bool(done.returncode)}

    return call


def test_the_module_wakes_a_machine_for_one_person_and_gives_it_back(rack, reserve):
    machine = rack.add()
    rack.start()
    machine.reach("asleep")
    assert (reserve(machine, "duration=1h", "--check")["changed"], view_of(machine.node).reservations) == (True, {})
    made = reserve(machine, "duration=1h owner=ana exclusive=true reason='a demo'")
    assert (made["failed"], machine.is_on, view_of(machine.node).ready, machine.tainted) == (False, True, True, True)
    rack.add_pod("a", nodeSelector={"kubernetes.io/hostname": machine.name})
    assert f"reserved by ana: a demo, until {made['until']}" in reserve(machine, "duration=1h owner=ben")["msg"]
    assert rack.node_of("a") is None
    assert reserve(machine, "state=absent owner=ana")["changed"]
    assert eventually(lambda: rack.node_of("a")) == machine.name


def test_kubectl_alone_reserves_a_machine_and_the_reservation_ends_by_itself(rack, control_plane):
    machine = rack.add()
    rack.start()
    control_plane.kubectl(["annotate", "node", machine.name, f"{RESERVATION_PREFIX}ana=8s a demo"])
    eventually(lambda: view_of(machine.node).reservations.get("ana", "").endswith("Z shared a demo"))
    machine.reach("on")
    assert owners(machine) == ["reservation/ana"]
    eventually(lambda: not (view_of(machine.node).reservations or owners(machine)))


def test_a_daemon_set_that_tolerates_everything_wakes_its_machines_in_turn(rack, cluster):
    def install(name, strategy=None, **spec):
        labels, containers = {"app": name}, [{"name": "main", "image": "never.invalid/pulled"}]
        pod = {"containers": containers, "terminationGracePeriodSeconds": 0, **spec}
        spec = {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}}
        spec["updateStrategy"] = strategy
        cluster.create(DAEMON_SET, {"metadata": {"name": name}, "spec": spec}, "default")

    def start_pod_on(machine):
        (pod,) = (pod for pod in cluster.list(POD, "default", labels="app=network") if node_of(pod) == machine.name)
        status = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
        cluster.patch(POD, pod["metadata"]["name"], {"status": status}, "default", subresource="status")

    machines, elsewhere = [rack.add(labels={"example.com/network": "true"}) for _ in range(2)], rack.add()
    rack.start()
    elsewhere.reach("asleep")
    try:
        install("plain")
        # A change of the type leaves the other key behind, and the API server no longer checks it.
        by_hand = {"type": "OnDelete", "rollingUpdate": {"maxUnavailable": "none"}}
        install("driver", by_hand, tolerations=[{"operator": "Exists"}])
        install("network", tolerations=[{"operator": "Exists"}], nodeSelector={"example.com/network": "true"})
        (first,) = eventually(lambda: [one for one in machines if one.phase == "on"])
        (second,) = set(machines) - {first}
        assert (owners(first), second.packets) == (["rollout"], 0)
        start_pod_on(first)
        second.reach("on")
        start_pod_on(second)
        eventually(lambda: not any(map(owners, machines)))
        assert elsewhere.packets == 0
    finally:
        cluster.request("DELETE", DAEMON_SET.path(namespace="default"))


def test_a_machine_is_woken_near_the_end_of_its_kubelets_certificate(rack, cluster, control_plane, tmp_path):
    def issue(machine, age_in_days):
        """Its kubelet asks, and a signer answers with a certificate for 100 days."""
        user, key = f"system:node:{machine.name}", write_key(tmp_path / "key")
        name = x509.Name.from_rfc4514_string(f"CN={user},O=system:nodes")
        request = x509.CertificateSigningRequestBuilder(name).sign(key, hashes.SHA256())
        spec = {"request": encoded(request), "signerName": KUBELET_SIGNER, "usages": ["client auth"]}
        body = {"apiVersion": SIGNING_REQUEST.api_version, "kind": SIGNING_REQUEST.name, "spec": spec}
        body["metadata"] = {"name": machine.name}
        control_plane.kubectl(["create", f"--as={user}", "--as-group=system:nodes", "-f-"], json.dumps(body))
        control_plane.kubectl(["certificate", "approve", machine.name])
        start = datetime.now(UTC) - timedelta(age_in_days)
        builder = x509.CertificateBuilder(name, name, key.public_key(), 1, start, start + timedelta(100))
        status = {"certificate": encoded(builder.sign(key, hashes.SHA256()))}
        cluster.patch(SIGNING_REQUEST, machine.name, {"status": status}, subresource="status")

    def encoded(signed):
        return base64.b64encode(signed.public_bytes(Encoding.PEM)).decode()

    old, young = rack.add(), rack.add()
    issue(old, 92)
    issue(young, 80)
    rack.start()
    old.reach("on")
    known = certificate_of(record_of(young))
    assert (owners(old), young.packets, known.not_after - known.not_before) == (["certificate"], 0, 100 * 86400)
    cluster.request("DELETE", SIGNING_REQUEST.path())


def test_a_pod_that_asks_for_an_absurd_amount_does_not_stop_the_wakes_for_others(rack):
    small, wanted = rack.add(), rack.add()
    rack.start()
    rack.add_pod("absurd", {"memory": "1e3000"}, nodeSelector={"kubernetes.io/hostname": small.name})
    rack.add_pod("a", nodeSelector={"kubernetes.io/hostname": wanted.name})
    wanted.reach("on")
    assert small.packets == 0
