"""The IPMI driver, the modules and the service against OpenIPMI's simulator."""

import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from uuid import UUID

import pytest

from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.client import NODE
from ansible_collections.metalwake.k8s.plugins.module_utils.power.config import Ipmi, PowerConfig, Ssh
from ansible_collections.metalwake.k8s.plugins.module_utils.power.control import PowerControl, PowerReading
from ansible_collections.metalwake.k8s.plugins.module_utils.power.drivers import ipmi as ipmi_driver
from ansible_collections.metalwake.k8s.plugins.module_utils.power.errors import NoAnswer, PowerError, Refused
from ansible_collections.metalwake.k8s.plugins.module_utils.power.secrets import secrets_in
from lab import packages
from lab.host import eventually, free_port

SYSTEM = "27946b59-9e44-4fa7-8e91-f3527a1ef094"
USER, PASSWORD = "admin", "bmc-password"

LAN = """
name "bmc"
set_working_mc 0x20
startlan 1
  addr 127.0.0.1 {port}
  priv_limit admin
  allowed_auths_admin md5
  guid {guid}
endlan
chassis_control "{folder}/chassis"
user 2 true "{user}" "{password}" admin 3 md5
"""
BOARD = """
mc_setbmc 0x20
mc_add 0x20 0 no-device-sdrs 0x23 9 8 0x9f 0x1291 0xf02 persist_sdr
mc_enable 0x20
"""
CHASSIS = """#!/bin/sh
cd "$(dirname "$0")"
case "$*" in
    "get power") echo "power:$(cat power)" ;;
    "set power 1") echo 1 >power; echo "power on" >>log ;;
    "set power 0") echo 0 >power; echo "cut power" >>log ;;
    "set shutdown 1") echo 0 >power; echo "shut down" >>log ;;
esac
"""


class Simulator:
    def __init__(self, folder, port):
        self.port, self._log = port, folder / "log"
        lan = LAN.format(port=port, guid=UUID(SYSTEM).bytes_le.hex(), folder=folder, user=USER, password=PASSWORD)
        for name, text in {"lan": lan, "board": BOARD, "chassis": CHASSIS, "power": "0", "log": ""}.items():
            (folder / name).write_text(text)
        (folder / "chassis").chmod(0o755)
        self._process = subprocess.Popen(["ipmi_sim", "-c", "lan", "-f", "board", "-s", ".", "-n"], cwd=folder)

    def stop(self):
        """The commands that it obeyed."""
        self._process.kill()
        self._process.wait()
        return self._log.read_text().splitlines()


def says_off(power):
    with suppress(PowerError):
        return power.probe() is PowerReading.SWITCH_OFF


@pytest.fixture
def start_bmc(tmp_path_factory):
    packages.require("openipmi")
    started = []

    def start(port=None):
        started.append(Simulator(tmp_path_factory.mktemp("bmc"), port or free_port()))
        eventually(lambda: says_off(machine(started[-1].port)), timeout=20)
        return started[-1]

    yield start
    for simulator in started:
        simulator.stop()


@pytest.fixture
def bmc(start_bmc):
    return start_bmc()


def machine(port, password=PASSWORD, system_uuid=SYSTEM, **options):
    config = PowerConfig(ipmi=Ipmi("127.0.0.1", USER, "password", port, **options), system_uuid=system_uuid)
    return PowerControl(config, lambda name: password)


def test_power_is_cut_only_when_asked_and_nothing_is_sent_twice(bmc):
    power = machine(bmc.port)
    assert power.probe() is PowerReading.SWITCH_OFF
    power.power_on()
    power.power_on()
    assert power.probe() is PowerReading.SWITCH_ON
    power.power_off()
    power.power_off()
    power.power_on()
    power.power_off(force=True)
    assert bmc.stop() == ["power on", "shut down", "power on", "cut power"]


