"""`site.yml` and `apply` take over what the release installed.

Only the always-on host answers, so all that the run knows of the others comes from the release's records.
"""

import base64
import json
import socket
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from tests.released import stored, surface
from tests.released.stored import NAMESPACE, taints
from tests.released.surface import broken, load

RELEASED = stored.read("installation")
NODES = {node["metadata"]["name"]: node for node in RELEASED["nodes"]}
OBJECTS = {(obj["kind"], obj["metadata"]["name"]): obj for obj in RELEASED["objects"]}
SLEEPERS = ["gpu1", "gpu2", "intel1"]
CORE, APPS = f"/api/v1/namespaces/{NAMESPACE}", f"/apis/apps/v1/namespaces/{NAMESPACE}"
GPU_FAULT = ("metalwake.io/gpu-fault", "NoSchedule")

SSH = """#!/bin/sh
case "$*" in *base1-login*) ;; *) exit 255 ;; esac
case "$(cat)" in *modules.hardware_facts*) cat "$(dirname "$0")/facts" ;; *) echo '{"changed": false}' ;; esac
"""

_KEY = Ed25519PrivateKey.generate().private_bytes(Encoding.PEM, PrivateFormat.OpenSSH, NoEncryption())
SECRET = base64.b64encode(_KEY).decode()


def record(name):
    return json.loads(OBJECTS["ConfigMap", name]["data"]["record.json"])["data"]


def members_of(name):
    return [obj for obj in RELEASED["objects"] if obj["metadata"]["labels"].get("metalwake.io/set") == name]


def amd_machine():
    """The lab has no AMD card, so this is its Intel machine with another card and identity, and with no label yet."""
    ids = NODES["intel1"]["status"]["nodeInfo"]
    text = json.dumps([NODES["intel1"], OBJECTS["ConfigMap", "hardware.intel1"]])
    swaps = {"intel": "amd", "i915": "amdgpu", ids["machineID"]: "a" * 32, ids["systemUUID"][:8]: "a" * 8}
    for old, new in swaps.items():
        text = text.replace(old, new)
    node, hardware = json.loads(text)
    return [node | {"metadata": {"name": "amd1"}, "spec": {}}, hardware]


def write_ssh(folder):
    """An `ssh` that runs nothing. It gives base1's hardware to the module that asks, and "no change" to the others."""
    hardware = record("hardware.base1")["hardware"]
    hardware["tun"]["loaded"] = True
    for nic in hardware["nics"]:
        nic["wake_on_lan"]["enabled"] = False
    result = {"changed": False, "ansible_facts": {"metalwake_hardware": hardware}, "tun_loads_at_boot": True}
    (folder / "facts").write_text(json.dumps(result))
    (folder / "ssh").write_text(SSH)
    (folder / "ssh").chmod(0o755)
    return str(folder / "ssh")


def hosts(port):
    """Each variable that may differ between hosts does. Every address in them is `port` on loopback."""
    bmc = {"user": "operator", "password": "none"}
    return {
        "base1": {
            "metalwake_node_name": "base1",
            "metalwake_wake_sleepers": True,
            "power_control_plane_groups": ["masters"],
            "power_off_command": ["true"],
            "power_ssh_user": "somebody",
            "power_ssh_host": "127.0.0.1",
            "power_ssh_port": port,
            "power_source": "127.0.0.1",
            "power_mac": "02:00:00:00:00:01",
            "power_secure_on": "00:00:00:00:00:01",
            "power_ipmi": {"host": "127.0.0.1", "port": port, **bmc},
            "gpu_health_expected_gpus": 1,
        },
        "amd1": {"power_redfish": {"url": f"https://127.0.0.1:{port}", **bmc}},
        "gpu1": {"gpu_shared_across_max_pods": 2, "gpu_health_expected_nvlinks": 2, "power_ignore_holds": ["login"]},
        "gpu2": {"gpu_shared_across_max_pods": 2, "autoscaler_idle_watts": 120},
        "intel1": {"gpu_shared_across_max_pods": 3, "power_command": {"status": ["echo", "off"]}},
    }


