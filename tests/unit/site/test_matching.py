import pytest

from ansible_collections.metalwake.k8s.plugins.module_utils.errors import MetalwakeError
from ansible_collections.metalwake.k8s.plugins.plugin_utils.matching import Host, NodeMatcher
from lab.samples import make_hardware, make_node

UUID = "11111111-2222-4333-8444-555555555555"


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


@pytest.mark.parametrize("variables", [{}, {"metalwake_node_name": "gone"}])
def test_a_name_is_only_a_hint(variables):
    host = Host("x", hardware=make_hardware("a", hostname="x"), variable=variables.get)
    assert NodeMatcher([make_node("a")], {}).node_of(host)["metadata"]["name"] == "a"


def test_a_host_that_answers_as_its_neighbour_is_refused():
    with pytest.raises(MetalwakeError, match=r"another machine than the Node a: .* It is the Node b"):
        NodeMatcher([make_node("a"), make_node("b")], {}).node_of(Host("a", hardware=make_hardware("b")))


def node_of_a(name, *, ready, heard="2020", boot=None, address=None, uuid=None):
    node = make_node(name, ready=ready)
    node["status"]["conditions"][0]["lastHeartbeatTime"] = heard
    node["status"]["nodeInfo"] = {"machineID": "id-of-a", "systemUUID": uuid or "uuid-of-a", "bootID": boot or name}
    node["status"]["addresses"] = [{"type": "InternalIP", "address": address}] if address else []
    return node


@pytest.mark.parametrize(
    ("old", "new", "boot_id"),
    [
        ({"ready": False}, {"ready": True}, None),
        ({"ready": False}, {"ready": False, "heard": "2021"}, None),
        ({"ready": True}, {"ready": True}, "a.example.net"),
        ({"ready": False, "boot": "same"}, {"ready": True, "boot": "same"}, "same"),
        ({"ready": False, "address": "::1", "uuid": UUID}, {"ready": True, "address": "::2", "uuid": UUID}, None),
    ],
)
def test_a_renamed_machine_is_its_live_node(old, new, boot_id):
    matcher = NodeMatcher([node_of_a("a", **old), node_of_a("a.example.net", **new)], {})
    host = Host("a", hardware=boot_id and make_hardware("a", boot_id=boot_id))
    assert matcher.node_of(host)["metadata"]["name"] == "a.example.net"
    assert matcher.stale_nodes == {"a": "a.example.net"}


@pytest.mark.parametrize(("ready", "boot_id"), [((True, True), None), ((False, False), None), ((False, True), "third")])
def test_two_nodes_that_cannot_be_told_apart_are_both_named(ready, boot_id):
    matcher = NodeMatcher([node_of_a("a", ready=ready[0]), node_of_a("a.example.net", ready=ready[1])], {})
    with pytest.raises(MetalwakeError, match=r"The Nodes a and a\.example\.net have the same"):
        matcher.node_of(Host("a", hardware=boot_id and make_hardware("a", boot_id=boot_id)))


@pytest.mark.parametrize("told_apart_by", ["address", "inventory"])
def test_a_sleeping_clone_is_not_taken_for_its_running_sibling(told_apart_by):
    addresses = ("::1", "::2") if told_apart_by == "address" else (None, None)
    nodes = [node_of_a("a", ready=False, address=addresses[0]), node_of_a("b", ready=True, address=addresses[1])]
    matcher = NodeMatcher(nodes, {}, lambda: [Host("a"), *([Host("b")] if told_apart_by == "inventory" else [])])
    assert (matcher.node_of(Host("a"))["metadata"]["name"], matcher.stale_nodes) == ("a", {})


@pytest.mark.parametrize(("reached", "kept"), [(True, "a.example.net"), (False, "a")])
def test_what_is_remembered_under_an_old_name_stays_until_the_new_one_is_known(reached, kept):
    matcher = NodeMatcher([node_of_a("a", ready=False), node_of_a("a.example.net", ready=True)], remembered("a", "a"))
    [machine] = matcher.machines([Host("a", hardware=make_hardware("a") if reached else None)])
    assert machine.name == kept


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
