"""Finding the cluster to talk to, and the credentials for it."""

from __future__ import annotations

import math
import os
from collections.abc import Mapping
from pathlib import Path

from ..errors import MetalwakeError
from .access import Access, Credential, host_and_port, read_file, server_url
from .auth_variables import AuthVariables
from .client import Cluster, NoCluster, Unreachable
from .kubeconfig import access_in
from .kubeconfig_files import merge
from .proxies import proxy_from_environment
from .tokens import TokenFileLogin

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
_LONGEST_NAME = 255


def connect(
    kubeconfig: str | None = None,
    context: str | None = None,
    *,
    scratch: str | None = None,
    retry_seconds: float = math.inf,
) -> Cluster:
    """Credentials come from `kubeconfig`, else `K8S_AUTH_*`, else the usual kubeconfig, else the pod's own account.

    A key that is embedded in a kubeconfig is a file in `scratch` for the moment that OpenSSL needs to read it.
    A 429 or a passing 5xx is tried again within the request's timeout, and for `retry_seconds` at most.
    """
    # Imported inside the task, which can report that urllib3 is missing.
    from .transport import Transport

    return Cluster(Transport(_find_access(kubeconfig, context, os.environ), scratch), retry_seconds)


def _find_access(kubeconfig: str | None, context: str | None, environ: Mapping[str, str]) -> Access:
    context = context or environ.get("K8S_AUTH_CONTEXT")
    named = kubeconfig or environ.get("K8S_AUTH_KUBECONFIG")
    from_variables = None if kubeconfig else AuthVariables(environ).access()
    if from_variables and not (named or context):
        return from_variables
    search_path = named or environ.get("KUBECONFIG") or "~/.kube/config"
    config = merge(_files(search_path, is_named=bool(named)))
    if from_variables and not (named or config.files):
        # An inventory may name a context for people's own runs, and also be used in AWX, which has no kubeconfig.
        return from_variables
    if not (named or context or config.entries or config.current_context) and environ.get("KUBERNETES_SERVICE_HOST"):
        return _service_account(environ)
    if not config.files:
        raise NoCluster(
            f"No cluster: there is no kubeconfig at {search_path}. Set KUBECONFIG or metalwake_kubeconfig to your "
            "cluster's kubeconfig, or give K8S_AUTH_HOST and K8S_AUTH_API_KEY."
        )
    access = access_in(config, context, environ)
    if from_variables and from_variables.server != access.server:
        raise MetalwakeError(
            f"K8S_AUTH_HOST is {from_variables.server}, but {access.origin} is {access.server}. Unset K8S_AUTH_HOST, "
            "or do not name a context or a kubeconfig."
        )
    return from_variables if from_variables and not named else access


def _files(search_path: str, *, is_named: bool) -> list[Path]:
    # os.path answers for any text, where pathlib raises for a name that is too long or an unknown ~user.
    exists, expand = os.path.exists, os.path.expanduser
    is_one_file = is_named and exists(expand(search_path))
    names = [search_path] if is_one_file else list(filter(None, search_path.split(os.pathsep)))
    is_too_long = any(len(name) > _LONGEST_NAME and not exists(expand(name)) for name in names)
    if "\n" in search_path or search_path.lstrip().startswith("{") or is_too_long:
        raise MetalwakeError("The kubeconfig is given as its content. Save that to a file, and give the file's path.")
    if not is_named and len(names) > 1 and any(name.startswith("~") and exists(expand(name)) for name in names):
        # Skipping the path as kubectl does, or reading it, could each lead to a cluster that the user does not expect.
        raise MetalwakeError("KUBECONFIG lists a path that starts with ~, which kubectl skips. Write $HOME instead.")
    return [Path(expand(name)) for name in names]


def _service_account(environ: Mapping[str, str]) -> Access:
    address = host_and_port(environ["KUBERNETES_SERVICE_HOST"], environ.get("KUBERNETES_SERVICE_PORT") or 443)
    server = server_url(f"https://{address}", "KUBERNETES_SERVICE_HOST")
    authority = SERVICE_ACCOUNT / "ca.crt"
    try:
        login = TokenFileLogin(SERVICE_ACCOUNT / "token", "the pod's token", Credential())
        read_file(authority, "the pod's authority")
    except MetalwakeError:
        raise Unreachable(
            f"This pod has no service account to use in {SERVICE_ACCOUNT}. Mount one, or give it a kubeconfig."
        ) from None
    return Access("the pod's service account", server, login, authority, proxy=proxy_from_environment(server, environ))
