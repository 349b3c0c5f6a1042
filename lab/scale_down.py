"""Keeping the installed autoscaler from draining machines under a test that is about something else.

Cluster Autoscaler's own annotation does it. That leaves the installation as it is, for tests that expect a playbook to
change nothing, and it does not hold up the `shutdown` module as `keep-awake` would.
"""

from __future__ import annotations

from ansible_collections.metalwake.k8s.plugins.module_utils.names import AUTOSCALER_APP, DEFAULT_NAMESPACE
from lab.client import Lab
from lab.layout import SLEEPERS
from lab.scene import Scene

_DISABLED = "cluster-autoscaler.kubernetes.io/scale-down-disabled"
# Where this is set, the service takes the other annotation for its own, and removes it when the hold ends.
_STAYS_AWAKE = "metalwake.io/stays-awake"


def forbid(lab: Lab) -> None:
    """Returns once no machine is on its way down. Those that sleep stay asleep."""
    scene = Scene(lab)
    annotations = [scene.node(name)["metadata"].get("annotations", {}) for name in SLEEPERS]
    if any(_DISABLED not in found or _STAYS_AWAKE in found for found in annotations):
        lab.kubectl("annotate", "--overwrite", "nodes", *SLEEPERS, f"{_DISABLED}=true", f"{_STAYS_AWAKE}-")
        if lab.kubectl("get", "deployments", "-n", DEFAULT_NAMESPACE, "--ignore-not-found", AUTOSCALER_APP):
            # The annotation comes too late for a drain that has been decided. A restart ends that drain.
            scene.restart_pod()
    # A machine that was already drained is powered off all the same.
    scene.until(lambda: not any(scene.summary(name).state in ("checking", "stopping") for name in SLEEPERS))


def allow(lab: Lab) -> None:
    lab.kubectl("annotate", "nodes", *SLEEPERS, f"{_DISABLED}-")
