import pytest

from ansible_collections.metalwake.k8s.plugins.module_utils.errors import MetalwakeError
from ansible_collections.metalwake.k8s.plugins.plugin_utils.matching import Host, NodeMatcher
from lab.samples import make_hardware, make_node


def remembered(node, host):
    return {"hardware": {node: {"host": host, "hardware": make_hardware(node)}}}


@pytest.mark.parametrize(
    "host",
    [
        Host("a", hardware=make_hardware("a", hostname="other")),
        Host("A.example.org", hardware=make_hardware("a", hostname="other")),
        Host("192.0.2.7", hardware=make_hardware("a")),
        Host("x", hardware=make_hardware("a", hostname="x"), variable={"metalwake_node_name": "a"}.get),
        Host("a", hardware=make_hardware("a", system_uuid=None)),
        Host("a", hardware=make_hardware("a", machine_id=None, system_uuid="UUID-OF-A")),
    ],
)
def test_a_host_is_matched_to_its_node(host):
    [machine] = NodeMatcher([make_node("a"), make_node("b")], {}).machines([host])
    assert (machine.name, machine.host, machine.reached) == ("a", host.name, True)


@pytest.mark.parametrize(
    ("ids", "words"),
    [
        ({"machine_id": "x", "system_uuid": "y"}, "its machine ID is x, the Node's id-of-a"),
        ({"system_uuid": "a-clone"}, "its system UUID is a-clone"),
        ({"machine_id": None, "system_uuid": None}, "neither a machine ID nor a system UUID"),
    ],
)
def test_a_node_of_the_same_name_in_another_cluster_stops_the_run(ids, words):
    with pytest.raises(MetalwakeError, match=words):
        NodeMatcher([make_node("a")], {}).machines([Host("a", hardware=make_hardware("a", **ids))])


def test_a_node_under_another_name_is_pointed_out():
    with pytest.raises(MetalwakeError, match="set metalwake_node_name: a"):
        NodeMatcher([make_node("a")], {}).machines([Host("x", hardware=make_hardware("a", hostname="x"))])


def test_two_hosts_cannot_be_one_node():
    hosts = [Host(name, hardware=make_hardware("a")) for name in ("a", "192.0.2.7")]
    with pytest.raises(MetalwakeError, match="both match the Node a"):
        NodeMatcher([make_node("a")], {}).machines(hosts)


def test_a_sleeping_host_is_known_by_its_record():
    matcher = NodeMatcher([make_node("a", ready=False)], remembered("a", "192.0.2.7"))
    [machine] = matcher.machines([Host("192.0.2.7", may_sleep=True)])
    assert (machine.name, machine.may_sleep, machine.reached, machine.awake) == ("a", True, False, False)


def test_a_machine_outside_the_inventory_is_kept_but_not_opted_in():
    [machine] = NodeMatcher([make_node("a")], remembered("a", "a")).machines([])
    assert (machine.host, machine.may_sleep) == (None, False)


def test_a_record_of_a_replaced_machine_is_not_believed():
    node = make_node("a", ready=False)
    node["status"]["nodeInfo"]["systemUUID"] = "new-board"
    assert NodeMatcher([node], remembered("a", "a")).machines([Host("a")]) == []


@pytest.mark.parametrize(("now", "kept"), [((8 << 30) - 4096, 8 << 30), (16 << 30, 16 << 30)])
def test_memory_changes_with_the_hardware_and_not_with_the_boot(now, kept):
    host = Host("a", hardware=make_hardware("a", memory={"total_bytes": now}))
    [machine] = NodeMatcher([make_node("a")], remembered("a", "a")).machines([host])
    assert machine.hardware["memory"]["total_bytes"] == kept
