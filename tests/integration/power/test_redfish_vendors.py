"""The Redfish driver against a stand-in that answers in the shapes of real BMCs."""

import contextlib
import ssl
import sys

import pytest
import urllib3.connection

from ansible_collections.metalwake.k8s.plugins.module_utils.engine.state import Job, Order, Result
from ansible_collections.metalwake.k8s.plugins.module_utils.engine.worker import Worker
from ansible_collections.metalwake.k8s.plugins.module_utils.power.config import PowerConfig, Redfish, Ssh
from ansible_collections.metalwake.k8s.plugins.module_utils.power.control import PowerControl, PowerReading
from ansible_collections.metalwake.k8s.plugins.module_utils.power.errors import Held, NoAnswer, Refused, Unsupported
from ansible_collections.metalwake.k8s.plugins.module_utils.power.secrets import secrets_in
from ansible_collections.metalwake.k8s.plugins.plugin_utils.components.power import ask_bmcs, enrolled, plan
from lab.certificates import Authority
from lab.host import free_port
from lab.stand_ins.redfish_bmc import SYSTEMS, RedfishBmc
from tests.support import make_machine, make_site, role_settings

OURS, OTHER = "27946b59-9e44-4fa7-8e91-f3527a1ef094", "5b0c5c5e-54a4-4d0c-9f0e-0c3d2f1f6a77"
USUAL = ["On", "ForceOff", "GracefulShutdown", "ForceRestart", "Nmi"]
BUTTON = ["On", "ForceOff", "ForceRestart", "Nmi", "PushPowerButton"]
FORCED = ["On", "ForceOff", "ForceRestart"]


@pytest.fixture
def bmc():
    stand_in = RedfishBmc()
    yield stand_in
    stand_in.close()


def section(bmc):
    return Redfish(bmc.url, "admin", "password", verify_certificate=False)


def machine(bmc, system_uuid=OURS):
    return PowerControl(PowerConfig(redfish=section(bmc), system_uuid=system_uuid), lambda name: "secret")


def variables(bmc, **more):
    return {"power_redfish": {"url": bmc.url, "user": "admin", "password": "x", "verify_certificate": False, **more}}


@pytest.mark.parametrize(
    ("shape", "on", "off"),
    [
        pytest.param({"offered": BUTTON}, "On", "PushPowerButton", id="iLO 4"),
        pytest.param({"offered": [*BUTTON, "GracefulShutdown"]}, "On", "GracefulShutdown", id="iLO 5, iDRAC"),
        pytest.param({"action_info": ["ForceOn", *USUAL]}, "On", "GracefulShutdown", id="OpenBMC, Supermicro"),
        pytest.param({"offered": USUAL, "action_info": USUAL}, "On", "GracefulShutdown", id="Lenovo"),
        pytest.param({"offered": ["On", "GracefulShutdownGracefulRestart"]}, "On", "GracefulShutdown", id="garbled"),
        pytest.param({"offered": "On, ForceOff, PushPowerButton"}, "On", "PushPowerButton", id="one string"),
        pytest.param({"offered": [], "action_info": BUTTON}, "On", "PushPowerButton", id="empty beside ActionInfo"),
        pytest.param({"offered": ["ForceOn", "GracefulShutdown"]}, "ForceOn", "GracefulShutdown", id="ForceOn"),
        pytest.param({"offered": [None, 3]}, "On", "GracefulShutdown", id="nonsense"),
        pytest.param({}, "On", "GracefulShutdown", id="no list"),
    ],
)
def test_it_uses_the_graceful_way_that_there_is_and_nothing_twice(bmc, shape, on, off):
    bmc.add("1", "Off", UUID=OURS.upper(), **shape)
    power = machine(bmc)
    for switch in (power.power_on, power.power_on, power.holds, power.power_off, power.power_off):
        switch()
    assert bmc.resets == [f"1 {on}", f"1 {off}"]


@pytest.mark.parametrize("message_id", ["Base.1.8.PropertyValueNotInList", ""])
def test_a_listed_way_that_is_rejected_leads_to_the_next(bmc, message_id):
    bmc.message_id = message_id
    bmc.add("1", "Off", [*BUTTON, "ForceOn", "GracefulShutdown"])
    bmc.reset_statuses = {"On": 400, "GracefulShutdown": 400}
    machine(bmc).power_on()
    machine(bmc).power_off()
    assert bmc.resets == ["1 On", "1 ForceOn", "1 GracefulShutdown", "1 PushPowerButton"]


