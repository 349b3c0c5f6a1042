"""Credentials from the program that a kubeconfig's `exec` names. Nothing that it prints is ever shown."""

from __future__ import annotations

import base64
import json
import math
import os
import re
import shutil
import subprocess
import threading
import time
from datetime import datetime

from ..errors import MetalwakeError
from .access import Credential, KeyPair, Login, bearer, read_pem
from .client import Object, Unreachable
from .kubeconfig_files import Section, parse

_V1, _V1BETA1 = (f"client.authentication.k8s.io/{version}" for version in ("v1", "v1beta1"))
_CLUSTER_EXTENSION = "client.authentication.k8s.io/exec"
# Enough to log in through a browser that the plugin opens.
_TIMEOUT_SECONDS = 120
_CURE = "Run `kubectl get nodes` to log in, or to see what the plugin says."


class ExecLogin(Login):
    """Runs the plugin for the first request, and again when its credential has expired or was rejected."""

    def __init__(self, plugin: Section, cluster: Section) -> None:
        super().__init__(Credential())
        self._expiry, self._lock = -math.inf, threading.Lock()
        self._plugin, self._api_version, command = plugin, plugin.text("apiVersion"), plugin.text("command")
        if not command:
            raise MetalwakeError(f"{plugin.name_of('command')} is missing. Name the plugin's program.")
        if self._api_version not in (_V1, _V1BETA1):
            raise MetalwakeError(f"{plugin.name_of('apiVersion')} must be {_V1} or {_V1BETA1}.")
        # Only the first word, in case arguments or variables were written into the command.
        program = re.split(r"[\s=]", command)[0]
        self._subject = f"the credential plugin {program} ({plugin.subject})"
        # kubectl searches its own PATH, and not one that `env` sets.
        found = plugin.path("command") if os.sep in command else shutil.which(command)
        self._command = [str(found or command), *plugin.texts("args")]
        spec: Object = {"interactive": False}
        if plugin.flag("provideClusterInfo"):
            spec["cluster"] = _cluster_info(cluster)
        request = {"kind": "ExecCredential", "apiVersion": self._api_version, "spec": spec}
        self._variables = {entry.text("name"): entry.text("value") for entry in plugin.sections("env")}
        self._variables["KUBERNETES_EXEC_INFO"] = json.dumps(request, default=str)
        if "" in self._variables:
            raise MetalwakeError(f"An entry in {plugin.name_of('env')} has no `name`. Add it.")
        self._mode = plugin.text("interactiveMode") or ("IfAvailable" if self._api_version == _V1BETA1 else "")
        if self._mode not in ("Never", "IfAvailable", "Always"):
            raise MetalwakeError(f"Set `interactiveMode` of {self._subject} to Never or IfAvailable.")

    def credential(self) -> Credential:
        with self._lock:
            if time.time() > self._expiry:
                try:
                    self._credential, self._expiry = self._read(self._run())
                except MetalwakeError as error:
                    raise Unreachable(f"{error} {_CURE}") from None
            return self._credential

    def rejected(self, credential: Credential) -> None:
        with self._lock:
            if credential is self._credential:
                self._expiry = -math.inf

    def _run(self) -> bytes:
        failure = f"No credentials from {self._subject}"
        if self._mode == "Always":
            raise MetalwakeError(f"{failure}: `interactiveMode: Always` needs a terminal. Set it to IfAvailable.")
        try:
            done = subprocess.run(
                self._command,
                env={**os.environ, **self._variables},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                timeout=_TIMEOUT_SECONDS,
                check=False,
            )
        except subprocess.TimeoutExpired:
            raise MetalwakeError(f"{failure}: it did not end within {_TIMEOUT_SECONDS} s.") from None
        except FileNotFoundError:
            hint = " ".join(self._plugin.text("installHint").split()) or "Install it, or correct `command`."
            raise MetalwakeError(f"{failure}: there is no such program. {hint}") from None
        except OSError as error:
            raise MetalwakeError(f"{failure}: it cannot be started ({error.strerror}).") from None
        except ValueError:
            raise MetalwakeError(
                f"{failure}: `args` or `env` holds a character that cannot be passed to a program."
            ) from None
        if done.returncode:
            raise MetalwakeError(f"{failure}: it failed with exit code {done.returncode}.")
        return done.stdout

    def _read(self, output: bytes) -> tuple[Credential, float]:
        reply = parse(output, f"the output of {self._subject}")
        if (reply.text("kind"), reply.text("apiVersion")) != ("ExecCredential", self._api_version):
            raise MetalwakeError(f"There is no ExecCredential of {self._api_version} in {reply.subject}.")
        status = reply.section("status")
        token, certificate, key = map(status.text, ("token", "clientCertificateData", "clientKeyData"))
        if bool(certificate) != bool(key) or not (token or key):
            raise MetalwakeError(f"{status.subject} must hold a token, or both a certificate and its key.")
        key_pair = KeyPair(certificate.encode(), key.encode()) if key else None
        return Credential(bearer(token, status.name_of("token")), key_pair), _expiry(status)


def _expiry(status: Section) -> float:
    text = status.text("expirationTimestamp")
    try:
        return datetime.fromisoformat(text).timestamp() if text else math.inf
    except ValueError:
        raise MetalwakeError(f"{status.name_of('expirationTimestamp')} is not an RFC 3339 time.") from None


def _cluster_info(cluster: Section) -> Object:
    authority = read_pem(cluster.pem("certificate-authority") or b"", cluster.name_of("certificate-authority"))
    info = {
        **{key: cluster.text(key) for key in ("server", "tls-server-name", "proxy-url")},
        **{key: cluster.flag(key) for key in ("insecure-skip-tls-verify", "disable-compression")},
        "certificate-authority-data": base64.b64encode(authority).decode(),
    }
    extensions = {entry.text("name"): entry.fields.get("extension") for entry in cluster.sections("extensions")}
    return {**{key: value for key, value in info.items() if value}, "config": extensions.get(_CLUSTER_EXTENSION)}
