"""How one machine is switched on and off. The autoscaler's config file and the power record both hold this.

No secret is in here: a field that ends in `_file` names a file, such as a key of a mounted Secret.
"""

from __future__ import annotations

import ipaddress
import re
from typing import Annotated, Any

import msgspec

from ..errors import MetalwakeError
from .holds import HoldKind
from .lan import LIMITED_BROADCAST
from .mac import parse_mac
from .redaction import BMC_URL

Port = Annotated[int, msgspec.Meta(ge=1, le=65535)]
Text = Annotated[str, msgspec.Meta(min_length=1)]
Seconds = Annotated[float, msgspec.Meta(gt=0, le=3600, description="seconds")]


class _Section(msgspec.Struct, rename="camel", forbid_unknown_fields=True, omit_defaults=True):
    """A ValueError from `__post_init__` reaches the user with the path of the entry."""


def _refuse_password_in(host: str) -> None:
    if re.search(":.*@", host, re.DOTALL):
        raise ValueError("`host` takes a name or an address alone, with no user or password")


class WakeOnLan(_Section):
    # Typed as Any, so that a YAML number reaches the parser, whose error says to quote it.
    mac: Any
    broadcast: Text = LIMITED_BROADCAST
    port: Port = 9
    source: str = ""
    secure_on_file: str = ""

    def __post_init__(self) -> None:
        try:
            self.mac = parse_mac(self.mac)
        except MetalwakeError as error:
            raise ValueError(str(error)) from error
        for address in filter(None, (self.broadcast, self.source)):
            ipaddress.ip_address(address)


class Ssh(_Section):
    """The guard that the power role installs behind the power-off key."""

    host: Text
    user: Text
    key_file: Text
    host_keys: Annotated[list[Text], msgspec.Meta(min_length=1)]
    port: Port = 22
    timeout: Seconds = 20
    reboots: bool = False  # What the guard was told to allow.
    powers_off: bool = True

    def __post_init__(self) -> None:
        _refuse_password_in(self.host)


class Ipmi(_Section):
    host: Text
    user: Text
    password_file: Text
    port: Port = 623
    verify_identity: bool = True

    def __post_init__(self) -> None:
        _refuse_password_in(self.host)


class Redfish(_Section):
    url: str
    user: Text
    password_file: Text
    system: str = ""
    ca_certificate: str = ""
    verify_certificate: bool = True
    verify_identity: bool = True
    timeout: Seconds = 20

    def __post_init__(self) -> None:
        if not re.fullmatch(BMC_URL, self.url):
            raise ValueError("Write `url` as in https://bmc1.example.net, with no user, password or path")
        if self.verify_certificate and not self.url.startswith("https://"):
            raise ValueError(
                "An http:// address sends the password in the clear: use https://, or switch the certificate check off"
            )


class Command(_Section):
    """Argument lists, run with no shell. `status` prints `on` or `off`."""

    power_on: list[str] = []
    power_off: list[str] = []
    force_off: list[str] = []
    status: list[str] = []
    environment_files: dict[str, str] = {}
    timeout: Seconds = 60


class PowerConfig(_Section):
    wake_on_lan: list[WakeOnLan] = []
    ssh: Ssh | None = None
    ipmi: Ipmi | None = None
    redfish: Redfish | None = None
    command: Command | None = None
    machine_id: str = ""
    system_uuid: str = ""
    ignore_holds: list[HoldKind] = []

    def __post_init__(self) -> None:
        if sum(section is not None for section in (self.ipmi, self.redfish, self.command)) > 1:
            raise ValueError("Give only one of ipmi, redfish and command")

    @property
    def can_power_on(self) -> bool:
        return bool(self.wake_on_lan or self.ipmi or self.redfish or (self.command and self.command.power_on))

    @property
    def can_power_off(self) -> bool:
        by_guard = self.ssh and self.ssh.powers_off
        return bool(by_guard or self.ipmi or self.redfish or (self.command and self.command.power_off))

    @property
    def can_power_cycle(self) -> bool:
        return self.can_power_off and self.can_power_on

    @property
    def can_reboot(self) -> bool:
        return bool(self.ssh and self.ssh.reboots)

    @property
    def can_cut_power(self) -> bool:
        return bool(self.ipmi or self.redfish or (self.command and self.command.force_off))

    @property
    def tells_power_state(self) -> bool:
        return bool(self.ipmi or self.redfish or (self.command and self.command.status))


def parse_config(data: object, what: str) -> PowerConfig:
    """`what` starts the error message. Numbers and booleans may be text, as `-e` and surveys give them."""
    try:
        return msgspec.convert(data, PowerConfig, strict=False)
    except msgspec.ValidationError as error:
        raise MetalwakeError(f"{what}: {error}") from error


def dump_config(config: PowerConfig) -> dict[str, Any]:
    data: dict[str, Any] = msgspec.to_builtins(config)
    return data