@pytest.mark.parametrize("offered", [None, USUAL, BUTTON, [*BUTTON, "GracefulShutdown"]])
@pytest.mark.parametrize(
    ("message_id", "guard_may_take_over"),
    [
        ("Base.1.8.PropertyValueNotInList", True),
        ("Base.1.16.0.ActionParameterValueNotInList", True),
        ("Base.1.0.ActionParameterNotSupported", True),
        ("Base.1.8.ActionNotSupported", False),
        ("Base.1.8.ActionParameterMissing", False),
        ("Base.1.0.MalformedJSON", False),
        ("iLO.0.10.InvalidOperationForSystemState", False),
        ("", False),
    ],
)
def test_a_bmc_that_may_reject_a_power_on_as_well_leaves_its_machine_on(bmc, offered, message_id, guard_may_take_over):
    bmc.add("1", "On", offered)
    bmc.message_id, bmc.reset_statuses = message_id, {"GracefulShutdown": 400, "PushPowerButton": 400}
    with pytest.raises(Refused) as refusal:
        machine(bmc).power_off()
    assert isinstance(refusal.value, Unsupported) is guard_may_take_over


def test_nor_does_a_button_that_may_not_be_pressed_hand_such_a_machine_to_the_guard(bmc):
    bmc.add("1", "On", [*BUTTON, "GracefulShutdown"])
    bmc.message_id, bmc.reset_statuses = "Base.1.0.MalformedJSON", {"GracefulShutdown": 400}
    with pytest.raises(Refused, match="MalformedJSON") as refusal:
        machine(bmc).power_off(again=True)
    assert not isinstance(refusal.value, Unsupported)


@pytest.mark.parametrize(
    ("message_id", "cure"),
    [
        ("Base.v1_4_0.OemLicenseNotPassed", "licence"),
        ("Base.1.8.PasswordChangeRequired", "new password"),
        ("Base.1.8.InsufficientPrivilege", "password and role"),
    ],
)
def test_a_bmc_that_forbids_a_request_says_why(bmc, message_id, cure):
    bmc.message_id, bmc.documents[SYSTEMS] = message_id, 403
    with pytest.raises(Refused, match=cure):
        machine(bmc).probe()


@pytest.mark.parametrize(("trusted", "works"), [("own/ca.crt", True), ("own/bmc.crt", True), ("other/ca.crt", False)])
def test_the_controller_trusts_a_home_made_authority_on_every_python(tmp_path, monkeypatch, trusted, works):
    def strict_as_on_3_13(*arguments, usual=urllib3.connection.create_urllib3_context, **options):
        context = usual(*arguments, **options)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    monkeypatch.setattr(urllib3.connection, "create_urllib3_context", strict_as_on_3_13)
    Authority(tmp_path / "own", has_key_usage=False).issue("bmc", "CN=bmc", [], ["127.0.0.1"])
    Authority(tmp_path / "other")
    with contextlib.closing(RedfishBmc((tmp_path / "own/bmc.crt", tmp_path / "own/bmc.key"))) as bmc:
        bmc.add("1", "On", USUAL, UUID=OURS)
        config, warnings = enrol(bmc, verify_certificate=True, ca_certificate=(tmp_path / trusted).read_text())
    assert (config is not None, "is not trusted" in warnings) == (works, not works)


def test_a_controller_without_the_bmcs_library_still_enrols(bmc, monkeypatch):
    for name in [name for name in sys.modules if ".drivers.redfish" in name]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "redfish", None)
    config, warnings = enrol(bmc)
    assert config.redfish
    assert "lacks the library redfish" in warnings


@pytest.mark.parametrize(("status", "error"), [(403, Refused), (409, Refused), (429, NoAnswer), (503, NoAnswer)])
def test_no_other_failure_leads_to_the_button(bmc, status, error):
    bmc.add("1", "On", [*BUTTON, "GracefulShutdown"])
    bmc.reset_statuses["GracefulShutdown"] = status
    with pytest.raises(error):
        machine(bmc).power_off()
    assert bmc.resets == ["1 GracefulShutdown"]


def test_broken_links_are_borne_with(bmc):
    action = bmc.add("1", "On", action_info=USUAL)["Actions"]["#ComputerSystem.Reset"]
    bmc.documents[f"{SYSTEMS}/1/ResetActionInfo"] = 500
    # Nothing listens there: a link names a path on the BMC, whatever host it gives.
    action["target"] = f"http://127.0.0.1:{free_port()}{action['target']}"
    machine(bmc).power_off()
    del action["target"]
    machine(bmc).power_on()
    assert bmc.resets == ["1 GracefulShutdown", "1 On"]


