"""IPMI 2.0 over the LAN. Standard commands only: pyghmi's own power calls first probe for vendor extensions."""

from __future__ import annotations

import contextlib
import socket
import struct
import uuid
from collections.abc import Iterator
from typing import Any

from pyghmi.exceptions import PyghmiException
from pyghmi.ipmi.command import Command

from ..config import Ipmi
from ..errors import NoAnswer, PowerError, Refused, Unsupported
from ..secrets import Secrets
from .base import Abilities, require_same_machine

_CHASSIS_STATUS = (0x00, 0x01)
_CHASSIS_CONTROL = (0x00, 0x02)
_SYSTEM_GUID = (0x06, 0x37)
_POWER_DOWN, _POWER_UP, _SOFT_SHUTDOWN = 0, 1, 5
# The completion codes for a value that is out of range or invalid. A soft shutdown is optional.
_BAD_VALUE = (0xC9, 0xCC)
# All that pyghmi tells of a failure is text, which is "None" when another thread noticed the timeout.
_SILENCE = ("timeout", "none", "no longer connected", "failed to initialize")
# These errors are temporary, so they must not be taken for a wrong login, or for a BMC that cannot say which machine it
# belongs to.
_BUSY = ("node busy", "insufficient resources", "initialization in progress", "firmware update")


class IpmiSwitch:
    def __init__(self, config: Ipmi, system_uuid: str, secrets: Secrets) -> None:
        self._config = config
        self._system_uuid = system_uuid
        self._secrets = secrets

    def power_on(self) -> None:
        with self._session() as bmc:
            if not self._is_on(bmc):
                self._call(bmc, _CHASSIS_CONTROL, _POWER_UP)

    def power_off(self, *, force: bool, again: bool = False) -> None:
        with self._session() as bmc:
            if self._is_on(bmc):
                self._call(bmc, _CHASSIS_CONTROL, _POWER_DOWN if force else _SOFT_SHUTDOWN)

    def is_on(self) -> bool | None:
        with self._session() as bmc:
            return self._is_on(bmc)

    def abilities(self) -> Abilities:
        """IPMI has no way to ask whether a soft shutdown would work."""
        self.is_on()
        return Abilities()

    def _is_on(self, bmc: Any) -> bool:
        return bool(self._call(bmc, _CHASSIS_STATUS)[0] & 1)

    @contextlib.contextmanager
    def _session(self) -> Iterator[Any]:
        config = self._config
        # As bytes: pyghmi files a session under what it was given but clears it under the encoded form, so with text
        # one failed login would be handed out again for ever.
        login = config.user.encode(), self._secrets(config.password_file).encode()
        try:
            # A look-up that fails inside pyghmi leaves a session that later logins wait on for ever.
            address = socket.getaddrinfo(config.host, config.port, type=socket.SOCK_DGRAM)[0][4][0]
            bmc = Command(address, *login, config.port)
            try:
                if config.verify_identity:
                    self._verify(bmc)
                yield bmc
            finally:
                # A BMC has only a handful of sessions.
                with contextlib.suppress(PyghmiException):
                    bmc.ipmi_session.logout()
        except PyghmiException as error:
            raise self._failure(str(error)) from error
        except (OSError, struct.error, LookupError) as error:
            # pyghmi parses a reply without checking its length.
            raise NoAnswer(f"no usable answer from the BMC at {config.host}: {error}") from error

    def _verify(self, bmc: Any) -> None:
        try:
            guid = self._call(bmc, _SYSTEM_GUID)
        except Refused:
            return  # The command is optional.
        if len(guid) == 16:
            require_same_machine(self._config.host, str(uuid.UUID(bytes_le=guid)), self._system_uuid)

    def _call(self, bmc: Any, command: tuple[int, int], *data: int) -> bytes:
        response = bmc.raw_command(netfn=command[0], command=command[1], data=data)
        if response.get("code") in _BAD_VALUE:
            raise Unsupported(f"the BMC at {self._config.host} does not support that request: {response.get('error')}")
        if "error" in response:
            raise self._failure(str(response["error"]))
        return bytes(response["data"])

    def _failure(self, text: str) -> PowerError:
        if any(words in text.lower() for words in _BUSY):
            return NoAnswer(f"the BMC at {self._config.host} is busy: {text}")
        if any(word in text.lower() for word in _SILENCE):
            return NoAnswer(f"the BMC at {self._config.host} does not answer. Is IPMI over LAN enabled on it?")
        return Refused(f"the BMC at {self._config.host} answered: {text}")
