"""The SSH driver, sshd, sudo and the installed guard together."""

import json
import socket
import subprocess
import threading

import paramiko
import pytest

from ansible_collections.metalwake.k8s.plugins.module_utils.power.config import Command, PowerConfig, Ssh
from ansible_collections.metalwake.k8s.plugins.module_utils.power.control import PowerControl, PowerReading
from ansible_collections.metalwake.k8s.plugins.module_utils.power.errors import Held, NoAnswer, Refused
from ansible_collections.metalwake.k8s.plugins.module_utils.power.secrets import secrets_in
from lab.host import eventually, free_port

KEYS = "/run/admin/.ssh/authorized_keys"


def test_it_powers_off_where_root_may_not_log_in_and_the_user_has_no_other_sudo(sandbox, power):
    sandbox.path("/etc/sudoers.d/admin1").unlink()
    machine = power(machine_id=sandbox.machine_id)
    assert machine.probe() is PowerReading.ANSWERS
    assert machine.holds() == []
    assert not sandbox.off_mark.exists()
    machine.power_off()
    assert sandbox.off_mark.exists()


def test_an_idle_ssh_connection_holds_it_unless_overridden(sandbox, power):
    through_command = power(command=Command(power_off=sandbox.power_off_command))
    with subprocess.Popen(sandbox.ssh("login", "-N")) as connection:
        try:
            eventually(power().holds)
            for machine in (power(), through_command):
                with pytest.raises(Held, match=r"admin1 is connected over SSH \(login\)"):
                    machine.power_off()
            assert not sandbox.off_mark.exists()
            power(ignore_holds=["login"]).power_off()
        finally:
            connection.kill()
    assert sandbox.off_mark.exists()


def test_a_wrong_machine_key_or_host_key_is_a_refusal_and_a_closed_port_is_no_answer(sandbox, power):
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", sandbox.folder / "other"], check=True)
    with pytest.raises(Refused, match="another machine"):
        power(machine_id="0" * 32).power_off()
    with pytest.raises(Refused, match="not the pinned one"):
        power({"host_keys": [(sandbox.folder / "other.pub").read_text()]}).power_off()
    with pytest.raises(Refused, match="no host key"):
        power({"host_keys": ["ssh-ed25519 not-base64"]}).power_off()
    with pytest.raises(Refused, match="did not let admin1 in"):
        power({"key_file": "other"}).power_off()
    with pytest.raises(NoAnswer):
        power({"port": free_port()}).power_off()
    assert not sandbox.off_mark.exists()


def test_a_failing_command_and_a_missing_guard_are_reported(sandbox, power):
    sandbox.enrol(power_off_command=["sh", "-c", "echo not today >&2; exit 1"])
    with pytest.raises(Refused, match="not today"):
        power().power_off()
    sandbox.path("/opt/metalwake/guard").unlink()
    with pytest.raises(Refused, match=r"did not run.*site.yml"):
        power().holds()


def test_the_key_runs_nothing_but_the_guard(sandbox, power):
    done = subprocess.run(sandbox.ssh("power-key", "echo hello"), input="", capture_output=True, text=True, check=False)
    assert "can only ask for holds, a power-off or a reboot" in done.stdout
    assert "hello" not in done.stdout


def test_enrolling_is_idempotent_and_withdrawing_leaves_the_users_keys_as_they_were(sandbox):
    original = sandbox.path(KEYS).read_bytes().rstrip() + b"\r\n# no final newline"
    sandbox.path(KEYS).write_bytes(original)
    predicted = sandbox.enrol(check_mode=True)
    assert not sandbox.path("/opt/metalwake").exists()
    assert sandbox.enrol() == predicted
    assert sandbox.enrol()[1] == []
    assert sandbox.enrol(public_key="ssh-ed25519 AAAAnew")[1] == [f"write {KEYS}"]
    assert sandbox.path(KEYS).read_bytes().count(b"metalwake-power-off") == 1

    assert sandbox.enrolment("withdraw")[1]
    assert sandbox.path(KEYS).read_bytes() == original
    assert sandbox.path(KEYS).stat().st_uid == sandbox.path("/run/admin").stat().st_uid
    assert not sandbox.path("/opt/metalwake").exists()
    assert not sandbox.path("/etc/sudoers.d/metalwake-guard").exists()
    assert sandbox.enrolment("withdraw")[1] == []


def test_check_and_diff_show_what_gets_root_but_none_of_the_users_keys(sandbox, run):
    enrolment = {"public_key": "ssh-ed25519 AAAAnew", "needs_card": False, "power_off_command": ["no-such-program"]}
    result = run("metalwake.k8s.power_guard", json.dumps({"enrolment": enrolment}), "--become", "--check", "--diff")
    shown = {diff["after_header"]: diff["after"] for diff in result["diff"]}
    assert '"admin1" ALL=(root) NOPASSWD: /opt/metalwake/guard ""' in shown["/etc/sudoers.d/metalwake-guard"]
    assert 'restrict,command="sudo -n /opt/metalwake/guard" ssh-ed25519 AAAAnew' in shown[KEYS]
    assert "def serve(" in shown["/opt/metalwake/guard"]
    assert (sandbox.folder / "login.pub").read_text().split()[1] not in json.dumps(result)
    assert result["record"]["missing_program"] == "no-such-program"
    assert not sandbox.path("/opt/metalwake").exists()


