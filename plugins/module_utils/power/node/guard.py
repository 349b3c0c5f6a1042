"""The only program that the power-off key can run. It reports holds, or powers off when there are none.

It reads one JSON line and prints JSON lines, of which the last counts. What it runs is set by root on the node,
never by the request.
"""

from __future__ import annotations

import contextlib
import json
import signal
import sys
import time
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from ...errors import MetalwakeError
from ..holds import Hold
from ..identity import uuids_differ
from .arming import arm
from .busy import control_plane_program, host_holds
from .files import HOME, read_settings, run

PROTOCOL = 1
SETTINGS = f"{HOME}/guard.json"


def require_identity(machine_id: str, system_uuid: str, root: Path = Path("/")) -> None:
    """Host keys do not prove it: machines cloned from one image share them, and addresses move."""
    own_id, own_uuid = _read(root / "etc/machine-id"), _read(root / "sys/class/dmi/id/product_uuid")
    if uuids_differ(own_uuid, system_uuid):
        raise MetalwakeError(f"this is another machine: its system UUID is {own_uuid}, not {system_uuid}")
    if machine_id and own_id and own_id != machine_id:
        raise MetalwakeError(f"this is another machine: its machine ID is {own_id}, not {machine_id}")


def lasting_holds(ignore: Collection[str]) -> list[Hold]:
    """The caller's own previous connection may take a moment to end, so a login is looked for twice."""
    holds = host_holds(ignore)
    if any(hold.kind == "login" for hold in holds):
        time.sleep(0.5)
        return host_holds(ignore)
    return holds


def arming_holds(macs: Collection[str], ignore: Collection[str]) -> list[Hold]:
    """Arm the cards that are to wake the machine. One that could not be woken must not go off."""
    try:
        if macs:
            cards = arm(macs)
            if not any(card.link_up for card in cards):
                raise MetalwakeError(f"there is no link on {', '.join(card.name for card in cards)} to wake it by")
    except MetalwakeError as error:
        return [] if "wake-on-lan" in ignore else [Hold("wake-on-lan", str(error))]
    return []


def power_off(command: Sequence[str]) -> None:
    # The shutdown that it starts may end the command itself, which must not be taken for a refusal.
    run(command, accept=(0, -signal.SIGTERM, -signal.SIGHUP, -signal.SIGKILL))


def _read(path: Path) -> str:
    with contextlib.suppress(OSError):
        return path.read_text().strip()
    return ""


def _parse(line: str) -> dict[str, Any]:
    try:
        request: dict[str, Any] = json.loads(line)
        if request["version"] != PROTOCOL:
            raise MetalwakeError("the guard is of another Metalwake version: run site.yml")
        types = {"action": str, "machineId": str, "systemUuid": str, "ignoreHolds": list}
        if all(isinstance(request[key], types[key]) for key in types) and request["action"] in ("holds", "power-off"):
            return request
    except (ValueError, KeyError, TypeError):
        pass
    raise MetalwakeError("this key can only ask for holds or a power-off")


def _reply(**fields: object) -> None:
    print(json.dumps({"version": PROTOCOL, **fields}), flush=True)


def serve(line: str, settings: dict[str, Any]) -> None:
    request = _parse(line)
    if not settings:
        raise MetalwakeError("this machine is not enrolled: run site.yml")
    require_identity(request["machineId"], request["systemUuid"])
    program = control_plane_program()
    if program:
        raise MetalwakeError(f"it runs {program}, and the control plane never sleeps")
    holds = lasting_holds(request["ignoreHolds"]) + arming_holds(settings["macs"], request["ignoreHolds"])
    # The answer leaves first, since the connection may not outlive the command.
    _reply(holds=holds)
    if request["action"] == "power-off" and not holds:
        power_off(settings["powerOffCommand"])


def main() -> None:
    try:
        serve(sys.stdin.readline(4096), read_settings(Path(SETTINGS)))
    except MetalwakeError as error:
        _reply(error=str(error))
        sys.exit(1)
