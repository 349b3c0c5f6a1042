"""The Redfish driver, the modules and the service against sushy-tools, over TLS and with a password."""

import threading

import bcrypt
import pytest
from flask import request
from sushy_tools.emulator import main as emulator
from sushy_tools.emulator.resources.systems import fakedriver
from werkzeug.serving import make_server

from ansible_collections.metalwake.k8s.plugins.module_utils.power.config import PowerConfig, Redfish
from ansible_collections.metalwake.k8s.plugins.module_utils.power.control import PowerControl, PowerReading
from ansible_collections.metalwake.k8s.plugins.module_utils.power.errors import NoAnswer, PowerError, Refused
from lab.certificates import Authority
from lab.host import free_port

FIRST, SECOND = "27946b59-9e44-4fa7-8e91-f3527a1ef094", "5b0c5c5e-54a4-4d0c-9f0e-0c3d2f1f6a77"


class Simulator:
    def __init__(self, folder):
        self.resets = []
        self.offers_graceful, self.busy = True, False
        Authority(folder).issue("bmc", "CN=bmc", [], ["127.0.0.1"])
        self.authority = (folder / "ca.crt").read_text()
        (folder / "users").write_text(f"admin:{bcrypt.hashpw(b'bmc-password', bcrypt.gensalt(4)).decode()}\n")
        emulator.app.configure(
            extra_config={
                "SUSHY_EMULATOR_FAKE_DRIVER": True,
                "SUSHY_EMULATOR_FEATURE_SET": "minimum",
                "SUSHY_EMULATOR_STATE_DIR": str(folder),
                "SUSHY_EMULATOR_AUTH_FILE": str(folder / "users"),
                "SUSHY_EMULATOR_FAKE_SYSTEMS": [
                    {"uuid": uuid, "name": uuid[:4], "power_state": "Off", "nics": []} for uuid in (FIRST, SECOND)
                ],
            }
        )
        emulator.app.after_request(self._observe)
        tls = (str(folder / "bmc.crt"), str(folder / "bmc.key"))
        self.server = make_server("127.0.0.1", 0, emulator.app, ssl_context=tls)
        threading.Thread(target=self.server.serve_forever, daemon=True).start()

    def _observe(self, response):
        if request.method == "POST":
            self.resets.append((request.path.split("/")[4], request.json["ResetType"]))
            response.status_code = 503 if self.busy else response.status_code
        elif not self.offers_graceful:
            response.set_data(response.get_data().replace(b'"GracefulShutdown",', b""))
        return response

    def machine(self, password="bmc-password", system_uuid=SECOND, **options):
        usual = {"url": f"https://127.0.0.1:{self.server.port}", "ca_certificate": self.authority}
        section = Redfish(user="admin", password_file="password", **{**usual, **options})
        return PowerControl(PowerConfig(redfish=section, system_uuid=system_uuid), lambda name: password)


@pytest.fixture(scope="module")
def simulator(tmp_path_factory):
    simulator = Simulator(tmp_path_factory.mktemp("redfish"))
    yield simulator
    simulator.server.shutdown()


@pytest.fixture
def bmc(simulator, monkeypatch):
    # The emulator would take up to 11 seconds over each change.
    monkeypatch.setattr(fakedriver.random, "randint", lambda low, high: 0)
    simulator.machine().power_off(force=True)
    simulator.resets, simulator.offers_graceful, simulator.busy = [], True, False
    return simulator


def test_it_finds_its_system_by_uuid_and_cuts_power_only_when_asked(bmc):
    power = bmc.machine()
    assert power.probe() is PowerReading.SWITCH_OFF
    power.power_on()
    power.power_on()
    assert power.probe() is PowerReading.SWITCH_ON
    power.power_off()
    power.power_on()
    power.power_off(force=True)
    assert bmc.resets == [(SECOND, kind) for kind in ("On", "GracefulShutdown", "On", "ForceOff")]


def test_graceful_does_not_become_forced_where_only_forced_is_offered(bmc):
    bmc.machine().power_on()
    bmc.offers_graceful = False
    with pytest.raises(Refused, match="does not offer GracefulShutdown"):
        bmc.machine().power_off()
    assert bmc.machine().probe() is PowerReading.SWITCH_ON


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"ca_certificate": ""}, "is not trusted"),
        ({"ca_certificate": "/a/path/and/not/the/text"}, "PEM"),
        ({"password": "mistyped"}, "check the password"),
        ({"system": FIRST}, f"belongs to system {FIRST}"),
        ({"system": "missing"}, "answered 404"),
        ({"system_uuid": ""}, "cannot tell which system"),
    ],
)
def test_refusals_name_the_cause_and_switch_nothing(bmc, options, message):
    with pytest.raises(Refused, match=message):
        bmc.machine(**options).power_on()
    assert bmc.resets == []


@pytest.mark.filterwarnings("ignore:Unverified HTTPS")
def test_the_checks_can_be_waived(bmc):
    waived = {"verify_certificate": False, "verify_identity": False}
    assert bmc.machine(ca_certificate="", system=FIRST, **waived).probe() is PowerReading.SWITCH_OFF


def test_a_dead_bmc_gives_no_answer(bmc):
    power = bmc.machine(url=f"https://127.0.0.1:{free_port()}")
    with pytest.raises(PowerError):
        power.probe()
    with pytest.raises(NoAnswer):
        power.power_off()


def test_a_server_error_does_not_show_that_the_machine_stays_on(bmc):
    bmc.machine().power_on()
    bmc.busy = True
    with pytest.raises(NoAnswer, match="503"):
        bmc.machine().power_off()


def test_the_modules_and_the_service_switch_it(bmc, run, cycle_by_service):
    where = {"url": f"https://127.0.0.1:{bmc.server.port}", "ca_certificate": bmc.authority, "system": SECOND}
    variables = {"power_command": None, "power_redfish": {**where, "user": "admin", "password": "bmc-password"}}
    assert run("metalwake.k8s.wake", "wait=none", ansible_port=free_port(), **variables)["changed"]
    cycle_by_service(PowerConfig(redfish=Redfish(user="admin", password_file="password", **where)))
    assert "is off" in run("metalwake.k8s.shutdown", **variables)["msg"]
    assert bmc.resets == [(SECOND, "On"), (SECOND, "GracefulShutdown")] * 2
