"""What the role renders, run as plain processes under its own RBAC, with the stand-in or the real Cluster Autoscaler."""

import json
import os
import sys
from pathlib import Path

import pytest

from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.client import DEPLOYMENT, NODE, POD, Kind
from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.nodes import is_ready, taints
from ansible_collections.metalwake.k8s.plugins.module_utils.errors import MetalwakeError
from ansible_collections.metalwake.k8s.plugins.module_utils.names import AUTOSCALER_APP, gpu_label
from ansible_collections.metalwake.k8s.plugins.module_utils.power.config import parse_config
from ansible_collections.metalwake.k8s.plugins.plugin_utils.components import autoscaler
from ansible_collections.metalwake.k8s.plugins.plugin_utils.install import realize
from ansible_collections.metalwake.k8s.plugins.plugin_utils.site import Machine, Plan
from tests.autoscaler_rack import free_port
from tests.support import eventually, make_hardware, make_site, role_settings

NVIDIA, INTEL = "nvidia.com/gpu", "gpu.intel.com/i915"
ACCOUNT = Kind("v1", "ServiceAccount", "serviceaccounts", namespaced=True)
REAL = Path(os.environ.get("METALWAKE_UPSTREAM_DIR", "/nonexistent"), "cluster-autoscaler")
PROGRAMS = {"stand-in": [sys.executable, "-m", "lab.stand_ins.cluster_autoscaler"]}
PROGRAMS |= {"real": [REAL]} if REAL.is_file() else {}


def run_as_the_pod(rack, control_plane, namespace, plan):
    """Start the service, and return Cluster Autoscaler's flags."""
    by_name = {(obj["kind"], obj["metadata"]["name"]): obj for obj in plan.objects}
    for name, text in by_name["ConfigMap", AUTOSCALER_APP]["data"].items():
        (rack.folder / name).write_text(text.replace("unix:///run/metalwake/provider.sock", rack.address))
    token = rack.cluster.request("POST", ACCOUNT.path(AUTOSCALER_APP, namespace, "token"), body={"spec": {}})
    rack.kubeconfig = rack.folder / "kubeconfig"
    rack.kubeconfig.write_text(
        control_plane.kubeconfig.read_text().replace(control_plane.admin_token, token["status"]["token"])
    )
    rack.start()
    flags = by_name["Deployment", AUTOSCALER_APP]["spec"]["template"]["spec"]["containers"][1]["args"]
    return [*(flag.replace("/etc/metalwake", str(rack.folder)) for flag in flags), f"--kubeconfig={rack.kubeconfig}"]


@pytest.mark.parametrize("program", PROGRAMS)
def test_install_sleep_wake_and_remove(program, rack, cluster, control_plane, namespace, monkeypatch):
    rack.add("base", on=True, taints=[{"key": "example.com/no-work", "effect": "NoSchedule"}])
    nvidia = [
        rack.add("nvidia", on=True, devices={NVIDIA: "1"}, labels={gpu_label("nvidia"): "true"}) for _ in range(3)
    ]
    intel = rack.add("intel", on=True, devices={INTEL: "1"}, labels={gpu_label("intel"): "true"})
    sleepers = [*nvidia, intel]
    power = {one.name: parse_config(one.power, one.name) for one in sleepers}
    monkeypatch.setattr(autoscaler, "enrolled", lambda site: power)
    quick = {"scan_interval": 1, "unneeded_time": 1, "delay_after_add": 0, "health_port": free_port()}
    settings = role_settings("autoscaler", **quick, extra_args=["--node-delete-delay-after-taint=0s"])

    def site():
        machines = [Machine(one.node, make_hardware(one.name), one.name) for one in rack.machines]
        return make_site(machines, cluster, namespace=namespace)

    def install():
        plan = autoscaler.plan(site(), settings)
        return plan, realize(site(), "autoscaler", plan).changes

    flags = run_as_the_pod(rack, control_plane, namespace, install()[0])
    # No kubelet runs the Deployment's pod, so none would confirm its end.
    cluster.patch(DEPLOYMENT, AUTOSCALER_APP, {"spec": {"replicas": 0}}, namespace)
    first = rack.spawn("cluster-autoscaler", *PROGRAMS[program], *flags)
    for machine in sleepers:
        machine.reach("asleep")
        machine.boot_seconds = 4
    assert [change.subject for change in install()[1]] == [f"Deployment {namespace}/{AUTOSCALER_APP}"]
    with pytest.raises(MetalwakeError, match=f"{intel.name}.* asleep"):
        autoscaler.before_removal(site(), dry_run=False)

    first.kill()
    first.wait()
    rack.spawn("cluster-autoscaler", *PROGRAMS[program], *flags)
    wanted = {"a": NVIDIA, "b": NVIDIA, "c": INTEL}
    for pod, resource in wanted.items():
        rack.add_pod(pod, {resource: "1", "cpu": "3"})
    eventually(lambda: all(map(rack.node_of, wanted)), timeout=120)
    assert (sorted(one.boots for one in nvidia), intel.boots) == ([0, 1, 1], 1)
    cluster.delete(POD, "c", "default")
    intel.reach("asleep")
    assert sum(one.is_on for one in nvidia) == 2
    assert "forbidden" not in rack.log("cluster-autoscaler") + rack.log("service")

    rack.stop_programs()
    for machine in sleepers:
        machine.boot_seconds = 0
        machine.switch_on()
    eventually(lambda: all(map(is_ready, cluster.list(NODE))))
    assert autoscaler.before_removal(site(), dry_run=False)
    realize(site(), "autoscaler", Plan())
    for node in cluster.list(NODE):
        marks = json.dumps([node["metadata"].get("annotations"), taints(node)]).lower()
        assert ("metalwake" in marks, "autoscaler" in marks, "unschedulable" in node["spec"]) == (False, False, False)
