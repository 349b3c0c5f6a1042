"""Follows the kubelets' requests for client certificates, and tells `Certificates` of them."""

from __future__ import annotations

import base64
import time

from ...plugins.module_utils.cluster.client import Cluster, Kind, Object
from .certificates import Certificates, Renewal
from .controller import Controller
from .watched import Watched

SIGNING_REQUEST = Kind("certificates.k8s.io/v1", "CertificateSigningRequest", "certificatesigningrequests", False)
KUBELET_SIGNER = "kubernetes.io/kube-apiserver-client-kubelet"

_NODE_USER = "system:node:"
_REVIEW_SECONDS = 10


def _renewal(request: Object, _before: Renewal | None) -> Renewal | None:
    user, status = request["spec"].get("username", ""), request.get("status", {})
    turned_down = any(one["type"] in ("Denied", "Failed") for one in status.get("conditions", []))
    if turned_down or not user.startswith(_NODE_USER):
        return None
    node = user.removeprefix(_NODE_USER)
    if "certificate" not in status:
        return Renewal(node)
    # Imported here, because it takes memory, and most days see no renewal.
    from cryptography import x509

    try:
        issued = x509.load_pem_x509_certificate(base64.b64decode(status["certificate"]))
    except ValueError:
        return None
    return Renewal(node, int(issued.not_valid_before_utc.timestamp()), int(issued.not_valid_after_utc.timestamp()))


class Renewals:
    def __init__(self, cluster: Cluster, controller: Controller, certificates: Certificates) -> None:
        self._controller, self._certificates = controller, certificates
        meanwhile = "Machines are woken for their certificates by the configured certificate lifetime alone"
        self._watched = Watched(cluster, SIGNING_REQUEST, _renewal, meanwhile, f"spec.signerName={KUBELET_SIGNER}")

    def watch(self) -> None:
        self._watched.watch()

    def review(self) -> None:
        controller = self._controller
        controller.synced.wait()
        while True:
            with controller.lock:
                if controller.fleet.connected:
                    self._certificates.review(self._watched.current() or [], time.time())
            time.sleep(_REVIEW_SECONDS)
