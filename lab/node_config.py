"""The settings that make a machine a Kubernetes node: containerd, the pod network and the kubelet."""

from __future__ import annotations

import json
from pathlib import Path

from lab.control_plane import ControlPlane
from lab.host import run, write
from lab.layout import WORKLOAD_IMAGE, MachineSpec

PROXY_USER = "system:kube-proxy"
# With the kubelet's lease renewed every 4 s, this lets a dead machine show sooner than the default 50 s.
NODE_GRACE_PERIOD = "20s"

_CRI = 'plugins."io.containerd.grpc.v1.cri"'
_CONTAINERD = f"""\
version = 2

[{_CRI}]
  sandbox_image = "{WORKLOAD_IMAGE}"
  restrict_oom_score_adj = true
  disable_apparmor = true

[{_CRI}.cni]
  bin_dir = "/usr/lib/cni"

[{_CRI}.containerd]
  default_runtime_name = "runc"
"""


def node_user(spec: MachineSpec) -> str:
    return f"system:node:{spec.name}"


def configure(spec: MachineSpec, root: Path, control_plane: ControlPlane) -> None:
    runtimes = _runtime("runc", "/usr/sbin/runc")
    if "nvidia" in spec.gpu_vendors:
        runtimes += _runtime("nvidia", "/usr/bin/nvidia-container-runtime")
    write(root / "etc/containerd/config.toml", _CONTAINERD + runtimes)
    write(root / "etc/containerd/base-spec.json", _base_container(root))
    write(root / "etc/cni/net.d/10-lab.conflist", _pod_network(spec))
    write(root / "etc/default/kubelet", f"KUBELET_EXTRA_ARGS=--node-ip={spec.address}\n")
    write(root / "etc/kubernetes/kubelet.json", _kubelet(spec))
    write(root / "etc/kubernetes/ca.crt", control_plane.ca_file.read_text())
    write(root / "etc/kubernetes/kubelet.conf", control_plane.kubeconfig_for(node_user(spec)), 0o600)
    write(root / "etc/kubernetes/kube-proxy.conf", control_plane.kubeconfig_for(PROXY_USER), 0o600)


def _runtime(name: str, binary: str) -> str:
    return f"""
[{_CRI}.containerd.runtimes.{name}]
  runtime_type = "io.containerd.runc.v2"
  base_runtime_spec = "/etc/containerd/base-spec.json"

[{_CRI}.containerd.runtimes.{name}.options]
  BinaryName = "{binary}"
"""


def _base_container(root: Path) -> str:
    """containerd's default, but with the machine's /sys and kernel log. A fresh sysfs would show the host's."""
    spec = json.loads(run("chroot", root, "ctr", "oci", "spec"))
    del spec["process"]["rlimits"]
    for mount in spec["mounts"]:
        if mount["destination"] == "/sys":
            mount.update(type="bind", source="/sys", options=["rbind", "rprivate", "ro"])
    # The copy of the device node that a privileged container gets cannot be opened, since the log is a terminal.
    spec["mounts"].append({"destination": "/dev/kmsg", "type": "bind", "source": "/dev/kmsg", "options": ["bind"]})
    return json.dumps(spec, indent=2)


def _pod_network(spec: MachineSpec) -> str:
    addresses = {
        "type": "host-local",
        "subnet": str(spec.pod_network),
        "routes": [{"dst": "0.0.0.0/0"}],
        # Leases must not outlive a power cut.
        "dataDir": "/run/cni-leases",
    }
    plugins = [{"type": "ptp", "ipam": addresses}, {"type": "portmap", "capabilities": {"portMappings": True}}]
    return json.dumps({"cniVersion": "1.0.0", "name": "lab", "plugins": plugins}, indent=2)


def _kubelet(spec: MachineSpec) -> str:
    config = {
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "authentication": {"x509": {"clientCAFile": "/etc/kubernetes/ca.crt"}},
        "cgroupDriver": "cgroupfs",
        "failCgroupV1": False,
        "failSwapOn": False,
        "oomScoreAdj": 0,
        "resolvConf": "",
        "maxPods": spec.pod_network.num_addresses - 3,
        "nodeLeaseDurationSeconds": 16,
        "nodeStatusUpdateFrequency": "2s",
        # The disk is the host's, however full, and a deleted image could not be pulled again.
        "evictionHard": {"memory.available": "100Mi"},
        "imageGCHighThresholdPercent": 100,
    }
    return json.dumps(config, indent=2)
