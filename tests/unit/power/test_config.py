import uuid

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from ansible_collections.metalwake.k8s.plugins.module_utils.errors import MetalwakeError
from ansible_collections.metalwake.k8s.plugins.module_utils.power.config import dump_config, parse_config
from ansible_collections.metalwake.k8s.plugins.module_utils.power.identity import uuids_differ
from ansible_collections.metalwake.k8s.plugins.module_utils.power.mac import parse_mac

MAC = "00:00:5e:00:53:01"


@given(st.binary(min_size=6, max_size=6).filter(lambda raw: raw not in (bytes(6), b"\xff" * 6)))
def test_every_usual_spelling_gives_the_same_mac(raw):
    unpadded = ":".join(f"{byte:x}" for byte in raw)
    spellings = [raw.hex(":"), raw.hex("-").upper(), raw.hex(".", 2), raw.hex("-", 3), f" {raw.hex()}\r\n", unpadded]
    assert {parse_mac(text) for text in spellings} == {raw.hex(":")}


@pytest.mark.parametrize("text", ["10:22:33:44:55:06", "102233445506", "001122334455"])
def test_a_mac_that_yaml_made_a_number_is_refused_with_the_cure(text):
    with pytest.raises(MetalwakeError, match="in quotes"):
        parse_mac(yaml.safe_load(text))


@pytest.mark.parametrize(
    "value", ["", None, True, MAC[:-3], f"{MAC}:02", "00::5e:00:53:01", "0000:5e0053:01", "0" * 12]
)
def test_what_is_not_a_cards_mac_is_refused(value):
    with pytest.raises(MetalwakeError):
        parse_mac(value)


def test_a_config_survives_a_round_trip_and_takes_numbers_as_text():
    config = parse_config({"wakeOnLan": [{"mac": "0000.5E00.5301", "port": "7"}]}, "gpu1")
    assert dump_config(config) == {"wakeOnLan": [{"mac": MAC, "port": 7}]}
    assert (config.can_power_on, config.can_power_off) == (True, False)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"wakeOnLan": [{"mac": 102233445506}]}, r"in quotes.*wakeOnLan\[0\]"),
        ({"wakeOnLan": [{"mac": MAC, "broadcast": "192.0.2.256"}]}, "192.0.2.256"),
        ({"ipmi": {"host": "bmc", "user": "u", "password": "p"}}, "unknown field .password"),
        ({"ssh": {"host": "h", "user": "u", "keyFile": "k", "hostKeys": []}}, "hostKeys"),
        ({"redfish": {"url": "http://bmc", "user": "u", "passwordFile": "p"}}, "in the clear"),
        ({"ipmi": {"host": "bmc", "user": "u", "passwordFile": "p"}, "command": {}}, "only one of"),
        ({"command": {"powerOn": "plug on"}}, "array"),
        ({"ignoreHolds": ["logins"]}, "logins"),
    ],
)
def test_a_bad_config_is_refused_by_name(data, message):
    with pytest.raises(MetalwakeError, match=f"^gpu1: .*{message}"):
        parse_config(data, "gpu1")


def test_uuids_are_compared_in_any_byte_order_and_placeholders_tell_nothing():
    ours = uuid.UUID("27946b59-9e44-4fa7-8e91-f3527a1ef094")
    same = [str(ours).upper(), str(uuid.UUID(bytes=ours.bytes_le)), str(uuid.UUID(bytes=ours.bytes[::-1]))]
    assert not any(uuids_differ(str(ours), other) for other in [*same, "", "Not Settable", str(uuid.UUID(int=0))])
    assert uuids_differ(str(ours), str(uuid.UUID(int=ours.int + 1)))
