"""A real API server refuses to change a RuntimeClass's handler."""

from ansible_collections.metalwake.k8s.plugins.plugin_utils.components.common.nvidia_runtime import RUNTIME_CLASS
from ansible_collections.metalwake.k8s.plugins.plugin_utils.components.registry import COMPONENTS
from ansible_collections.metalwake.k8s.plugins.plugin_utils.install import apply_plan
from ansible_collections.metalwake.k8s.plugins.plugin_utils.site import Plan
from lab.samples import make_gpu, make_runtime
from tests.support import make_machine, make_site


def test_our_class_follows_a_handler_that_was_renamed(cluster, namespace):
    def install(handler, check_mode=False):
        site = make_site(
            [make_machine("a", gpus=[make_gpu()], hardware=make_runtime(handler))], cluster, namespace=namespace
        )
        site.check_mode, component = check_mode, COMPONENTS["metalwake"]
        plan = component.plan(site, site.shared)
        changed = component.before_apply(site, plan)
        changed |= bool(apply_plan(site, "metalwake", plan).changes)
        return changed, cluster.get(RUNTIME_CLASS, "nvidia")["handler"]

    try:
        assert install("nvidia-container-runtime") == (True, "nvidia-container-runtime")
        assert install("nvidia", check_mode=True) == (True, "nvidia-container-runtime")
        assert install("nvidia") == (True, "nvidia")
        assert install("nvidia") == (False, "nvidia")
    finally:
        apply_plan(make_site([], cluster, namespace=namespace), "metalwake", Plan())