def test_a_bmc_that_rejects_a_soft_shutdown_leaves_it_to_the_guard(bmc, sandbox, monkeypatch):
    # The simulator knows a soft shutdown, so it is asked for the other optional command: a diagnostic interrupt.
    monkeypatch.setattr(ipmi_driver, "_SOFT_SHUTDOWN", 4)
    record = sandbox.enrol()[0]
    (sandbox.folder / "password").write_text(PASSWORD)
    ssh = Ssh("127.0.0.1", record["user"], "power-key", record["host_keys"], sandbox.port)
    config = PowerConfig(ssh=ssh, ipmi=Ipmi("127.0.0.1", USER, "password", bmc.port))
    power = PowerControl(config, secrets_in(sandbox.folder))
    power.power_on()
    power.power_off()
    assert (sandbox.off_mark.exists(), bmc.stop()) == (True, ["power on"])


def test_the_bmc_of_another_machine_is_refused_unless_the_check_is_off(bmc):
    other = SYSTEM.replace("2", "3")
    with pytest.raises(Refused, match=f"belongs to system {SYSTEM}"):
        machine(bmc.port, system_uuid=other).power_on()
    with pytest.raises(PowerError):
        machine(bmc.port, system_uuid=other).probe()
    assert machine(bmc.port, system_uuid=other, verify_identity=False).probe() is PowerReading.SWITCH_OFF
    assert bmc.stop() == []


def test_a_wrong_password_is_a_refusal_that_does_not_show_it(bmc):
    with pytest.raises(Refused, match="password") as refusal:
        machine(bmc.port, "mistyped").power_on()
    assert "mistyped" not in str(refusal.value)


def test_a_bmc_that_dies_gives_no_answer_and_works_again_when_it_is_back(bmc, start_bmc):
    dying = start_bmc()
    dying.stop()
    with ThreadPoolExecutor() as pool:
        attempt = pool.submit(machine(dying.port).power_on)
        assert machine(bmc.port).probe() is PowerReading.SWITCH_OFF
        assert isinstance(attempt.exception(), NoAnswer)
    revived = start_bmc(dying.port)
    machine(revived.port).power_on()
    assert revived.stop() == ["power on"]


def test_many_bmcs_are_asked_side_by_side_and_no_session_is_left_open(start_bmc):
    machines = [machine(start_bmc().port) for each in range(3)]
    with ThreadPoolExecutor(len(machines)) as pool:
        answers = pool.map(lambda power: [power.switch_state() for attempt in range(4)], machines)
        assert list(answers) == [[False] * 4] * len(machines)


def test_the_modules_and_the_service_switch_it(bmc, run, cycle_by_service):
    ipmi = {"host": "127.0.0.1", "port": bmc.port, "user": USER, "password": PASSWORD}
    variables = {"power_command": None, "power_ipmi": ipmi}
    assert run("metalwake.k8s.wake", "wait=none", ansible_port=free_port(), **variables)["changed"]
    cycle_by_service(PowerConfig(ipmi=Ipmi("127.0.0.1", USER, "password", bmc.port), system_uuid=SYSTEM))
    assert "is off" in run("metalwake.k8s.shutdown", **variables)["msg"]
    assert bmc.stop() == ["power on", "shut down"] * 2


def test_shutdown_checks_the_bmc_against_the_node_where_no_hardware_is_remembered(bmc, run, cluster, node):
    cluster.patch(NODE, node, {"status": {"nodeInfo": {"systemUUID": SYSTEM.replace("2", "3")}}}, subresource="status")
    machine(bmc.port).power_on()
    ipmi = {"host": "127.0.0.1", "port": bmc.port, "user": USER, "password": PASSWORD}
    hung = {"ansible_port": free_port(), "power_command": None, "power_ipmi": ipmi}
    assert f"belongs to system {SYSTEM}" in run("metalwake.k8s.shutdown", "force=true", **hung)["msg"]
    assert bmc.stop() == ["power on"]