def test_the_short_diff_names_every_file_and_quotes_what_gets_root(sandbox, run):
    enrolment = {"public_key": "ssh-ed25519 AAAAnew", "needs_card": False, "power_off_command": ["true"]}
    arguments = json.dumps({"enrolment": enrolment, "full_diff": False})
    result = run("metalwake.k8s.power_guard", arguments, "--become", "--check", "--diff")
    shown = "\n".join(diff.get("prepared") or f"{diff['after_header']}\n{diff['after']}" for diff in result["diff"])
    assert '"admin1" ALL=(root) NOPASSWD: /opt/metalwake/guard ""' in shown
    assert 'restrict,command="sudo -n /opt/metalwake/guard" ssh-ed25519 AAAAnew' in shown
    written = [change.removeprefix("write ") for change in result["changes"] if change.startswith("write ")]
    assert "/opt/metalwake/guard" in written
    assert [name for name in written if name not in shown] == []
    assert len(shown.splitlines()) < 20


def test_a_machine_that_nothing_could_wake_gets_no_key(sandbox):
    sandbox.enrol()
    assert sandbox.enrol(needs_card=True)[0] == {"armed": []}
    assert b"metalwake" not in sandbox.path(KEYS).read_bytes()


def test_a_machine_that_runs_the_control_plane_stays_on_and_loses_its_key(sandbox, power):
    sandbox.start("etcd")
    with pytest.raises(Refused, match="control plane never sleeps"):
        power().power_off()
    assert not sandbox.off_mark.exists()
    assert sandbox.enrol()[0] == {"control_plane": "etcd"}
    assert b"metalwake" not in sandbox.path(KEYS).read_bytes()


def test_a_machine_that_has_lost_its_card_stays_on(sandbox, power):
    settings = sandbox.path("/opt/metalwake/guard.json")
    settings.write_text(json.dumps({**json.loads(settings.read_text()), "macs": ["00:00:5e:00:53:01"]}))
    with pytest.raises(Held, match="wake-on-lan"):
        power().power_off()
    assert not sandbox.off_mark.exists()


def test_only_roots_settings_allow_a_reboot_and_only_of_the_running_boot_of_this_machine(sandbox, power):
    machine = power({"reboots": True})
    with pytest.raises(Refused, match="may not ask this machine for a reboot"):
        machine.reboot(sandbox.boot_id)
    assert sandbox.enrol(reboot_command=sandbox.reboot_command)[0]["reboots"]
    for other in ("", "5b0c5c5e-54a4-4d0c-9f0e-0c3d2f1f6a77"):
        with pytest.raises(Refused, match="another boot"):
            machine.reboot(other)
    with pytest.raises(Refused, match="another machine"):
        power({"reboots": True}, machine_id="0" * 32).reboot(sandbox.boot_id)
    with pytest.raises(Refused, match="no way to be rebooted"):
        power().reboot(sandbox.boot_id)
    with pytest.raises(NoAnswer):
        power({"reboots": True, "port": free_port()}).reboot(sandbox.boot_id)
    assert not sandbox.reboot_mark.exists()
    machine.reboot(sandbox.boot_id)
    assert (sandbox.reboot_mark.exists(), sandbox.off_mark.exists()) == (True, False)

    assert "reboots" not in sandbox.enrol()[0]
    with pytest.raises(Refused, match="may not ask"):
        machine.reboot(sandbox.boot_id)


def test_every_hold_but_wake_on_lan_stops_a_reboot_and_so_does_the_control_plane(sandbox, power):
    sandbox.enrol(reboot_command=sandbox.reboot_command)
    settings = sandbox.path("/opt/metalwake/guard.json")
    settings.write_text(json.dumps({**json.loads(settings.read_text()), "macs": ["00:00:5e:00:53:01"]}))
    machine = power({"reboots": True})
    assert [hold.kind for hold in machine.holds()] == ["wake-on-lan"]
    assert machine.holds(for_power_off=False) == []
    machine.reboot(sandbox.boot_id)
    sandbox.reboot_mark.unlink()

    sandbox.start("ceph-osd")
    with pytest.raises(Held, match="Ceph OSD"):
        machine.reboot(sandbox.boot_id)
    sandbox.start("etcd")
    with pytest.raises(Refused, match="never repaired"):
        power({"reboots": True}, ignore_holds=["ceph"]).reboot(sandbox.boot_id)
    assert not sandbox.reboot_mark.exists()


@pytest.mark.parametrize("reason", [{"needs_card": True}, {"may_power_off": False}])
def test_a_machine_that_nothing_could_wake_gets_a_key_that_only_reboots(sandbox, power, reason):
    record = sandbox.enrol(reboot_command=sandbox.reboot_command, sleeps=False, **reason)[0]
    assert (record["reboots"], record["powers_off"]) == (True, False)
    with pytest.raises(Refused, match="may not ask this machine for a power-off"):
        power().power_off()
    with pytest.raises(Refused, match="no way to be powered off"):
        power({"powers_off": False}).power_off()
    power({"reboots": True}).reboot(sandbox.boot_id)
    assert (sandbox.reboot_mark.exists(), sandbox.off_mark.exists()) == (True, False)


def test_an_sshd_that_hangs_during_the_login_is_no_answer(tmp_path):
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", tmp_path / "key"], check=True)
    over = threading.Event()

    class Hung(paramiko.ServerInterface):
        def check_auth_publickey(self, username, key):
            over.wait()
            return paramiko.AUTH_FAILED

    def serve():
        with paramiko.Transport(listener.accept()[0]) as transport:
            transport.add_server_key(paramiko.Ed25519Key(filename=tmp_path / "key"))
            transport.start_server(server=Hung())
            over.wait()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        ssh = Ssh("127.0.0.1", "u", "key", [(tmp_path / "key.pub").read_text()], listener.getsockname()[1], timeout=2)
        try:
            with pytest.raises(NoAnswer):
                PowerControl(PowerConfig(ssh=ssh), secrets_in(tmp_path)).holds(for_power_off=False)
        finally:
            over.set()
