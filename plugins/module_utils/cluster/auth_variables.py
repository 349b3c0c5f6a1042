"""The K8S_AUTH_* variables, as AWX sets them and as the collection kubernetes.core names them."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

from ..errors import MetalwakeError
from .access import Access, Credential, KeyPair, Login, basic, bearer, impersonation, read_file, server_url
from .proxies import is_exempt, proxy_from_environment, proxy_in_variable

_PREFIX = "K8S_AUTH_"
_ALIASES = {
    "VERIFY_SSL": "VALIDATE_CERTS",
    "SSL_CA_CERT": "CA_CERT",
    "CERT_FILE": "CLIENT_CERT",
    "KEY_FILE": "CLIENT_KEY",
}
# To ignore one of these would change who we are, or which way the requests go.
_NEED_HOST = ("API_KEY", "USERNAME", "PASSWORD", "CERT_FILE", "KEY_FILE", "IMPERSONATE_USER", "IMPERSONATE_GROUPS")
_PROXY_HEADERS = f"{_PREFIX}PROXY_HEADERS"


class AuthVariables:
    def __init__(self, environ: Mapping[str, str]) -> None:
        self._environ = environ

    def access(self) -> Access | None:
        """None if the variables leave the choice of a cluster to a kubeconfig."""
        host = self._get("HOST").strip()
        if not host:
            if stray := next(filter(self._get, (*_NEED_HOST, "PROXY")), None):
                raise MetalwakeError(f"{self._name(stray)} works only with K8S_AUTH_HOST. Set that too, or unset it.")
            return None
        if unsupported := [name for name, value in self._environ.items() if value and name.startswith(_PROXY_HEADERS)]:
            raise MetalwakeError(f"{unsupported[0]} is not supported. Put the proxy's login into K8S_AUTH_PROXY.")
        server = server_url(host if "://" in host else f"https://{host}", "K8S_AUTH_HOST")
        insecure = self._get("VERIFY_SSL").strip().lower() in ("false", "f", "no", "n", "off", "0")
        authority = None if insecure else self._path("SSL_CA_CERT")
        groups = [group.strip() for group in self._get("IMPERSONATE_GROUPS").split(",") if group.strip()]
        if is_exempt(server, self._get("NO_PROXY")):
            proxy = None
        elif self._get("PROXY"):
            proxy = proxy_in_variable(self._name("PROXY"), self._environ)
        else:
            proxy = proxy_from_environment(server, self._environ)
        return Access(
            "the K8S_AUTH_* variables",
            server,
            Login(self._credential()),
            authority,
            insecure,
            proxy=proxy,
            impersonation=impersonation(self._get("IMPERSONATE_USER"), "", groups, {}, self._name("IMPERSONATE_USER")),
        )

    def _credential(self) -> Credential:
        token, username = bearer(self._get("API_KEY").strip(), self._name("API_KEY")), self._get("USERNAME")
        certificate, key = self._path("CERT_FILE"), self._path("KEY_FILE")
        if key and not certificate:
            raise MetalwakeError(f"{self._name('KEY_FILE')} needs its certificate. Set K8S_AUTH_CERT_FILE.")
        return Credential(
            token or (basic(username, self._get("PASSWORD")) if username else ""),
            # One file may hold both.
            KeyPair(certificate, key or certificate) if certificate else None,
        )

    def _path(self, name: str) -> Path | None:
        if not self._get(name):
            return None
        path = Path(self._get(name))
        read_file(path, self._name(name))
        return path

    def _name(self, name: str) -> str:
        """The variable's name, in the spelling that the user chose."""
        alias = _PREFIX + _ALIASES.get(name, name)
        return alias if self._environ.get(alias) and not self._environ.get(_PREFIX + name) else _PREFIX + name

    def _get(self, name: str) -> str:
        return self._environ.get(self._name(name), "")