def finish_rollouts(api):
    """In place of the controllers and kubelets. DaemonSets get no pods."""
    for plural in ("daemonsets", "deployments"):
        for workload in api.get(f"{APPS}/{plural}")["items"]:
            name, generation = workload["metadata"]["name"], workload["metadata"]["generation"]
            if workload["status"].get("observedGeneration") == generation:
                continue
            status = {"observedGeneration": generation}
            if plural == "deployments":
                template = workload["spec"]["template"]
                metadata = {**template["metadata"], "name": f"{name}-{generation}", "namespace": NAMESPACE}
                running = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
                pod = {"apiVersion": "v1", "kind": "Pod", **template, "metadata": metadata, "status": running}
                stored.restore(api, pod)
                status |= dict.fromkeys(("replicas", "updatedReplicas", "readyReplicas", "availableReplicas"), 1)
            api.patch(f"{APPS}/{plural}/{name}/status", {"status": status})


@pytest.fixture(scope="module")
def installed(api):
    for node in stored.read("installation")["nodes"]:
        stored.restore(api, stored.bring_forward(node, RELEASED["captured_at"]))
    for obj in (*RELEASED["objects"], *amd_machine()):
        # Of a Secret, only the names of its entries were kept.
        stored.restore(api, obj | {"data": dict.fromkeys(obj["data"], SECRET)} if obj["kind"] == "Secret" else obj)


@pytest.fixture(scope="module")
def upgraded(api, installed, tmp_path_factory):
    """Since the release, the user has dropped a label rule, the taint for GPU faults and the descheduler."""
    folder = tmp_path_factory.mktemp("site")
    with ExitStack() as stack, ThreadPoolExecutor(1) as pool:

        def deaf_port(kind=socket.SOCK_STREAM):
            held = stack.enter_context(socket.socket(type=kind))
            held.bind(("127.0.0.1", 0))
            return held.getsockname()[1]

        shared = {
            "ansible_host": "127.0.0.1",
            "ansible_ssh_executable": write_ssh(folder),
            "ansible_user": "{{ inventory_hostname }}-login",
            "ansible_become": False,
            "ansible_python_interpreter": "none",
            "metalwake_wait_timeout": 60,
            "autoscaler_groups": [{"name": "frugal", "hosts": ["intel1"]}],
            "descheduler_enabled": False,
            "gpu_health_check_tun": True,
        }
        packets = {"power_broadcast": "127.0.0.1", "power_port": deaf_port(socket.SOCK_DGRAM)}
        own = {name: {**variables, "ansible_port": deaf_port()} for name, variables in hosts(deaf_port()).items()}
        inventory = {
            "all": {"hosts": own, "vars": shared},
            "may_sleep": {"hosts": dict.fromkeys(SLEEPERS), "vars": packets},
        }
        (folder / "inventory.json").write_text(json.dumps(inventory))
        command = ["ansible-playbook", "metalwake.k8s.site", f"--inventory={folder}/inventory.json"]
        run = pool.submit(surface.output_of, *command, KUBECONFIG=str(api.kubeconfig))
        while not wait([run], timeout=0.1).done:
            finish_rollouts(api)
        run.result()
    return inventory


def node(api, name):
    return api.get(f"/api/v1/nodes/{name}")


def files_given_to(api, plural):
    """The text of every ConfigMap that these workloads mount, but for the services' own code."""
    specs = json.dumps([workload["spec"]["template"]["spec"]["volumes"] for workload in api.get(plural)["items"]])
    mounted = (one for one in api.get(f"{CORE}/configmaps")["items"] if f'"{one["metadata"]["name"]}"' in specs)
    return "\n".join(text for one in mounted for key, text in one.get("data", {}).items() if not key.endswith(".py"))


