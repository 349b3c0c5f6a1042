"""Every Python name that these tests take from the rest of the project. When one moves, mend this file alone."""

import sys

from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.credentials import connect
from lab.control_plane import ControlPlane
from lab.host import CHECKOUT, eventually, free_port, run_to_end
from lab.rack import Rack
from lab.stand_ins.nvml import scenario
from lab.stand_ins.pod_resources import Kubelet
from tests.nvml_support import nvml, nvml_build

__all__ = [
    "CHECKOUT",
    "POD_RESOURCES_HELPER",
    "Api",
    "ControlPlane",
    "Kubelet",
    "eventually",
    "free_port",
    "nvml",
    "nvml_build",
    "run_to_end",
    "scenario",
]

POD_RESOURCES_HELPER = [sys.executable, "-m", "ansible_collections.metalwake.k8s.services.exporter.pod_resources"]


class Api:
    """A control plane's REST API, by path."""

    def __init__(self, plane):
        self.kubeconfig = plane.kubeconfig
        self._cluster = connect(str(plane.kubeconfig))

    def get(self, path):
        return self._cluster.request("GET", path)

    def post(self, path, body):
        return self._cluster.request("POST", path, body=body)

    def patch(self, path, body):
        return self._cluster.request("PATCH", path, body=body, content_type="application/merge-patch+json")

    def delete(self, path):
        return self._cluster.request("DELETE", path)

    def rack(self, folder):
        """These tests use its `config`, `start`, `call`, `metrics_port`, `log` and `close`."""
        return Rack(self._cluster, folder, self.kubeconfig)
