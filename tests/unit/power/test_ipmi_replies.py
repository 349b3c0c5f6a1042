"""Replies of a busy BMC, which the simulator of the integration tests never gives."""

import uuid
from types import SimpleNamespace

import pytest
from pyghmi.exceptions import IpmiException
from pyghmi.ipmi.private.constants import ipmi_completion_codes, rmcp_codes

from ansible_collections.metalwake.k8s.plugins.module_utils.power.config import Ipmi
from ansible_collections.metalwake.k8s.plugins.module_utils.power.drivers import ipmi
from ansible_collections.metalwake.k8s.plugins.module_utils.power.errors import NoAnswer

SYSTEM_GUID, CHASSIS_CONTROL = 0x37, 0x02


def switch(monkeypatch, log_in):
    monkeypatch.setattr(ipmi, "Command", log_in)
    return ipmi.IpmiSwitch(Ipmi("127.0.0.1", "admin", "password"), str(uuid.uuid4()), lambda name: "secret")


def failing_to_identify(code, commands):
    def raw_command(netfn, command, data):
        commands.append(command)
        return {"code": code, "error": ipmi_completion_codes[code]} if command == SYSTEM_GUID else {"data": [1]}

    return lambda *login: SimpleNamespace(raw_command=raw_command, ipmi_session=SimpleNamespace(logout=str))


@pytest.mark.parametrize("code", [0xC0, 0xC3, 0xD1, 0xD2])
def test_a_bmc_too_busy_to_say_whose_it_is_switches_nothing(monkeypatch, code):
    commands = []
    with pytest.raises(NoAnswer):
        switch(monkeypatch, failing_to_identify(code, commands)).power_off(force=True)
    assert commands == [SYSTEM_GUID]


def test_one_that_lacks_the_command_is_switched(monkeypatch):
    commands = []
    switch(monkeypatch, failing_to_identify(0xC1, commands)).power_off(force=False)
    assert commands[-1] == CHASSIS_CONTROL


def test_having_no_session_to_spare_is_no_refusal(monkeypatch):
    def log_in(*login):
        raise IpmiException(rmcp_codes[1])

    with pytest.raises(NoAnswer, match="busy"):
        switch(monkeypatch, log_in).abilities()