def test_variables_that_could_differ_between_hosts_still_can(upgraded):
    differing = {name for variables in upgraded["all"]["hosts"].values() for name in variables}
    assert differing | upgraded["may_sleep"]["vars"].keys() >= set(load("surface/roles")["per_host"])


@pytest.mark.parametrize("name", NODES)
def test_our_labels_stay_and_that_of_a_dropped_rule_goes(api, upgraded, name):
    before, after = dict(NODES[name]["metadata"]["labels"]), node(api, name)["metadata"]["labels"]
    before.pop("example.org/vendor", None)
    assert broken(before, after) == []
    assert "example.org/vendor" not in after


def test_a_new_machine_gets_labels_of_the_same_names(api, upgraded):
    labels = {"tun": "true", "amd-gpu": "true", "amd-gpu-count": "1", "amd-gpu-model": "0x4680"}
    assert broken({f"metalwake.io/{k}": v for k, v in labels.items()}, node(api, "amd1")["metadata"]["labels"]) == []


@pytest.mark.parametrize("name", SLEEPERS)
def test_a_machine_that_is_off_keeps_its_marks_but_for_the_taint_that_was_switched_off(api, upgraded, name):
    before, after = NODES[name], node(api, name)
    assert taints(before) - taints(after) == taints(before) & {GPU_FAULT}
    assert after["spec"].get("unschedulable") == before["spec"].get("unschedulable")
    assert after["metadata"]["annotations"].keys() >= before["metadata"]["annotations"].keys()


@pytest.mark.parametrize("name", SLEEPERS)
def test_the_autoscaler_is_told_what_the_records_hold(api, upgraded, name):
    power, hardware = record(f"power.{name}"), record(f"hardware.{name}")["hardware"]
    facts = [*power["armed"], *power["host_keys"], hardware["machine_id"], hardware["system_uuid"]]
    config = files_given_to(api, f"{APPS}/deployments")
    assert [fact for fact in facts if fact not in config] == []


def test_the_power_off_key_is_kept(api, upgraded):
    released = OBJECTS["Secret", "metalwake-power-key"]["data"]
    assert broken(dict.fromkeys(released, SECRET), api.get(f"{CORE}/secrets/metalwake-power-key")["data"]) == []


def test_a_missing_gpu_is_still_expected(api, upgraded):
    name = "metalwake-gpu-health-expectations"
    before, after = OBJECTS["ConfigMap", name]["data"], api.get(f"{CORE}/configmaps/{name}")["data"]
    assert json.loads(after["gpu2"])["gpus"] == json.loads(before["gpu2"])["gpus"] == 2


def test_the_detector_is_given_the_same_conditions_and_reasons(api, upgraded):
    monitors = files_given_to(api, f"{APPS}/daemonsets")
    conditions = load("surface/conditions")
    assert [word for name in conditions for word in (name, *conditions[name]) if f'"{word}"' not in monitors] == []


def test_a_role_removes_what_its_index_lists(api, upgraded):
    members = members_of("metalwake-descheduler")
    assert {"ClusterRole", "ConfigMap", "Deployment"} <= {obj["kind"] for obj in members}
    assert [obj["metadata"]["name"] for obj in members if stored.exists(api, obj)] == []


def test_apply_prunes_the_objects_and_fields_of_a_users_set(api, installed):
    kept = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "kept"}, "data": {"new": "value"}}
    call = ["localhost", "-m", "metalwake.k8s.apply", "-a", json.dumps({"name": "mine", "definitions": [kept]})]
    surface.output_of("ansible", *call, KUBECONFIG=str(api.kubeconfig))
    assert not any(stored.exists(api, OBJECTS[kind, "dropped"]) for kind in ("ConfigMap", "ClusterRole"))
    assert api.get("/api/v1/namespaces/default/configmaps/kept")["data"] == kept["data"]
