import base64
import json

import pytest

from ansible_collections.metalwake.k8s.plugins.module_utils.errors import MetalwakeError
from ansible_collections.metalwake.k8s.plugins.module_utils.power.config import dump_config
from ansible_collections.metalwake.k8s.plugins.plugin_utils.components.power import enrolled, plan, to_enrol
from tests.support import make_machine, make_site, role_settings

MAC = "00:00:5e:00:53:01"
RECORD = {"user": "ann", "host_keys": ["ssh-ed25519 AAAA"], "armed": [MAC]}
BMC = {"host": "bmc1", "user": "admin", "password": "s3cret"}


def nic(mac=MAC, *, supported=True, link_up=True):
    addresses = [
        {"address": "192.0.2.11", "prefix": 24, "broadcast": "192.0.2.255"},
        {"address": "192.0.2.99", "prefix": 32, "broadcast": "192.0.2.99"},
    ]
    wake = {"supported": supported}
    return {"name": "eno1", "mac": mac, "link_up": link_up, "addresses": addresses, "wake_on_lan": wake}


def sleeper(*, record=RECORD, nics=None, may_sleep=True, labels=None, ready=True, **variables):
    machine = make_machine(
        "gpu1",
        may_sleep=may_sleep,
        variables=variables,
        records={"power": record} if record else {},
        hardware={"nics": nics or [nic()]},
        labels=labels,
        ready=ready,
    )
    machine.node["status"]["addresses"] = [{"type": "InternalIP", "address": "192.0.2.11"}]
    return machine


def outcome(machine):
    site = make_site([machine])
    return enrolled(site).get("gpu1"), plan(site, role_settings("power"))


def test_only_a_reached_worker_that_was_opted_in_gets_the_key():
    [(host, enrolment)] = to_enrol(make_site([sleeper()])).items()
    assert (host, enrolment["macs"], enrolment["needs_card"]) == ("gpu1", [MAC], True)
    control_plane = sleeper(labels={"node-role.kubernetes.io/control-plane": ""})
    for machine in (sleeper(may_sleep=False), sleeper(ready=False), sleeper(power_enabled=False), control_plane):
        assert to_enrol(make_site([machine])) == {}


def test_discovered_facts_are_enough_even_on_an_empty_cluster():
    nics = [nic(), nic("00:00:5e:00:53:02", link_up=False), nic("00:00:5e:00:53:03", supported=False)]
    config, result = outcome(sleeper(record=None, nics=nics, __power_guard={"record": RECORD}))
    assert dump_config(config) == {
        "wakeOnLan": [{"mac": MAC, "broadcast": "192.0.2.255"}],
        "ssh": {"host": "192.0.2.11", "user": "ann", "keyFile": "ssh-key", "hostKeys": RECORD["host_keys"]},
        "machineId": "id-of-gpu1",
        "systemUuid": "uuid-of-gpu1",
    }
    assert json.loads(result.objects[0]["data"]["record.json"])["data"] == RECORD


def test_a_sleeping_machine_keeps_its_record_and_follows_the_inventory():
    machine = sleeper(ready=False, power_port="7", power_ignore_holds="login,gpu", __power_guard={"skipped": True})
    config, result = outcome(machine)
    assert (config.wake_on_lan[0].port, config.ignore_holds) == (7, ["login", "gpu"])
    assert (len(result.objects), result.warnings) == (1, [])


@pytest.mark.parametrize(
    ("machine", "warning"),
    [
        (sleeper(labels={"node-role.kubernetes.io/control-plane": ""}), "Take it out of the sleep group"),
        (sleeper(group_names=["etcd"]), "control plane or etcd"),
        (sleeper(record={"control_plane": "etcd"}), "control plane or etcd"),
        (sleeper(record={"armed": []}, nics=[nic(supported=False)]), "Enable Wake-on-LAN in its firmware"),
        (sleeper(record={"armed": []}), "not armed on eno1. Run site.yml"),
        (sleeper(record={**RECORD, "missing_program": "systemctl"}), "systemctl is not installed"),
        (sleeper(record={"armed": []}, power_ipmi=BMC), "Run site.yml while it is on"),
        (sleeper(record=None, ready=False), "Run site.yml while it is on"),
        (sleeper(may_sleep=False, ready=False), "still has the power-off key"),
    ],
)
def test_a_machine_is_left_out_with_the_cure(machine, warning):
    config, result = outcome(machine)
    assert config is None
    assert warning in result.warnings[0]


@pytest.mark.parametrize(("variables", "warns"), [({}, True), ({"power_mac": MAC}, False)])
def test_a_wake_port_on_no_known_subnet_is_enrolled_with_a_warning(variables, warns):
    config, result = outcome(sleeper(nics=[{**nic(), "addresses": []}], **variables))
    assert {target.mac for target in config.wake_on_lan} == {MAC}
    assert ["Prove one wake" in warning for warning in result.warnings] == [True] * warns


@pytest.mark.parametrize("machine", [sleeper(may_sleep=False), sleeper(power_enabled="false")])
def test_a_machine_that_opted_out_is_forgotten_once_reached(machine):
    config, result = outcome(machine)
    assert (config, result.objects, result.warnings) == (None, [], [])


@pytest.mark.parametrize(
    "variables", [{"power_ipmi": BMC}, {"power_command": {"power_on": ["plug"], "environment": {"TOKEN": "s3cret"}}}]
)
def test_secrets_go_only_into_the_secret(variables):
    config, result = outcome(sleeper(**variables))
    record, secret = result.objects
    [(key, value)] = secret["data"].items()
    assert base64.b64decode(value) == b"s3cret"
    assert key in repr(config)
    assert "s3cret" not in repr((config, record))
    assert config.wake_on_lan == []


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"power_mac": 102233445506}, "in quotes"),
        ({"power_secure_on": 102233445506}, "SecureOn password of gpu1 must be in quotes"),
        ({"power_ipmi": {**BMC, "usr": "x"}}, "gpu1.*Did you mean user"),
        ({"power_port": 70000}, "gpu1.*65535"),
    ],
)
def test_bad_variables_are_refused_by_name(variables, message):
    with pytest.raises(MetalwakeError, match=message):
        outcome(sleeper(**variables))
