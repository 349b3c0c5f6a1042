"""Names that several parts must agree on. All of them are visible in the cluster, so none may change."""

from __future__ import annotations

PREFIX = "metalwake.io"
DEFAULT_NAMESPACE = "metalwake-system"

GPU_RESOURCE_DOMAINS = {"nvidia": "nvidia.com/", "intel": "gpu.intel.com/", "amd": "amd.com/"}
GPU_VENDORS = tuple(GPU_RESOURCE_DOMAINS)

# Node labels.
TUN_LABEL = f"{PREFIX}/tun"
MAY_SLEEP_LABEL = f"{PREFIX}/may-sleep"
MAY_REPAIR_LABEL = f"{PREFIX}/may-repair"
GROUP_LABEL = f"{PREFIX}/node-group"
NVIDIA_HANDLER_LABEL = f"{PREFIX}/nvidia-handler"
POD_RESOURCES_LABEL = f"{PREFIX}/pod-resources"

# Node annotations.
KEEP_AWAKE_ANNOTATION = f"{PREFIX}/keep-awake"
# Followed by the name of whoever reserves the machine.
RESERVATION_PREFIX = f"reserve.{PREFIX}/"
SHUT_DOWN_ANNOTATION = f"{PREFIX}/shut-down"
MAINTENANCE_ANNOTATION = f"{PREFIX}/maintenance"
# The group's label goes first when a machine leaves the autoscaler. This says that our other marks have yet to be
# removed.
LEAVING_ANNOTATION = f"{PREFIX}/leaves-autoscaler"
POWER_STATE_ANNOTATION = f"{PREFIX}/power-state"
# A person sets this to the number of a repair that gave up, to hand the machine back.
REPAIRED_ANNOTATION = f"{PREFIX}/repaired"
# On the pod that tests a repaired machine.
TEST_RUN_ANNOTATION = f"{PREFIX}/test-run"
SCALE_DOWN_DISABLED = "cluster-autoscaler.kubernetes.io/scale-down-disabled"
# Says why we set SCALE_DOWN_DISABLED, and so tells ours from an admin's.
STAYS_AWAKE_ANNOTATION = f"{PREFIX}/stays-awake"

# Node taints.
GPU_FAULT_TAINT = f"{PREFIX}/gpu-fault"
OUT_OF_SERVICE_TAINT = "node.kubernetes.io/out-of-service"
# Kubernetes removes these some seconds after a Node has become Ready.
UNREADY_TAINTS = ("node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable")
AUTOSCALER_HARD_TAINT = "ToBeDeletedByClusterAutoscaler"
AUTOSCALER_SOFT_TAINT = "DeletionCandidateOfClusterAutoscaler"

# Labels on our own objects.
SET_LABEL = f"{PREFIX}/set"
# Users make sets of their own with the `apply` module; only the roles' sets have this prefix.
ROLE_SET_PREFIX = "metalwake-"
RECORD_LABEL = f"{PREFIX}/record"
MACHINE_LEASE_LABEL = f"{PREFIX}/machine"
FAULTS_LABEL = f"{PREFIX}/faults"
GPU_HEALTH_APP = "metalwake-gpu-health"
APP_LABEL = "app.kubernetes.io/name"
AUTOSCALER_APP = "metalwake-autoscaler"

# On a ConfigMap of ours that nobody reviews, such as a service's code: --diff shows only a checksum of its data.
BULK_ANNOTATION = f"{PREFIX}/bulk"


def gpu_label(vendor: str, detail: str = "") -> str:
    """`metalwake.io/nvidia-gpu` marks a node with a usable GPU; `count`, `model` and `share` are its details."""
    return f"{PREFIX}/{vendor}-gpu" + (f"-{detail}" if detail else "")
