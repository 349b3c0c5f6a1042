"""Redfish, with Basic authentication so that no session is left behind on the BMC."""

from __future__ import annotations

import base64
import contextlib
import json
import logging
import re
import tempfile
from collections.abc import Iterator
from typing import Any

import redfish
from redfish.rest.v1 import InvalidCredentialsError, RetriesExhaustedError

from ..config import Redfish
from ..errors import NoAnswer, Refused
from ..identity import uuids_differ
from ..secrets import Secrets
from .base import require_same_machine

# At debug level the library logs each request's headers.
logging.getLogger("redfish").setLevel(logging.CRITICAL)


class RedfishSwitch:
    def __init__(self, config: Redfish, system_uuid: str, secrets: Secrets) -> None:
        self._config = config
        self._system_uuid = system_uuid
        self._secrets = secrets

    def power_on(self) -> None:
        system = self._system()
        if system.get("PowerState") not in ("On", "PoweringOn"):
            self._reset(system, "On")

    def power_off(self, *, force: bool) -> None:
        system = self._system()
        if system.get("PowerState") != "Off":
            self._reset(system, "ForceOff" if force else "GracefulShutdown")

    def is_on(self) -> bool | None:
        states = {"On": True, "PoweringOn": True, "PoweringOff": True, "Paused": True, "Off": False}
        return states.get(self._system().get("PowerState", ""))

    def _system(self) -> dict[str, Any]:
        config = self._config
        if config.system:
            systems = [self._request(f"/redfish/v1/Systems/{config.system}")]
        else:
            members = self._request("/redfish/v1/Systems").get("Members", [])
            systems = [self._request(member["@odata.id"]) for member in members]
        if len(systems) > 1:
            systems = [system for system in systems if not uuids_differ(system.get("UUID") or "", self._system_uuid)]
        if len(systems) != 1:
            raise Refused(f"cannot tell which system of {config.url} is this machine: give its Id as `system`")
        if config.verify_identity:
            require_same_machine(config.url, systems[0].get("UUID") or "", self._system_uuid)
        return systems[0]

    def _reset(self, system: dict[str, Any], kind: str) -> None:
        action = system.get("Actions", {}).get("#ComputerSystem.Reset", {})
        offered = action.get("ResetType@Redfish.AllowableValues", [kind])
        if "target" not in action or kind not in offered:
            raise Refused(f"the BMC at {self._config.url} does not offer {kind}")
        self._request(action["target"], {"ResetType": kind})

    def _request(self, path: str, body: dict[str, str] | None = None) -> dict[str, Any]:
        url = self._config.url.rstrip("/")
        login = f"{self._config.user}:{self._secrets(self._config.password_file)}"
        headers = {"Authorization": "Basic " + base64.b64encode(login.encode()).decode()}
        try:
            with self._trusted() as trusted:
                client = redfish.redfish_client(
                    url, cafile=trusted, timeout=self._config.timeout, max_retry=0, check_connectivity=False
                )
                response = client.post(path, body=body, headers=headers) if body else client.get(path, headers=headers)
        except InvalidCredentialsError:
            response = None
        except RetriesExhaustedError as error:
            if "CERTIFICATE_VERIFY_FAILED" in str(error.__cause__):
                raise Refused(
                    f"the certificate of {url} is not trusted for that name. Give it, or its CA's, as the CA "
                    "certificate, or switch the certificate check off for this machine"
                ) from error
            # The library names its connection object by address, which would make each such error look new.
            cause = re.sub(r"<[^<>]* at 0x[0-9a-f]+>[:,] ", "", str(error.__cause__))
            raise NoAnswer(f"the BMC at {url} does not answer: {cause}") from error
        if response is None or response.status in (401, 403):
            raise Refused(f"the BMC at {url} did not accept user {self._config.user}: check the password and role")
        if response.status >= 300:
            # A busy BMC may give up on the answer and still carry the request out.
            failure = NoAnswer if response.status >= 500 else Refused
            raise failure(f"the BMC at {url} answered {response.status} for {path}: {response.text[:300]}")
        return {} if body else self._document(response, path)

    def _document(self, response: Any, path: str) -> dict[str, Any]:
        try:
            document = json.loads(response.text)
        except ValueError:
            document = None
        if not isinstance(document, dict):
            raise Refused(f"{self._config.url} gave no Redfish document for {path}: is it the BMC's address?")
        return document

    @contextlib.contextmanager
    def _trusted(self) -> Iterator[str | bool]:
        """The library's `cafile`: it checks nothing without one, and hands True on to mean the usual authorities."""
        if not (self._config.verify_certificate and self._config.ca_certificate):
            yield self._config.verify_certificate
            return
        if "-----BEGIN CERTIFICATE-----" not in self._config.ca_certificate:
            raise Refused(f"the CA certificate for {self._config.url} must be PEM text, not a path")
        with tempfile.NamedTemporaryFile("w", suffix=".pem") as file:
            file.write(self._config.ca_certificate)
            file.flush()
            yield file.name