@pytest.mark.parametrize("state", ["Off", "PoweringOff"])
def test_the_button_is_not_pressed_on_a_machine_that_is_going_off(bmc, state):
    bmc.add("1", state, BUTTON)
    machine(bmc).power_off()
    assert bmc.resets == []


@pytest.mark.parametrize("state", ["PoweringOn", "Unknown", None])
def test_the_button_is_not_pressed_in_doubt(bmc, state):
    bmc.add("1", state, BUTTON)
    with pytest.raises(Refused, match="does not say that it is on"):
        machine(bmc).power_off()
    assert bmc.resets == []


@pytest.mark.parametrize(("offered", "resets"), [(BUTTON, []), (USUAL, ["1 GracefulShutdown"])])
def test_a_machine_that_goes_off_while_its_bmc_is_read_stays_off(bmc, monkeypatch, offered, resets):
    system, read = bmc.add("1", "On", action_info=offered), bmc.read
    bmc.reset_statuses["GracefulShutdown"] = 409

    def go_off_meanwhile(path):
        if path.endswith("ActionInfo"):
            system["PowerState"] = "Off"
        return read(path)

    monkeypatch.setattr(bmc, "read", go_off_meanwhile)
    machine(bmc).power_off()
    assert (bmc.resets, system["PowerState"]) == (resets, "Off")


def test_a_press_that_got_no_answer_is_not_repeated(bmc):
    bmc.add("1", "On", BUTTON)
    bmc.obeys, bmc.reset_statuses = False, {"PushPowerButton": 504}
    worker = Worker("gpu1", machine(bmc), None)
    assert worker.run(Order(Job.POWER_OFF, 0, "")).result is Result.ERROR
    assert "not pressed twice" in worker.run(Order(Job.POWER_OFF, 0, "", again=True)).detail
    assert bmc.resets == ["1 PushPowerButton"]


def test_the_button_never_switches_on_and_so_never_off_where_nothing_else_would(bmc):
    system = bmc.add("1", "On", ["ForceOff", "PushPowerButton"])
    for step in (machine(bmc).holds, machine(bmc).power_off):
        with pytest.raises(Refused, match="neither On nor ForceOn"):
            step()
    system["PowerState"], bmc.reset_statuses = "Off", {"On": 400, "ForceOn": 400}
    with pytest.raises(Refused):
        machine(bmc).power_on()
    assert bmc.resets == ["1 On", "1 ForceOn"]


def test_with_no_graceful_way_and_no_guard_the_check_before_a_drain_fails(bmc):
    bmc.add("1", "On", FORCED)
    with pytest.raises(Refused, match="no graceful shutdown"):
        machine(bmc).holds()


@pytest.mark.parametrize("sibling", [{}, {"UUID": None}, {"UUID": 7}, {"UUID": "0" * 32}, {"UUID": OTHER}])
def test_the_system_is_chosen_by_its_uuid(bmc, sibling):
    bmc.add("HGX_Baseboard_0", "On", **sibling)
    bmc.add("System_0", "Off", UUID=OURS)
    machine(bmc).power_on()
    assert bmc.resets == ["System_0 On"]


@pytest.mark.parametrize("sibling", [403, 404, 500, "no document", {"UUID": OURS, "Actions": None}])
def test_a_sibling_that_cannot_be_read_or_reset_does_not_matter(bmc, sibling):
    bmc.add("dpu", "On")
    bmc.add("host", "Off", UUID=OURS)
    bmc.documents[f"{SYSTEMS}/dpu"] = sibling
    bmc.documents[SYSTEMS]["Members"] += [None, {}, {"@odata.id": f"{SYSTEMS}/host/"}]
    assert machine(bmc).probe() is PowerReading.SWITCH_OFF


def test_it_reads_every_page_and_no_page_twice(bmc):
    bmc.add("1", "On")
    bmc.add("2", "Off", UUID=OURS)
    following = {"Members@odata.nextLink": f"{SYSTEMS}?$skip=1"}
    bmc.documents[f"{SYSTEMS}?$skip=1"] = {"Members": [bmc.documents[SYSTEMS]["Members"].pop()], **following}
    bmc.documents[SYSTEMS] |= following
    assert machine(bmc).probe() is PowerReading.SWITCH_OFF


def test_another_machines_baseboard_is_not_taken_for_lack_of_a_uuid(bmc):
    bmc.add("System_0", "On", UUID=OTHER)
    bmc.add("HGX_Baseboard_0", "On")
    with pytest.raises(Refused, match=rf"System_0 \({OTHER}\), HGX_Baseboard_0 \(no UUID\)"):
        machine(bmc).power_off()
    bmc.documents[f"{SYSTEMS}/System_0"] = 503
    with pytest.raises(NoAnswer):
        machine(bmc).power_off()
    assert bmc.resets == []


