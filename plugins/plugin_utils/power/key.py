"""The power-off key. It is made once, and is in no named set, so that no later apply can replace it."""

from __future__ import annotations

import base64

from ...module_utils.cluster.client import SECRET, ApiError, Cluster
from ...module_utils.errors import MetalwakeError
from ...module_utils.names import APP_LABEL

KEY_SECRET = "metalwake-power-key"
KEY_FILE = "ssh-key"


def ensure_key(cluster: Cluster, namespace: str, *, dry_run: bool) -> tuple[str, bool]:
    """The public key, and whether the pair is new."""
    from cryptography.hazmat.primitives import serialization
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
    from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat, PublicFormat

    secret = cluster.get(SECRET, KEY_SECRET, namespace)
    if secret is None:
        private = Ed25519PrivateKey.generate().private_bytes(Encoding.PEM, PrivateFormat.OpenSSH, NoEncryption())
    else:
        private = base64.b64decode(secret.get("data", {}).get(KEY_FILE, ""))
    try:
        public = serialization.load_ssh_private_key(private, None).public_key()
    except (TypeError, ValueError):
        raise MetalwakeError(f"The Secret {namespace}/{KEY_SECRET} holds no usable key. Delete it.") from None
    if secret is None and not dry_run:
        body = {
            "metadata": {"name": KEY_SECRET, "labels": {APP_LABEL: KEY_SECRET}},
            "data": {KEY_FILE: base64.b64encode(private).decode()},
        }
        try:
            cluster.create(SECRET, body, namespace)
        except ApiError as error:
            if error.status != 409:
                raise
            return ensure_key(cluster, namespace, dry_run=dry_run)
    return public.public_bytes(Encoding.OpenSSH, PublicFormat.OpenSSH).decode(), secret is None


def remove_key(cluster: Cluster, namespace: str, *, dry_run: bool) -> bool:
    exists = cluster.get(SECRET, KEY_SECRET, namespace) is not None
    if exists and not dry_run:
        cluster.delete(SECRET, KEY_SECRET, namespace)
    return exists
