"""The lab itself. What other tests show on it means little unless these hold."""

import json
import socket
import uuid

import pytest

from ansible_collections.metalwake.k8s.plugins.plugin_utils.images import default_images
from lab import programs
from lab.errors import LabError
from lab.host import eventually, run
from lab.layout import BROADCAST, MACHINES, WORKLOAD_IMAGE
from lab.network import magic_pattern


def send_magic_packet(machine):
    """Returns once the machine has acted on it."""
    before = machine.magic_packets
    with socket.socket(type=socket.SOCK_DGRAM) as sender:
        sender.setsockopt(socket.SOL_SOCKET, socket.SO_BROADCAST, 1)
        sender.sendto(magic_pattern(machine.mac), (BROADCAST, 9))
    eventually(lambda: machine.magic_packets == before + 1, 120)


@pytest.fixture
def awake(awake):
    """Also hands the machine back switched on, since it may be unarmed."""
    taken = []

    def take(name):
        taken.append(name)
        return awake(name)

    yield take
    for name in taken:
        awake(name)


@pytest.fixture
def kubectl(lab):
    namespace = f"lab-{uuid.uuid4().hex[:8]}"
    lab.kubectl("create", "namespace", namespace)
    eventually(lambda: lab.kubectl("get", "serviceaccounts", "-n", namespace), 120)
    yield lambda *arguments: lab.kubectl("--namespace", namespace, *arguments)
    lab.kubectl("delete", "namespace", namespace, "--wait=false")


def start_pod(kubectl, name, machine, script, image=WORKLOAD_IMAGE, options=(), **spec):
    overrides = json.dumps({"spec": {"nodeName": machine.name, "terminationGracePeriodSeconds": 0, **spec}})
    kubectl("run", name, f"--image={image}", f"--overrides={overrides}", *options, "--", "sh", "-c", script)
    kubectl("wait", f"pod/{name}", "--for=condition=Ready", "--timeout=120s")


def test_the_site_has_no_route_out(lab):
    links = json.loads(run("ip", "-json", "link"))
    assert {link["ifname"] for link in links} <= {"lo", "lan", "listener", *(spec.name for spec in MACHINES)}
    assert "default" not in run("ip", "route", "show", "table", "all")


def test_ansible_reaches_a_machine_as_a_user_who_can_become_root(awake):
    awake("base1")
    assert "(lab)" in run("ansible", "base1", "-a", "id")
    assert "(root)" in run("ansible", "base1", "--become", "-a", "id")


def test_a_machine_boots_cleanly_and_cannot_change_the_hosts_kernel(awake):
    machine = awake("base1")
    assert machine.run("systemctl", "--failed", "--no-legend") == ""
    assert machine.run("find", "/proc/sys/vm", "/proc/sys/kernel", "/proc/sys/fs", "/sys/kernel", "-writable") == ""


def test_a_reader_of_the_kernel_log_waits(awake):
    assert awake("base1").run("sh", "-c", "timeout 0.3 cat /dev/kmsg; echo $?") == "124\n"


def test_only_root_reads_the_wake_setting_but_anyone_the_permanent_address(awake):
    machine = awake("base1")
    assert "Supports Wake-on: pumbg" in machine.run("ethtool", "eth0")
    assert "Wake-on" not in machine.run("runuser", "-u", "lab", "--", "ethtool", "eth0")
    assert machine.mac in machine.run("runuser", "-u", "lab", "--", "ethtool", "--show-permaddr", "eth0")


def test_pods_reach_each_other_across_machines_through_a_service(awake, kubectl):
    start_pod(kubectl, "server", awake("gpu1"), "echo hello | tee /tmp/index.html; httpd -f -p 80 -h /tmp")
    kubectl("expose", "pod", "server", "--port=80")
    address = kubectl("get", "service", "server", "--output=jsonpath={.spec.clusterIP}")
    start_pod(kubectl, "client", awake("base1"), "sleep inf")
    fetch = f"for try in $(seq 40); do timeout 2 wget -qO- {address} && exit; sleep 1; done; exit 1"
    assert kubectl("exec", "client", "--", "sh", "-c", fetch) == "hello\n"
    assert kubectl("logs", "server") == "hello\n"
    assert kubectl("exec", "client", "--", "cat", "/sys/class/drm/card0/device/vendor") == "0x1a03\n"


def test_a_python_pod_gets_wheels_from_the_site_and_the_driver_from_the_nvidia_runtime(lab, awake, kubectl, request):
    runtime_class = {"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": "lab-test"}}
    lab.kubectl("apply", "--filename=-", stdin=json.dumps({**runtime_class, "handler": "nvidia"}))
    request.addfinalizer(lambda: lab.kubectl("delete", "runtimeclass", "lab-test"))
    machine = awake("gpu2")
    image = default_images(programs.kubernetes_minor())["python"]
    start_pod(
        kubectl, "gpu", machine, "sleep inf", image, ["--env=NVIDIA_VISIBLE_DEVICES=all"], runtimeClassName="lab-test"
    )
    start_pod(kubectl, "plain", machine, "sleep inf", image, runtimeClassName="lab-test")
    machine.nvml.set(0, temperature=57)

    kubectl("exec", "gpu", "--", "python", "-m", "pip", "install", "--target=/tmp/site", "nvidia-ml-py")
    script = "from pynvml import *; nvmlInit(); print(nvmlDeviceGetTemperature(nvmlDeviceGetHandleByIndex(0), 0))"
    assert kubectl("exec", "gpu", "--", "env", "PYTHONPATH=/tmp/site", "python", "-c", script) == "57\n"
    with pytest.raises(LabError, match="cannot open shared object"):
        kubectl("exec", "plain", "--", "python", "-c", "import ctypes; ctypes.CDLL('libnvidia-ml.so.1')")


def test_an_unarmed_machine_stays_off(awake):
    machine = awake("intel1")
    machine.run("ethtool", "--change", "eth0", "wol", "d")
    machine.cut_power()
    send_magic_packet(machine)
    assert not machine.is_on
    with pytest.raises(OSError, match=r"No route to host|timed out"):
        socket.create_connection((machine.address, 22), timeout=1)


def test_an_armed_machine_wakes_on_a_packet_that_arrives_unless_it_is_broken(lab, awake):
    machine = awake("intel1")
    boots = machine.boots
    machine.run("ethtool", "--change", "eth0", "wol", "g")
    machine.press_power_button()
    machine.wait_off()

    machine.drop_packets(1)
    send_magic_packet(machine)
    assert not machine.is_on
    machine.fail_to_boot()
    send_magic_packet(machine)
    assert not machine.is_on
    machine.fail_to_boot(False)
    send_magic_packet(machine)
    assert machine.boots == boots + 1
    lab.wait_ready("intel1")


def test_a_machine_comes_back_from_a_reboot(lab, awake):
    machine = awake("intel1")
    boots = machine.boots
    machine.run("systemd-run", "--on-active=1", "--timer-property=AccuracySec=10ms", "systemctl", "reboot")
    eventually(lambda: machine.boots == boots + 1, 120)
    lab.wait_ready("intel1")


@pytest.mark.slow
def test_a_wait_for_nodes_outlasts_an_api_outage(lab, awake):
    machine = awake("base1")
    lab.stop_api()
    assert not machine.is_ready
    lab.start_api()
    lab.wait_ready("base1")
