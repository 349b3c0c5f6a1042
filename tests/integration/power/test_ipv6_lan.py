"""Magic packets on a real LAN with no IPv4, inside a network namespace that has no way out."""

import os
import sys

import pytest

from lab import packages
from lab.errors import Unavailable
from lab.host import run

NETWORK = """
ip link add lan type veth peer name card
for name in lan card; do ip link set $name up; done
ip address add 2001:db8::1/128 dev lan nodad
until ip -6 route show table local dev lan | grep -q ff00; do sleep 0.05; done
exec "$@"
"""
PROGRAM = """
import socket, subprocess, sys
from ansible_collections.metalwake.k8s.plugins.module_utils.power.config import PowerConfig, WakeOnLan
from ansible_collections.metalwake.k8s.plugins.module_utils.power.control import PowerControl
from ansible_collections.metalwake.k8s.plugins.plugin_utils.power.senders import Peer, reachable_from_here

def on_peer(host, program):
    return subprocess.check_output([sys.executable, "-"], input=program, text=True)

def targets(mac):
    return [WakeOnLan(mac), WakeOnLan(mac, "ff02::1")]

cable = socket.socket(socket.AF_PACKET, socket.SOCK_RAW, socket.htons(0x86DD))
cable.settimeout(30)
macs = [f"00:00:5e:00:53:0{number}" for number in range(3)]
assert not reachable_from_here(targets(macs[0]), "2001:db8:1::2")
assert not Peer("peer", on_peer, "2001:db8:1::2").is_on_lan(targets(macs[0]))
assert Peer("peer", on_peer, "2001:db8::2").is_on_lan(targets(macs[0]))
PowerControl(PowerConfig(targets(macs[0])), str).power_on()
PowerControl(PowerConfig(reachable_from_here(targets(macs[1]), "2001:db8::2")), str).power_on()
Peer("peer", on_peer, "2001:db8::2").send(targets(macs[2]), str)
while macs:
    frame, (interface, *_) = cable.recvfrom(2000)
    for mac in [mac for mac in macs if bytes.fromhex(mac.replace(":", "")) * 16 in frame]:
        print(interface)
        macs.remove(mac)
"""


@pytest.fixture
def isolated():
    if os.geteuid():
        raise Unavailable("A network namespace needs root.")
    packages.require("iproute2")
    return lambda *command: run("unshare", "--net", "sh", "-ec", NETWORK, "network", *command, timeout=120)


def test_the_service_the_controller_and_a_peer_each_reach_the_card(isolated):
    assert isolated(sys.executable, "-c", PROGRAM).split() == ["card"] * 3
