"""The node's side with made-up cards. The lab's tests run it with systemd."""

import errno
import json
import subprocess
import sys

import pytest

from ansible_collections.metalwake.k8s.plugins.module_utils.errors import MetalwakeError
from ansible_collections.metalwake.k8s.plugins.module_utils.hardware.ethtool import MAGIC, SECURE_ON
from ansible_collections.metalwake.k8s.plugins.module_utils.power.node import arming, enrolment, guard, wol_unit
from ansible_collections.metalwake.k8s.plugins.module_utils.power.node.files import Files, read_settings
from ansible_collections.metalwake.k8s.plugins.module_utils.power.node.program import pack

MACS = {"eno1": "00:00:5e:00:53:01", "eno2": "00:00:5e:00:53:02", "sfp": "00:00:5e:00:53:03"}


@pytest.fixture
def systemctl(monkeypatch):
    """The verbs that it was given."""
    verbs = []

    def run(words, accept=()):
        verbs.append(words[1])
        return "active"

    monkeypatch.setattr(wol_unit, "run", run)
    return verbs


@pytest.fixture
def modes(monkeypatch, tmp_path, systemctl):
    """Each card's enabled modes. `sfp` supports none."""
    enabled = {"eno1": SECURE_ON, "eno2": MAGIC}

    def read(name):
        if name not in enabled:
            raise OSError(errno.EOPNOTSUPP, "not supported")
        return MAGIC | SECURE_ON, enabled[name]

    (tmp_path / "run/systemd/system").mkdir(parents=True)
    nics = [{"name": name, "mac": mac, "link_up": True, "addresses": []} for name, mac in MACS.items()]
    monkeypatch.setattr(arming, "find_nics", lambda: nics)
    monkeypatch.setattr(arming, "read_wake_on_lan", read)
    monkeypatch.setattr(arming, "set_wake_on_lan", enabled.__setitem__)
    return enabled


def install(root, *wanted, check_mode=False):
    files = Files(check_mode=check_mode, root=root)
    wol_unit.WolUnit("wol", files).install(wol_unit.choose_cards(wanted))
    return files.changes


def test_arming_keeps_other_modes_and_removal_restores_what_was(modes, tmp_path):
    original = dict(modes)
    predicted = install(tmp_path, check_mode=True)
    assert modes == original
    assert install(tmp_path) == predicted
    assert modes == {"eno1": SECURE_ON | MAGIC, "eno2": MAGIC}
    assert install(tmp_path) == []
    wol_unit.WolUnit("wol", Files(check_mode=False, root=tmp_path)).remove()
    assert modes == original
    assert not (tmp_path / "opt/metalwake").exists()


def files_in(root):
    return sorted(path.name for path in root.rglob("*") if path.is_file() or path.is_symlink())


def test_installing_upgrading_and_removing_never_reload_systemd(modes, systemctl, tmp_path):
    install(tmp_path)
    units = tmp_path / "etc/systemd/system"
    link = units / "multi-user.target.wants/metalwake-wol.service"
    assert str(link.readlink()) == "/etc/systemd/system/metalwake-wol.service"
    (units / link.name).write_text("an older unit")
    assert install(tmp_path) == [f"write /etc/systemd/system/{link.name}", f"start {link.name}"]
    wol_unit.WolUnit("wol", Files(check_mode=False, root=tmp_path)).remove()
    assert files_in(tmp_path) == []
    assert set(systemctl) == {"start", "stop", "show"}


@pytest.mark.parametrize(("event", "arms"), [("up", True), ("reapply", True), ("dhcp4-change", False)])
def test_network_manager_and_tlp_are_kept_from_disarming_the_cards(modes, tmp_path, event, arms):
    hooks, tlp = tmp_path / "etc/NetworkManager/dispatcher.d", tmp_path / "etc/tlp.d"
    for folder in (hooks, tlp):
        folder.mkdir(parents=True)
    install(tmp_path)
    assert "\nWOL_DISABLE=N\n" in (tlp / "90-metalwake-wol.conf").read_text()
    hook = (hooks / "90-metalwake-wol").read_text().replace("/opt/metalwake/wol ", "echo ")
    said = subprocess.check_output(["sh", "-c", hook, "hook", "eno1", event], text=True)
    assert said == "/opt/metalwake/wol.json\n" * arms
    wol_unit.WolUnit("wol", Files(check_mode=False, root=tmp_path)).remove()
    assert files_in(tmp_path) == []


def test_an_armed_card_with_no_link_holds_the_machine(modes):
    arming.find_nics()[0]["link_up"] = False
    assert "no link on eno1" in guard.arming_holds([MACS["eno1"]], ())[0].reason
    assert guard.arming_holds([MACS["eno1"], MACS["eno2"]], ()) == []


def test_a_card_that_leaves_the_list_is_disarmed(modes, tmp_path):
    install(tmp_path, "00-00-5E-00-53-01")
    assert "disarm eno1" in install(tmp_path, "eno2")


def test_a_card_that_cannot_wake_is_refused_with_those_that_can(modes, tmp_path):
    with pytest.raises(MetalwakeError, match=r"sfp is not.*eno1, eno2"):
        install(tmp_path, "sfp")


