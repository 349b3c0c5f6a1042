"""What one context of a kubeconfig means."""

from __future__ import annotations

import re
from collections.abc import Mapping

from ..errors import MetalwakeError
from .access import Access, Credential, Header, KeyPair, Login, basic, bearer, impersonation, server_url
from .exec_plugin import ExecLogin
from .kubeconfig_files import Kubeconfig, Section
from .proxies import parse_proxy, proxy_from_environment
from .tokens import OidcLogin, TokenFileLogin

_LISTING = "`kubectl config get-contexts` lists the contexts."


def access_in(config: Kubeconfig, context_name: str | None, environ: Mapping[str, str]) -> Access:
    context_name = context_name or config.current_context
    if not context_name:
        raise MetalwakeError(
            f"No context is current in {config.subject}. Set metalwake_context, or run `kubectl config use-context`."
        )
    context = _entry(config, "context", context_name)
    cluster = _entry(config, "cluster", context.text("cluster"))
    authority = cluster.pem("certificate-authority")
    insecure = cluster.flag("insecure-skip-tls-verify")
    server = _server(cluster, expects_tls=bool(authority or insecure))
    if server.startswith("https:"):
        if authority and insecure:
            raise MetalwakeError(
                f"{cluster.name_of('insecure-skip-tls-verify')} contradicts its certificate authority. Remove one."
            )
        user = _entry(config, "user", context.text("user"))
        login = _login(user, cluster)
    else:
        # kubectl sends no credentials in the clear. Whatever listens there, such as `kubectl proxy`, adds its own.
        user = config.entries.get(("user", context.text("user")), Section("no user", {}))
        login = Login(Credential())
    proxy_url = cluster.text("proxy-url")
    proxy = parse_proxy(proxy_url, cluster.name_of("proxy-url")) if proxy_url else None
    return Access(
        f"the context {context_name} of {config.subject}",
        server,
        login,
        authority,
        insecure,
        _server_name(cluster),
        proxy or proxy_from_environment(server, environ),
        _impersonation(user),
    )


def _entry(config: Kubeconfig, kind: str, name: str) -> Section:
    if (kind, name) not in config.entries:
        missing = f"There is no {kind} {name}" if name else f"The context names no {kind}"
        raise MetalwakeError(f"{missing} in {config.subject}. {_LISTING}")
    return config.entries[kind, name]


def _server(cluster: Section, *, expects_tls: bool) -> str:
    server, subject = cluster.text("server"), cluster.name_of("server")
    if not server:
        raise MetalwakeError(f"{subject} is missing. Set it to the API server's URL.")
    if "://" not in server and expects_tls:
        raise MetalwakeError(f"{subject} has no scheme, which to kubectl means plain HTTP. Start it with https://.")
    return server_url(server if "://" in server else f"http://{server}", subject)


def _server_name(cluster: Section) -> str:
    name = cluster.text("tls-server-name")
    if not re.fullmatch(r"([\w:-]{1,63}(\.|$))*", name, re.ASCII):
        raise MetalwakeError(f"{cluster.name_of('tls-server-name')} must be a host name of the server's certificate.")
    return name


def _login(user: Section, cluster: Section) -> Login:
    """A token or a password comes first, and a client certificate goes with either. A plugin is the last resort."""
    token, token_file = bearer(user.text("token"), user.name_of("token")), user.path("tokenFile")
    username, password, key_pair = user.text("username"), user.text("password"), _key_pair(user)
    if (token or token_file) and (username or password):
        raise MetalwakeError(f"There is both a token and a `username` or `password` for {user.subject}. Remove one.")
    if user.has("exec") and user.has("auth-provider"):
        raise MetalwakeError(f"There is both `exec` and `auth-provider` for {user.subject}. Remove one.")
    # Both are checked even where they go unused, as kubectl does.
    plugin = ExecLogin(user.section("exec"), cluster) if user.has("exec") else None
    provider = OidcLogin(user.section("auth-provider"), key_pair) if user.has("auth-provider") else None
    if token_file:
        return TokenFileLogin(token_file, user.name_of("tokenFile"), Credential(token, key_pair))
    if token or username:
        return Login(Credential(token or basic(username, password), key_pair))
    if login := provider or (Login(Credential(key_pair=key_pair)) if key_pair else plugin):
        return login
    raise MetalwakeError(
        f"There are no credentials for {user.subject}. Give it `token`, `tokenFile`, `client-certificate` or `exec`."
    )


def _key_pair(user: Section) -> KeyPair | None:
    certificate = user.pem("client-certificate")
    if not certificate:
        return None
    if key := user.pem("client-key"):
        return KeyPair(certificate, key)
    raise MetalwakeError(f"{user.name_of('client-key')} is missing. A client certificate needs its key.")


def _impersonation(user: Section) -> list[Header]:
    extra = user.section("as-user-extra")
    return impersonation(
        user.text("as"),
        user.text("as-uid"),
        user.texts("as-groups"),
        {str(key): extra.texts(key) for key in extra.fields},
        user.name_of("as"),
    )
