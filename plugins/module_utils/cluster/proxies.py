"""Which proxy leads to an API server, by the rules of Go's HTTP client, which kubectl uses."""

from __future__ import annotations

import ipaddress
import re
from collections.abc import Mapping
from contextlib import suppress
from urllib.parse import unquote, urlsplit

from ..errors import MetalwakeError
from .access import Proxy, split_url

_DEFAULT_PORTS = {"http": 80, "https": 443, "socks5": 1080, "socks5h": 1080}
_LONGEST_SOCKS_LOGIN = 255


def parse_proxy(text: str, subject: str) -> Proxy:
    url = split_url(text, subject)
    if url.scheme not in _DEFAULT_PORTS:
        raise MetalwakeError(f"{subject} must start with http://, https:// or socks5://.")
    username, password = (unquote(part or "") for part in (url.username, url.password))
    # PySocks would leave out half a login, and garble one that is too long for the protocol.
    sizes = [len(part.encode(errors="replace")) for part in (username, password)]
    if url.scheme.startswith("socks") and any(sizes) and not all(0 < size <= _LONGEST_SOCKS_LOGIN for size in sizes):
        raise MetalwakeError(
            f"{subject} must hold both a user name and a password, of {_LONGEST_SOCKS_LOGIN} bytes at most, or neither."
        )
    return Proxy(url.scheme, url.hostname or "", url.port or _DEFAULT_PORTS[url.scheme], username, password)


def proxy_in_variable(name: str, environ: Mapping[str, str]) -> Proxy:
    text = environ[name]
    return parse_proxy(text if "://" in text else f"http://{text}", f"The variable {name}")


def proxy_from_environment(server: str, environ: Mapping[str, str]) -> Proxy | None:
    url = urlsplit(server)
    name = next(filter(environ.get, (f"{url.scheme.upper()}_PROXY", f"{url.scheme}_proxy")), None)
    is_local = url.hostname == "localhost" or bool((ip := _address(url.hostname or "")) and ip.is_loopback)
    if not name or is_local or is_exempt(server, environ.get("NO_PROXY") or environ.get("no_proxy", "")):
        return None
    return proxy_in_variable(name, environ)


def is_exempt(server: str, no_proxy: str) -> bool:
    url = urlsplit(server)
    host, port = url.hostname or "", str(url.port or _DEFAULT_PORTS[url.scheme])
    return any(_matches(entry.strip(), host, port) for entry in no_proxy.lower().split(","))


def _matches(entry: str, host: str, port: str) -> bool:
    address = _address(host)
    if entry == "*":
        return True
    if re.fullmatch(r".+/\d+", entry):
        with suppress(ValueError):
            return address is not None and address in ipaddress.ip_network(entry, strict=False)
    if with_port := re.fullmatch(r"(?:\[(.+)\]|([^:]+)):([^:]*)", entry):
        if with_port[3] not in ("", port):
            return False
        entry = with_port[1] or with_port[2]
    # A name is never looked up, so an address matches only an address, and a name only a name.
    if address or _address(entry):
        return address == _address(entry)
    if entry.startswith((".", "*.")):
        return host.endswith(entry.removeprefix("*"))
    return bool(entry) and f".{host}".endswith(f".{entry}")


def _address(text: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        address = ipaddress.ip_address(text)
    except ValueError:
        return None
    return (isinstance(address, ipaddress.IPv6Address) and address.ipv4_mapped) or address
