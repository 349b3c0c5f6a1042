import pytest

from ansible_collections.metalwake.k8s.plugins.module_utils.gpu_health.taint import set_taint, should_be_tainted
from lab.samples import make_node


@pytest.mark.parametrize("tainted", [False, True])
def test_unknown_neither_sets_nor_lifts_the_taint(tainted):
    node = make_node("gpu1")
    node["status"]["conditions"] += [
        {"type": "GPUUnavailable", "status": "False"},
        {"type": "GPUResetRequired", "status": "Unknown"},
    ]
    set_taint(node, tainted)
    assert should_be_tainted(node) is tainted
