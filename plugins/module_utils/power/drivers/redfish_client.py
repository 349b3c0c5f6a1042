"""Requests to a Redfish service, with Basic authentication so that no session is left behind on the BMC."""

from __future__ import annotations

import base64
import contextlib
import json
import logging
import re
import ssl
import tempfile
from collections.abc import Iterator
from typing import Any
from urllib.parse import urlsplit

import redfish
from redfish.rest.v1 import InvalidCredentialsError, RetriesExhaustedError
from requests.adapters import HTTPAdapter
from urllib3.util import create_urllib3_context

from ..config import Redfish
from ..errors import NoAnswer, Refused, Unsupported
from ..redaction import without_secrets
from ..secrets import Secrets

Document = dict[str, Any]

_BUSY = (408, 429)
_BAD_REQUEST = (400, 422, 501)
# Parts of the standard message IDs that blame a value. Makers' own messages quote the value.
_BAD_VALUE = ("ValueNotInList", "ParameterValueError", "ParameterNotSupported")
_FORBIDDEN_BECAUSE = {
    "LicenseNotPassed": "has no licence for Redfish: buy one, or switch the machine by IPMI",
    "PasswordChangeRequired": "wants a new password for this user: set one in its web interface",
}

# At debug level the library logs each request's headers.
logging.getLogger("redfish").setLevel(logging.CRITICAL)


class BadRequest(Refused):
    """The BMC does not blame the value that was sent, so it may reject every reset, a power-on too."""


class RedfishClient:
    def __init__(self, config: Redfish, secrets: Secrets) -> None:
        self._config = config
        self._secrets = secrets
        self.url = config.url.rstrip("/")

    def get(self, link: str) -> Document:
        try:
            document = json.loads(self._request(link, None))
        except ValueError:
            document = None
        if not isinstance(document, dict):
            raise Refused(f"{self.url} gave no Redfish document for {link}: is it the BMC's address?")
        return document

    def post(self, link: str, body: dict[str, str]) -> None:
        """Raises Unsupported where the BMC knows the action and the user, but rejects a value in this body."""
        self._request(link, body)

    def _request(self, link: str, body: dict[str, str] | None) -> str:
        url, path = self.url, _path_of(link)
        password = self._secrets(self._config.password_file)
        login = base64.b64encode(f"{self._config.user}:{password}".encode()).decode()
        headers = {"Authorization": f"Basic {login}"}
        try:
            with self._trusted() as trusted:
                client = redfish.redfish_client(
                    url,
                    cafile=trusted,
                    https_adapter=_lenient_adapter() if isinstance(trusted, str) else None,
                    timeout=self._config.timeout,
                    max_retry=0,
                    check_connectivity=False,
                )
                response = client.post(path, body=body, headers=headers) if body else client.get(path, headers=headers)
        except InvalidCredentialsError:
            raise self._not_let_in() from None
        except RetriesExhaustedError as error:
            if "CERTIFICATE_VERIFY_FAILED" in str(error.__cause__):
                raise Refused(
                    f"the certificate of {url} is not trusted for that name. Give that certificate, or the one of its "
                    "issuer, as the CA certificate, or switch the certificate check off for this machine"
                ) from error
            # The library names its connection object by address, which would make each such error look new.
            cause = re.sub(r"<[^<>]* at 0x[0-9a-f]+>[:,] ", "", str(error.__cause__))
            raise NoAnswer(f"the BMC at {url} does not answer: {without_secrets(cause)}") from None
        status, text = response.status, str(response.text)
        if status < 300:
            return text
        for message_id, why in _FORBIDDEN_BECAUSE.items():
            if message_id in text:
                raise Refused(f"the BMC at {url} {why}")
        if status in (401, 403) or "InsufficientPrivilege" in text:
            raise self._not_let_in()
        problem = f"the BMC at {url} answered {status} for {path}: {without_secrets(text, [password, login])[:300]}"
        if body and status in _BAD_REQUEST:
            blames_value = any(word in text for word in (*_BAD_VALUE, *body.values()))
            raise (Unsupported if blames_value else BadRequest)(problem)
        # A busy BMC may give up on the answer and still carry the request out.
        raise (NoAnswer if status >= 500 or status in _BUSY else Refused)(problem)

    def _not_let_in(self) -> Refused:
        return Refused(f"the BMC at {self.url} did not accept user {self._config.user}: check the password and role")

    @contextlib.contextmanager
    def _trusted(self) -> Iterator[str | bool]:
        """The value for the library's `cafile`. Without one it checks nothing, and True means the usual authorities."""
        if not (self._config.verify_certificate and self._config.ca_certificate):
            yield self._config.verify_certificate
            return
        if "-----BEGIN CERTIFICATE-----" not in self._config.ca_certificate:
            raise Refused(f"the CA certificate for {self.url} must be PEM text, not a path")
        with tempfile.NamedTemporaryFile("w", suffix=".pem") as file:
            file.write(self._config.ca_certificate)
            file.flush()
            yield file.name


def _lenient_adapter() -> HTTPAdapter:
    """For the user's own certificate or authority, so that the controller and the autoscaler's pod judge it alike.

    From Python 3.13 on, the default refuses an authority without keyUsage, as `openssl req -x509` makes them.
    """
    context = create_urllib3_context()
    context.verify_flags = (context.verify_flags | ssl.VERIFY_X509_PARTIAL_CHAIN) & ~ssl.VERIFY_X509_STRICT
    adapter = HTTPAdapter()
    adapter.poolmanager.connection_pool_kw["ssl_context"] = context
    return adapter


def _path_of(link: str) -> str:
    """A link may be a whole URL. The password goes only to the configured host, whatever host that names."""
    parts = urlsplit(link)
    return "/" + parts.path.lstrip("/") + (f"?{parts.query}" if parts.query else "")


def object_at(document: object, *keys: str) -> Document:
    """Empty where a BMC leaves an object out, or gives null or something else in its place."""
    for key in keys:
        document = document.get(key) if isinstance(document, dict) else None
    return document if isinstance(document, dict) else {}


def objects_in(document: Document, key: str) -> list[Document]:
    items = document.get(key)
    return [item for item in items if isinstance(item, dict)] if isinstance(items, list) else []
