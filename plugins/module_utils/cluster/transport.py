"""HTTP to one API server: the connections, the proxy, and who we are on each request."""

from __future__ import annotations

import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import urllib3

from ..errors import MetalwakeError
from .access import Access, KeyPair, basic
from .client import Unreachable
from .tls import tls_context

_CONNECT_SECONDS = 5
_KEPT_CONNECTIONS = 16
# A shorter token is a placeholder, and hiding it would garble ordinary words.
_SHORTEST_SECRET = 8


class Transport:
    """Safe to share between threads."""

    def __init__(self, access: Access, scratch: str | None = None) -> None:
        self.url, self.origin = access.server, access.origin
        self._access, self._scratch = access, scratch
        self._is_tls = self.url.startswith("https:")
        # A proxy that forwards plain HTTP needs the whole URL. Every other way ends at the server itself.
        is_forwarded = access.proxy and access.proxy.scheme.startswith("http") and not self._is_tls
        self._prefix = self.url if is_forwarded else urlsplit(self.url).path
        self._lock = threading.Lock()
        self._pool: urllib3.HTTPConnectionPool | None = None
        self._pool_identity: object = None
        self._token = ""

    @contextmanager
    def exchange(
        self, method: str, target: str, headers: Mapping[str, str], body: bytes | None, timeout: float
    ) -> Iterator[urllib3.BaseHTTPResponse]:
        credential = self._access.login.credential()
        # The API server takes each group from a header of its own.
        sent = urllib3.HTTPHeaderDict([*headers.items(), *self._access.impersonation])
        if credential.authorization:
            sent["Authorization"] = credential.authorization
            self._token = credential.authorization.partition(" ")[2]
        try:
            response = self._pool_for(credential.key_pair).request(
                method,
                self._prefix + target,
                body=body,
                headers=sent,
                retries=False,
                redirect=False,
                assert_same_host=False,
                timeout=urllib3.Timeout(connect=min(_CONNECT_SECONDS, timeout), read=timeout),
                preload_content=False,
            )
            with response:
                if response.status == 401:
                    self._access.login.rejected(credential)
                yield response
        except urllib3.exceptions.HTTPError as error:
            raise Unreachable(self.without_token(self._explain(error))) from None

    def without_token(self, text: str) -> str:
        """Hide the token in `text`, since a gateway may repeat what it was sent."""
        return text.replace(self._token, "(hidden)") if len(self._token) >= _SHORTEST_SECRET else text

    def _explain(self, error: urllib3.exceptions.HTTPError) -> str:
        api, proxy = f"Kubernetes API at {self.url}", self._access.proxy
        if isinstance(error, urllib3.exceptions.SSLError):
            return f"No secure connection to the {api} ({error}). Check the certificates of {self.origin}."
        if proxy:
            return (
                f"The {api} does not answer through the proxy {proxy.scheme}://{proxy.address} ({error}). "
                "Check that the cluster is up, and the proxy and its login in `proxy-url` or the environment. "
                "NO_PROXY exempts a server from HTTPS_PROXY."
            )
        return f"The {api} does not answer ({error}). Check that it is up, and that you meant {self.origin}."

    def _pool_for(self, key_pair: KeyPair | None) -> urllib3.HTTPConnectionPool:
        """A connection keeps the certificates that it began with, so a renewed one needs new connections."""
        ours = (key_pair.certificate, key_pair.key) if key_pair else ()
        identity = [_version(pem) for pem in (self._access.authority, *ours)]
        with self._lock:
            if self._pool is None:
                self._pool, self._pool_identity = self._open(key_pair), identity
            elif identity != self._pool_identity:
                # While a file is half written, or a certificate is renewed and its key not yet, keep using the old
                # connections.
                with suppress(MetalwakeError):
                    self._pool, self._pool_identity = self._open(key_pair), identity
            return self._pool

    def _open(self, key_pair: KeyPair | None) -> urllib3.HTTPConnectionPool:
        access, proxy = self._access, self._access.proxy
        options: dict[str, Any] = {"maxsize": _KEPT_CONNECTIONS}
        if self._is_tls:
            context = tls_context(access, key_pair, self._scratch)
            options.update(ssl_context=context, cert_reqs=context.verify_mode)
            options["server_hostname"] = access.server_name or None
        if proxy is None:
            manager = urllib3.PoolManager(**options)
        elif proxy.scheme.startswith("socks"):
            if not find_spec("socks"):
                raise MetalwakeError("A SOCKS proxy needs the library PySocks. Run: pip install PySocks")
            from urllib3.contrib.socks import SOCKSProxyManager

            # Go lets the proxy look names up, whether or not the scheme ends in "h".
            manager = SOCKSProxyManager(f"socks5h://{proxy.address}", proxy.username, proxy.password, **options)
        else:
            if proxy.username or proxy.password:
                options["proxy_headers"] = {"Proxy-Authorization": basic(proxy.username, proxy.password)}
            if proxy.scheme == "https":
                # kubectl also checks a proxy's certificate against the cluster's authority.
                options["proxy_ssl_context"] = tls_context(access, key_pair, self._scratch)
            manager = urllib3.ProxyManager(f"{proxy.scheme}://{proxy.address}", **options)
        return manager.connection_from_url(self.url)


def _version(pem: bytes | Path | None) -> bytes | None:
    try:
        return pem.read_bytes() if isinstance(pem, Path) else pem
    except OSError:
        return None
