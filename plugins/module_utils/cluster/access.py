"""What it takes to reach an API server, wherever it was read from. No repr here shows a secret."""

from __future__ import annotations

import base64
import codecs
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import SplitResult, quote, urlsplit

from ..errors import MetalwakeError

Header = tuple[str, str]


@dataclass(frozen=True)
class KeyPair:
    """A client certificate and its key, each as PEM or as the file that holds it."""

    certificate: bytes | Path = field(repr=False)
    key: bytes | Path = field(repr=False)


@dataclass(frozen=True)
class Credential:
    authorization: str = field(default="", repr=False)
    key_pair: KeyPair | None = None


class Login:
    """Gives the credential for each request. In this base class, the credential never changes."""

    def __init__(self, credential: Credential) -> None:
        self._credential = credential

    def credential(self) -> Credential:
        return self._credential

    def rejected(self, credential: Credential) -> None:
        """Called when the API server has answered 401 to this credential."""


@dataclass(frozen=True)
class Proxy:
    scheme: str
    host: str
    port: int
    username: str = field(default="", repr=False)
    password: str = field(default="", repr=False)

    @property
    def address(self) -> str:
        return host_and_port(self.host, self.port)


@dataclass(frozen=True)
class Access:
    origin: str
    """Where this was read, for messages: "the kubeconfig /x"."""
    server: str
    login: Login
    authority: bytes | Path | None = field(default=None, repr=False)
    """PEM, or the file that holds it. Without any, the system's authorities are trusted."""
    insecure: bool = False
    server_name: str = ""
    proxy: Proxy | None = None
    impersonation: Sequence[Header] = ()


def host_and_port(host: str, port: int | str) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def split_url(text: str, subject: str) -> SplitResult:
    """The error never quotes `text`, which may hold a password."""
    try:
        url = urlsplit(text)
        # An unescaped /, ? or # in a password ends the host there, and messages show the host.
        is_cut_short = "@" in url.path + url.query + url.fragment
        # This raises for an empty label, as in a..b, which a socket would do only later.
        host = (url.hostname or "").encode("idna")
        if host and url.port != 0 and not is_cut_short and not re.search(r"[\x00-\x20\x7f\\]", text):
            return url
    except ValueError:
        pass
    raise MetalwakeError(
        f"{subject} is not a URL. Write it as SCHEME://HOST:PORT, with any special character of a password as %XX."
    )


def server_url(text: str, subject: str) -> str:
    """The URL keeps its path, because a gateway such as Rancher tells its clusters apart by it."""
    url = split_url(text, subject)
    if url.scheme not in ("https", "http"):
        raise MetalwakeError(f"{subject} must start with https:// or http://.")
    if "@" in url.netloc:
        raise MetalwakeError(f"{subject} holds a user name or password. Give those as the user's credentials.")
    return f"{url.scheme}://{url.netloc}{url.path.rstrip('/')}"


def header_value(text: str, subject: str) -> str:
    """Encoded as UTF-8, which is what the API server reads. Python would send Latin-1, or fail and quote the value."""
    if re.search(r"[\x00-\x08\x0a-\x1f\x7f\ud800-\udfff]", text):
        raise MetalwakeError(f"{subject} holds a line break or another control character. Write it on one line.")
    return text.strip(" \t").encode().decode("latin-1")


def bearer(token: str, subject: str) -> str:
    return f"Bearer {header_value(token, subject)}" if token else ""


def basic(username: str, password: str) -> str:
    pair = f"{username}:{password}".encode(errors="surrogateescape")
    return f"Basic {base64.b64encode(pair).decode()}"


def impersonation(
    user: str, uid: str, groups: Sequence[str], extra: Mapping[str, Sequence[str]], subject: str
) -> list[Header]:
    if not user and (uid or groups or extra):
        raise MetalwakeError(f"{subject} names no user to impersonate, only a user's details. Add the user.")
    headers = [(name, value) for name, value in (("Impersonate-User", user), ("Impersonate-Uid", uid)) if value]
    headers += [("Impersonate-Group", group) for group in groups]
    headers += [(f"Impersonate-Extra-{quote(key, safe='')}", value) for key in extra for value in extra[key]]
    return [(name, header_value(value, subject)) for name, value in headers]


def read_pem(pem: bytes | Path, subject: str) -> bytes:
    return read_file(pem, subject) if isinstance(pem, Path) else pem


def read_file(path: Path, subject: str) -> bytes:
    """The error leaves the path out: a key or a token is easily pasted where its file's name belongs."""
    try:
        content = path.read_bytes()
    except (OSError, ValueError) as error:
        why = error.strerror if isinstance(error, OSError) else "Not a path"
        raise MetalwakeError(f"{subject} names a file that cannot be read ({why}). Correct the path.") from None
    # Some editors start a file with a byte order mark, and PowerShell writes UTF-16.
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return content.decode("utf-16", errors="replace").encode()
    return content.removeprefix(codecs.BOM_UTF8)