def enrol(bmc, *, on_host=None, stored=None, **redfish):
    """The role's controller tasks for a host that was reached. Returns its config, and the warnings."""
    record = {"user": "ann", "host_keys": ["ssh-ed25519 AAAA"], "armed": [], **(on_host or {})}
    known = {**variables(bmc, **redfish), "__power_guard": {"record": record}}
    host = make_machine("gpu1", may_sleep=True, variables=known, hardware={"system_uuid": OURS}, records=stored)
    site = make_site([host])
    bmcs, warnings = ask_bmcs(site)
    known["__power_chosen"] = {"bmcs": bmcs}
    assert bmc.resets == []
    return enrolled(site).get("gpu1"), " ".join(warnings + plan(site, role_settings("power")).warnings)


@pytest.mark.parametrize(
    ("system", "words"),
    [
        ({"UUID": OTHER}, f"belongs to system {OTHER}"),
        ({"Actions": {}}, "offers no reset"),
        ({"offered": ["ForceOff", "PushPowerButton"]}, "neither On nor ForceOn"),
    ],
)
def test_enrolment_leaves_out_a_machine_whose_bmc_would_fail_it(bmc, system, words):
    bmc.add("1", "On", **system)
    config, warnings = enrol(bmc)
    assert config is None
    assert "gpu1 will not sleep" in warnings
    assert words in warnings


def test_enrolment_needs_one_graceful_way_of_the_bmc_and_the_guard(bmc):
    system, no_systemd = bmc.add("1", "On", FORCED), {"missing_program": "systemctl"}
    assert enrol(bmc)[0].ssh
    config, warnings = enrol(bmc, on_host=no_systemd)
    assert (config, "no way to shut down cleanly" in warnings) == (None, True)
    system["Actions"]["#ComputerSystem.Reset"]["ResetType@Redfish.AllowableValues"] = BUTTON
    assert enrol(bmc, on_host=no_systemd)[0].redfish


def test_enrolment_remembers_one_system_of_several_also_while_the_bmc_is_silent(bmc):
    bmc.add("Node1", "On", UUID=OTHER)
    bmc.add("Node2", "On", UUID=OURS)
    config, warnings = enrol(bmc)
    assert (config.redfish.system, warnings) == ("Node2", "")
    bmc.documents[SYSTEMS] = 503
    for address, system in ((bmc.url, "Node2"), ("https://127.0.0.1:1", "")):
        found = {"address": address, "problem": "", "shuts_down": True, "system": "Node2"}
        config, warnings = enrol(bmc, stored={"power": {"bmc": found}})
        assert (config.redfish.system, "could not be checked" in warnings) == (system, True)


def test_the_guard_takes_over_only_from_a_bmc_that_could_wake_the_machine(bmc, sandbox):
    record = sandbox.enrol()[0]
    (sandbox.folder / "password").write_text("secret")
    ssh = Ssh("127.0.0.1", record["user"], "power-key", record["host_keys"], sandbox.port)
    power = PowerControl(PowerConfig(ssh=ssh, redfish=section(bmc)), secrets_in(sandbox.folder))
    system = bmc.add("1", "On", FORCED)
    bmc.documents[f"{SYSTEMS}/1"] = 503
    with pytest.raises(NoAnswer):
        power.power_off()
    assert not sandbox.off_mark.exists()
    bmc.documents[f"{SYSTEMS}/1"] = system
    power.power_off()
    assert (sandbox.off_mark.exists(), bmc.resets) == (True, [])
    sandbox.start("ceph-mon")
    with pytest.raises(Held, match="Ceph monitor"):
        power.power_off()


def test_shutdown_falls_back_on_its_login_and_with_none_refuses_before_the_drain(
    bmc, sandbox, run, monkeypatch, add_pod
):
    system, read = bmc.add("1", "On", FORCED), bmc.read

    def follow_the_sandbox(path):
        system["PowerState"] = "Off" if sandbox.off_mark.exists() else "On"
        return read(path)

    monkeypatch.setattr(bmc, "read", follow_the_sandbox)
    host = {"power_command": None, **variables(bmc)}
    add_pod("work")
    hung = run("metalwake.k8s.shutdown", "force=true", ansible_port=free_port(), **host)
    assert "no graceful shutdown" in hung["msg"]
    result = run("metalwake.k8s.shutdown", **host)
    assert ("is off" in result["msg"], len(result["evicted"]), bmc.resets) == (True, 1, [])
