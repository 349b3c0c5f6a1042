"""From a made-up /sys to the magic packets, for networks as people build them."""

import pytest

from ansible_collections.metalwake.k8s.plugins.module_utils.hardware.nics import find_nics
from ansible_collections.metalwake.k8s.plugins.plugin_utils.power.settings import describe_power, wake_macs
from ansible_collections.metalwake.k8s.plugins.plugin_utils.power.wake_ports import why_no_port_wakes
from lab.host import write
from lab.samples import make_hardware
from tests.support import role_settings

FIRST, SECOND, RANDOM = "00:00:5e:00:53:01", "00:00:5e:00:53:02", "02:00:00:00:00:99"
LAN, ANY = "192.0.2.255", "255.255.255.255"


def hardware(root, interfaces, holder=None, *, deaf=(), down=()):
    """`interfaces` gives each one's MAC and what is on top of it. The ports' names start with `en`."""
    for name, (mac, *uppers) in interfaces.items():
        files = {"address": mac, "type": "1", "operstate": "down" if name in down else "up"}
        extras = [*(f"upper_{upper}" for upper in uppers), *(["device/uevent"] if name.startswith("en") else [])]
        for file, text in {**files, **dict.fromkeys(extras, "")}.items():
            write(root / "sys/class/net" / name / file, text)
    nics = find_nics(root, {holder: [{"address": "192.0.2.11", "prefix": 24, "broadcast": LAN}]})
    for nic in nics:
        nic["wake_on_lan"]["supported"] = nic["name"] not in deaf
    return make_hardware("gpu1", nics=nics)


def packets(found):
    settings = role_settings("power")
    config = describe_power("gpu1", settings, found, wake_macs(settings, found))[0]
    return [(target.mac, target.broadcast) for target in config.wake_on_lan]


@pytest.mark.parametrize(
    "above",
    [
        pytest.param({"mid": [RANDOM, "top"], "top": [RANDOM]}, id="a VLAN or macvlan on a bond, team or bridge"),
        pytest.param({"mid": [FIRST, "ovs-system"], "ovs-system": [RANDOM], "top": [FIRST]}, id="a bond in OVS"),
    ],
)
def test_a_port_has_the_subnets_of_what_is_on_top_of_it(tmp_path, above):
    assert packets(hardware(tmp_path, {"eno1": [FIRST, "mid"], **above}, "top")) == [(FIRST, LAN)]


def test_open_vswitch_gives_a_bridges_subnet_to_its_port_and_others_are_tried_too(tmp_path):
    ports = {"eno1": [FIRST, "ovs-system"], "eno2": [SECOND, "ovs-system"]}
    found = hardware(tmp_path, {**ports, "ovs-system": [RANDOM], "br-ex": [FIRST]}, "br-ex")
    assert packets(found) == [(FIRST, LAN), (SECOND, ANY), (SECOND, LAN)]


def test_a_port_that_is_cabled_only_for_waking_needs_no_address(tmp_path):
    found = hardware(tmp_path, {"eno1": [FIRST], "ens1": [SECOND]}, "ens1", deaf=["ens1"])
    assert packets(found) == [(FIRST, ANY), (FIRST, LAN)]


def test_a_machine_with_no_ipv4_is_also_woken_over_ipv6(tmp_path):
    assert packets(hardware(tmp_path, {"eno1": [FIRST]})) == [(FIRST, ANY), (FIRST, "ff02::1")]


@pytest.mark.parametrize(
    ("ports", "state", "cause"),
    [
        ({"eno1": [FIRST]}, {"deaf": ["eno1"]}, "the driver of eno1 reports no Wake-on-LAN"),
        ({"eno1": [FIRST], "ens1": [SECOND]}, {"deaf": ["ens1"], "down": ["eno1"]}, "there is none on eno1"),
        ({"wg0": [RANDOM]}, {}, "no wired network port"),
    ],
)
def test_the_firmware_is_blamed_only_for_a_card_that_reports_no_wake_on_lan(tmp_path, ports, state, cause):
    found = hardware(tmp_path, ports, **state)
    assert packets(found) == []
    assert cause in why_no_port_wakes(found)
    assert ("firmware" in why_no_port_wakes(found)) == ("driver" in cause)
    assert "firmware" not in why_no_port_wakes(None)
