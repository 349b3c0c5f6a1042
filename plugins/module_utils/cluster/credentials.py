"""Finding the cluster to talk to, and the credentials for it."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..errors import MetalwakeError
from .client import Cluster, NoCluster, Unreachable


def connect(kubeconfig: str | None = None, context: str | None = None, *, scratch: str | None = None) -> Cluster:
    """Credentials come from `kubeconfig`, else `K8S_AUTH_*`, else the usual kubeconfig, else the pod's own account.

    Keys that are embedded in a kubeconfig are unpacked to files in `scratch`.
    """
    import yaml
    from kubernetes import client, config

    configuration = client.Configuration()
    named = kubeconfig or os.environ.get("K8S_AUTH_KUBECONFIG")
    search_path = named or os.environ.get("KUBECONFIG") or "~/.kube/config"
    context = context or os.environ.get("K8S_AUTH_CONTEXT")
    if not named and os.environ.get("K8S_AUTH_HOST"):
        _read_auth_variables(configuration, os.environ)
    elif any(Path(path).expanduser().is_file() for path in search_path.split(os.pathsep)):
        try:
            config.load_kube_config(search_path, context, configuration, persist_config=False, temp_file_path=scratch)
        except (config.ConfigException, OSError) as error:
            raise MetalwakeError(
                f"Cannot use the kubeconfig {search_path}: {error}. `kubectl config get-contexts` lists what it holds."
            ) from error
        except (yaml.YAMLError, TypeError, ValueError):
            # The parser's message quotes the file, which holds credentials.
            raise MetalwakeError(f"The kubeconfig {search_path} is damaged. Fetch it again.") from None
    elif not named and not context and "KUBERNETES_SERVICE_HOST" in os.environ:
        try:
            config.load_incluster_config(configuration)
        except config.ConfigException as error:
            raise Unreachable(f"This pod has no service account to use ({error}). Give it a kubeconfig.") from error
    else:
        raise NoCluster(
            f"No cluster: there is no kubeconfig at {search_path}. Set KUBECONFIG or metalwake_kubeconfig to your "
            "cluster's kubeconfig, or give K8S_AUTH_HOST and K8S_AUTH_API_KEY."
        )
    return Cluster(configuration)


def _read_auth_variables(configuration: Any, environ: Mapping[str, str]) -> None:
    host = environ["K8S_AUTH_HOST"]
    configuration.host = host if "://" in host else f"https://{host}"
    configuration.verify_ssl = environ.get("K8S_AUTH_VERIFY_SSL", "").lower() not in ("false", "no", "off", "0")
    configuration.ssl_ca_cert = environ.get("K8S_AUTH_SSL_CA_CERT") or None
    configuration.cert_file = environ.get("K8S_AUTH_CERT_FILE") or None
    configuration.key_file = environ.get("K8S_AUTH_KEY_FILE") or None
    if token := environ.get("K8S_AUTH_API_KEY", "").strip():
        configuration.api_key["authorization"] = f"Bearer {token}"
