import pytest

from ansible_collections.metalwake.k8s.plugins.module_utils.cluster import placement
from ansible_collections.metalwake.k8s.plugins.module_utils.engine.node import Taint

HOST = placement.HOSTNAME_LABEL


def term(key, operator, *values, part="matchExpressions"):
    return {part: [{"key": key, "operator": operator, "values": list(values)}]}


@pytest.mark.parametrize(
    ("terms", "pins", "allows"),
    [
        ([term(HOST, "In", "a", "b")], True, True),
        ([term("metadata.name", "In", "node-a", part="matchFields")], True, True),
        ([term(HOST, "In", "b")], True, False),
        ([term(HOST, "NotIn", "b")], False, True),
        ([term(HOST, "In", "b"), term("rack", "Exists")], False, True),
        ([term("rack", "DoesNotExist")], False, False),
        ([term("rack", "Gt", "6")], False, True),
        ([term("absent", "Lt", "6")], False, False),
        ([{}], False, False),
    ],
)
def test_node_selector_terms(terms, pins, allows):
    assert placement.names_hosts(terms) == pins
    assert placement.matches(terms, "node-a", {HOST: "a", "rack": "7"}) == allows


@pytest.mark.parametrize(
    ("spec", "tolerated"),
    [
        ({}, False),
        ({"nodeName": "a"}, True),
        ({"tolerations": [{"operator": "Exists"}]}, True),
        ({"tolerations": [{"key": "k", "value": "v"}]}, True),
        ({"tolerations": [{"key": "k", "value": "other"}]}, False),
        ({"tolerations": [{"key": "k", "operator": "Exists", "effect": "NoExecute"}]}, False),
    ],
)
def test_tolerations(spec, tolerated):
    assert placement.tolerates(spec, [Taint("k", "NoSchedule", "v"), Taint("soft", "PreferNoSchedule")]) == tolerated
