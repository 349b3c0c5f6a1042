"""Tokens that someone else renews: the kubelet or an agent in a file, or kubectl in the kubeconfig."""

from __future__ import annotations

import base64
import json
import time
from pathlib import Path

from ..errors import MetalwakeError
from .access import Credential, KeyPair, Login, bearer, read_file
from .client import Unreachable
from .kubeconfig_files import Section


class TokenFileLogin(Login):
    """Reads the file for each request. While it is missing or empty, as in mid-renewal, the last token is used."""

    def __init__(self, path: Path, subject: str, fallback: Credential) -> None:
        super().__init__(fallback)
        self._path, self._subject = path, subject
        self.credential()

    def credential(self) -> Credential:
        try:
            token = read_file(self._path, self._subject).strip().decode(errors="surrogateescape")
            if not token:
                raise MetalwakeError(f"{self._subject} names an empty file. Put the token in it.")
            self._credential = Credential(bearer(token, self._subject), self._credential.key_pair)
        except MetalwakeError:
            if not self._credential.authorization:
                raise
        return self._credential


class OidcLogin(Login):
    """The ID token of `auth-provider`, until it expires.

    We do not renew it. That can use up the refresh token, and since we never write to a kubeconfig, it would log
    kubectl out.
    """

    def __init__(self, provider: Section, key_pair: KeyPair | None) -> None:
        if provider.text("name") != "oidc":
            raise MetalwakeError(
                f"{provider.subject} is {provider.text('name')}, which kubectl no longer supports, and neither does "
                "Metalwake. Use an `exec` plugin, such as gke-gcloud-auth-plugin or kubelogin."
            )
        config = provider.section("config")
        token, self._subject = config.text("id-token"), f"`id-token` in {provider.subject}"
        super().__init__(Credential(bearer(token, self._subject), key_pair))
        self._expiry = _expiry_of(token)

    def credential(self) -> Credential:
        if time.time() >= self._expiry:
            raise Unreachable(
                f"{self._subject} is missing, damaged or expired, and Metalwake does not renew it. "
                "Run `kubectl get nodes`, which does, or use an `exec` plugin such as kubelogin."
            )
        return self._credential


def _expiry_of(token: str) -> float:
    try:
        _header, claims, _signature = token.split(".")
        return float(json.loads(base64.urlsafe_b64decode(f"{claims}=="))["exp"])
    except (ValueError, KeyError, TypeError):
        return 0
