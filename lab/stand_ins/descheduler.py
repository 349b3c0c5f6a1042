"""A stand-in for the descheduler. It checks its policy, lists what the real one watches and serves HTTPS.

It evicts nothing: what the policy does is tested on the real program alone.
"""

from __future__ import annotations

import argparse
import signal
import ssl
import sys
import tempfile
from datetime import UTC, datetime, timedelta
from http.server import ThreadingHTTPServer
from pathlib import Path
from typing import Any

import yaml
from cryptography import x509
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from prometheus_client import MetricsHandler

from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.credentials import connect
from ansible_collections.metalwake.k8s.plugins.module_utils.durations import parse_duration

_ARGUMENTS = {
    "DefaultEvictor": {"nodeFit", "nodeSelector", "minPodAge", "ignorePvcPods", "podProtections"},
    "RemovePodsHavingTooManyRestarts": {"namespaces", "podRestartThreshold", "includingInitContainers"},
    "RemovePodsViolatingInterPodAntiAffinity": {"namespaces"},
    "RemovePodsViolatingNodeAffinity": {"namespaces", "nodeAffinityType"},
    "RemovePodsViolatingNodeTaints": {"namespaces", "excludedTaints", "includedTaints", "includePreferNoSchedule"},
    "RemoveFailedPods": {"namespaces", "reasons", "minPodLifetimeSeconds"},
    "LowNodeUtilization": {"evictableNamespaces", "thresholds", "targetThresholds", "numberOfNodes"},
}
_WATCHED = (
    *(f"/api/v1/{plural}" for plural in ("nodes", "namespaces", "pods", "persistentvolumeclaims")),
    "/apis/scheduling.k8s.io/v1/priorityclasses",
    "/apis/policy/v1/poddisruptionbudgets",
)


def _check(policy: dict[str, Any]) -> None:
    if (policy["apiVersion"], policy["kind"]) != ("descheduler/v1alpha2", "DeschedulerPolicy"):
        sys.exit("the file is not a descheduler/v1alpha2 DeschedulerPolicy")
    for profile in policy["profiles"]:
        configs = {entry["name"]: entry.get("args", {}) for entry in profile["pluginConfig"]}
        for name, arguments in configs.items():
            if unknown := arguments.keys() - _ARGUMENTS[name]:
                sys.exit(f"{name}: unknown fields {sorted(unknown)}")
        if bare := {name for point in profile["plugins"].values() for name in point["enabled"]} - configs.keys():
            sys.exit(f"no pluginConfig for {sorted(bare)}")


def _self_signed() -> ssl.SSLContext:
    key, name, now = Ed25519PrivateKey.generate(), x509.Name.from_rfc4514_string("CN=localhost"), datetime.now(UTC)
    certificate = x509.CertificateBuilder(name, name, key.public_key(), 1, now, now + timedelta(days=365)).sign(
        key, None
    )
    pem = serialization.Encoding.PEM
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    # The pod's root file system is read-only.
    with tempfile.NamedTemporaryFile(dir="/dev/shm") as file:
        file.write(key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()))
        file.write(certificate.public_bytes(pem))
        file.flush()
        context.load_cert_chain(file.name)
    return context


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--policy-config-file", type=Path, required=True)
    parser.add_argument("--descheduling-interval", type=parse_duration)
    parser.add_argument("--dry-run", choices=["true", "false"])
    parser.add_argument("--v")
    _check(yaml.safe_load(parser.parse_args().policy_config_file.read_bytes()))
    cluster = connect()
    for path in _WATCHED:
        cluster.request("GET", path, query={"limit": 1})
    print("Stand-in: the policy is well formed, and the permissions suffice. Nothing will be evicted.")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # It answers /healthz too, as it does every path.
    server = ThreadingHTTPServer(("", 10258), MetricsHandler)
    server.socket = _self_signed().wrap_socket(server.socket, server_side=True)
    server.serve_forever()


if __name__ == "__main__":
    main()
