import socket
import subprocess
import sys

import pytest

from ansible_collections.metalwake.k8s.plugins.module_utils.power.config import Command, PowerConfig, WakeOnLan
from ansible_collections.metalwake.k8s.plugins.module_utils.power.control import PowerControl, PowerReading
from ansible_collections.metalwake.k8s.plugins.module_utils.power.errors import NoAnswer, PowerError, Refused
from ansible_collections.metalwake.k8s.plugins.module_utils.power.lan import shows_life
from ansible_collections.metalwake.k8s.plugins.module_utils.power.secrets import secrets_in

MAC = "00:00:5e:00:53:01"


def commanded(folder, **command):
    return PowerControl(PowerConfig(command=Command(**command)), secrets_in(folder))


def test_the_packet_has_16_copies_and_the_password_and_one_bad_route_does_not_stop_it(tmp_path):
    (tmp_path / "secure-on").write_bytes(b"\xef\xbb\xbf01-02-03-04-05-06\r\n")
    with socket.socket(type=socket.SOCK_DGRAM) as card:
        card.bind(("127.0.0.1", 0))
        card.settimeout(30)
        good = WakeOnLan(MAC, *card.getsockname(), source="127.0.0.2", secure_on_file="secure-on")
        bad = WakeOnLan(MAC, *card.getsockname(), secure_on_file="missing")
        PowerControl(PowerConfig([bad, good]), secrets_in(tmp_path)).power_on()
        packet, sender = card.recvfrom(200)
    assert packet == b"\xff" * 6 + bytes.fromhex("00005e005301") * 16 + bytes(range(1, 7))
    assert sender[0] == "127.0.0.2"
    with pytest.raises(Refused, match="cannot read the secret file"):
        PowerControl(PowerConfig([bad]), secrets_in(tmp_path)).power_on()


def test_a_wake_only_machine_is_not_powered_off_and_its_state_is_unknown(tmp_path):
    power = PowerControl(PowerConfig([WakeOnLan(MAC, "127.0.0.1")]), secrets_in(tmp_path))
    assert power.probe() is PowerReading.NOTHING_TO_ASK
    with pytest.raises(Refused, match="no way to be powered off"):
        power.power_off()


def test_neither_way_to_power_off_stands_in_for_the_other(tmp_path):
    mark = tmp_path / "a name; with $(shell) words"
    with pytest.raises(Refused):
        commanded(tmp_path, force_off=["touch", str(mark)]).power_off()
    with pytest.raises(Refused):
        commanded(tmp_path, power_off=["touch", str(mark)]).power_off(force=True)
    assert not mark.exists()
    commanded(tmp_path, force_off=["touch", str(mark)]).power_off(force=True)
    assert mark.exists()


@pytest.mark.parametrize(("word", "reading"), [("ON", PowerReading.SWITCH_ON), ("off", PowerReading.SWITCH_OFF)])
def test_a_status_command_is_believed_over_the_network(tmp_path, word, reading):
    assert commanded(tmp_path, status=["echo", word]).probe(lambda: word == "off") is reading


@pytest.mark.parametrize("status", [["echo", "?"], ["false"]])
def test_when_the_switch_does_not_tell_the_network_can_show_only_that_it_is_on(tmp_path, status):
    assert commanded(tmp_path, status=status).probe(lambda: True) is PowerReading.ANSWERS
    with pytest.raises(PowerError):
        commanded(tmp_path, status=status).probe(lambda: False)


@pytest.mark.parametrize(("second", "reading"), [(True, PowerReading.ANSWERS), (False, PowerReading.SILENT)])
def test_one_lost_probe_is_no_silence(tmp_path, second, reading):
    assert commanded(tmp_path).probe(iter([False, second]).__next__) is reading


def test_a_commands_secret_reaches_it_but_not_the_error(tmp_path):
    (tmp_path / "token").write_text("s3cret\n")
    command = ["sh", "-c", 'echo "bad token $TOKEN" >&2; exit 3']
    with pytest.raises(Refused, match=r"status 3: bad token \*\*\*$"):
        commanded(tmp_path, power_on=command, environment_files={"TOKEN": "token"}).power_on()


def test_a_command_that_hangs_is_no_answer(tmp_path):
    with pytest.raises(NoAnswer):
        commanded(tmp_path, power_on=["sh", "-c", "sleep 600; :"], timeout=0.1).power_on()


def test_a_refused_connection_is_life_and_only_silence_is_not():
    with socket.socket() as server:
        server.bind(("127.0.0.1", 0))
        assert shows_life(*server.getsockname()) is True
        server.listen(0)
        # With its queue full, the kernel drops further attempts.
        with socket.create_connection(server.getsockname()):
            assert shows_life(*server.getsockname(), timeout=0.1) is False


def test_no_drivers_library_is_loaded_before_it_is_used():
    program = f"import sys, {PowerControl.__module__}; print({{'paramiko', 'pyghmi', 'redfish'}} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"
