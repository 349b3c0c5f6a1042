import pytest

from ansible_collections.metalwake.k8s.plugins.module_utils.errors import MetalwakeError
from ansible_collections.metalwake.k8s.plugins.module_utils.names import SHUT_DOWN_ANNOTATION
from ansible_collections.metalwake.k8s.plugins.module_utils.power.marks import clear_shut_down, mark_shut_down
from lab.samples import make_node


@pytest.mark.parametrize("admins_cordon", [{}, {"unschedulable": True}])
def test_even_a_repeated_shutdown_is_undone_exactly(admins_cordon):
    node, original = (make_node("gpu1", taints=[{"key": "theirs"}]) for copy in range(2))
    node["spec"].update(admins_cordon)
    original["spec"].update(admins_cordon)
    mark_shut_down(node)
    mark_shut_down(node)
    assert node["spec"]["unschedulable"]
    clear_shut_down(node)
    assert node == original


def test_a_mark_written_by_hand_owns_no_cordon():
    node = make_node("gpu1", annotations={SHUT_DOWN_ANNOTATION: "true"})
    node["spec"]["unschedulable"] = True
    clear_shut_down(node)
    assert (node["spec"]["unschedulable"], node["metadata"]["annotations"]) == (True, {})


def test_a_newer_mark_is_refused():
    with pytest.raises(MetalwakeError, match="newer Metalwake"):
        clear_shut_down(make_node("gpu1", annotations={SHUT_DOWN_ANNOTATION: '{"version": 2}'}))