def test_a_card_that_does_not_stay_armed_holds_the_machine(modes, monkeypatch):
    monkeypatch.setattr(arming, "set_wake_on_lan", lambda name, bits: None)
    assert [hold.kind for hold in guard.arming_holds([MACS["eno1"]], ())] == ["wake-on-lan"]
    assert guard.arming_holds([MACS["eno1"]], ["wake-on-lan"]) == []
    assert guard.arming_holds([MACS["eno1"], MACS["eno2"]], ()) == []


def deafen(monkeypatch, modes, deaf):
    """eno1 is on the LAN, and eno2 has a link but no address. The card `deaf` does not keep its setting."""
    arming.find_nics()[0]["addresses"] = [{"address": "192.0.2.7", "prefix": 24, "broadcast": "192.0.2.255"}]
    modes.update(eno1=0, eno2=0)
    monkeypatch.setattr(arming, "set_wake_on_lan", lambda name, bits: name == deaf or modes.update({name: bits}))


def test_a_port_with_no_subnet_does_not_stand_in_for_the_one_on_the_lan(modes, monkeypatch):
    both = [MACS["eno1"], MACS["eno2"]]
    deafen(monkeypatch, modes, "eno1")
    assert "eno1 does not keep" in guard.arming_holds(both, ())[0].reason
    deafen(monkeypatch, modes, "eno2")
    assert guard.arming_holds(both, ()) == []
    deafen(monkeypatch, modes, None)
    arming.find_nics()[0]["link_up"] = False
    assert "no link on eno1" in guard.arming_holds(both, ())[0].reason


def test_nor_does_it_stop_an_enrolment_by_refusing_to_be_armed(modes, monkeypatch, tmp_path):
    def enrol(*, discovered=True):
        files = Files(check_mode=False, root=tmp_path)
        macs = list(MACS.values())
        enrolment.enrol(files, public_key="k", user="root", macs=macs, needs_card=discovered, power_off_command=["x"])
        return files.changes

    monkeypatch.setattr(enrolment, "_host_keys", lambda files: [])
    monkeypatch.setattr(enrolment, "_authorize", lambda files, user, line: None)
    deafen(monkeypatch, modes, "eno2")
    assert "arm eno1" in enrol()
    assert enrol() == []
    with pytest.raises(MetalwakeError, match="eno2 does not keep"):
        enrol(discovered=False)
    deafen(monkeypatch, modes, "eno1")
    with pytest.raises(MetalwakeError, match="eno1 does not keep"):
        enrol()


@pytest.mark.parametrize(("deaf", "powers_off"), [("eno1", False), ("eno2", True)])
def test_a_host_that_never_sleeps_gets_a_power_off_only_if_its_card_stays_armed(
    modes, monkeypatch, tmp_path, deaf, powers_off
):
    def enrol():
        files = Files(check_mode=False, root=tmp_path)
        usual = {"public_key": "k", "user": "root", "macs": list(MACS.values()), "needs_card": True}
        enrolment.enrol(files, **usual, power_off_command=["x"], reboot_command=["y"], sleeps=False)
        return files.changes

    monkeypatch.setattr(enrolment, "_host_keys", lambda files: [])
    monkeypatch.setattr(enrolment, "_authorize", lambda files, user, line: None)
    deafen(monkeypatch, modes, deaf)
    assert ("arm eno1" in enrol()) is powers_off
    assert enrol() == []
    assert bool(read_settings(tmp_path / "opt/metalwake/guard.json")["powerOffCommand"]) is powers_off


def test_a_clone_with_the_same_machine_id_is_another_machine(tmp_path):
    (tmp_path / "sys/class/dmi/id").mkdir(parents=True)
    (tmp_path / "sys/class/dmi/id/product_uuid").write_text("27946b59-9e44-4fa7-8e91-f3527a1ef094\n")
    with pytest.raises(MetalwakeError, match="another machine"):
        guard.require_identity("", "5b0c5c5e-54a4-4d0c-9f0e-0c3d2f1f6a77", tmp_path)


def test_the_packed_guard_runs_alone_from_any_folder_and_refuses_another_version(tmp_path, monkeypatch):
    python, program = tmp_path / "Ann's own python", tmp_path / "the guard"
    python.symlink_to(sys.executable)
    monkeypatch.setattr(sys, "executable", str(python))
    program.write_bytes(pack(guard))
    program.chmod(0o755)
    done = subprocess.run([program], input='{"version": 2}', capture_output=True, text=True, check=False)
    assert "another Metalwake version" in json.loads(done.stdout)["error"]


def test_a_command_that_the_shutdown_ends_is_no_refusal_but_one_that_fails_is():
    guard.power_off(["sh", "-c", "kill -TERM $$"])
    with pytest.raises(MetalwakeError, match="failed"):
        guard.power_off(["false"])


def test_newer_settings_are_refused(tmp_path):
    (tmp_path / "settings").write_text('{"version": 2}')
    with pytest.raises(MetalwakeError, match="newer Metalwake"):
        read_settings(tmp_path / "settings")
