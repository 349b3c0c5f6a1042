"""The only program that the power-off key can run. It reports holds, or powers off or reboots when there are none.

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
from .activity import activity_holds
from .arming import arm
from .busy import control_plane_program, host_holds
from .files import GUARD_SETTINGS, read_settings, run
from .jobs import running_jobs
from .keep_awake import reasons_to_stay_on
from .text import first_few
from .work_rules import WorkRules

PROTOCOL = 1
# By action, the setting that holds its command. Without a command, the action is not allowed.
_COMMANDS = {"power-off": "powerOffCommand", "reboot": "rebootCommand"}


def require_identity(machine_id: str, system_uuid: str, root: Path = Path("/")) -> None:
    """Host keys do not prove which machine this is: machines cloned from one image share them, and addresses move."""
    own_id, own_uuid = _read(root / "etc/machine-id"), _read(root / "sys/class/dmi/id/product_uuid")
    if uuids_differ(own_uuid, system_uuid):
        raise MetalwakeError(f"this is another machine: its system UUID is {own_uuid}, not {system_uuid}")
    if machine_id and own_id and own_id != machine_id:
        raise MetalwakeError(f"this is another machine: its machine ID is {own_id}, not {machine_id}")


def require_boot(boot_id: object, root: Path = Path("/")) -> None:
    """A request that comes late or twice must not reboot the machine again. The kubelet reads the same file."""
    running = _read(root / "proc/sys/kernel/random/boot_id")
    if not running or boot_id != running:
        raise MetalwakeError(f"the reboot was meant for another boot: this one is {running or 'unknown'}")


def lasting_holds(ignore: Collection[str], rules: WorkRules, root: Path = Path("/")) -> list[Hold]:
    """The slow check comes first. Logins are checked before the jobs that they leave behind, so neither is missed."""
    activity = activity_holds(rules, ignore, root)
    holds = host_holds(ignore, root)
    # The caller's own previous connection may take a moment to end.
    if any(hold.kind == "login" for hold in holds):
        time.sleep(0.5)
        holds = host_holds(ignore, root)
    if "user-keep-awake" not in ignore:
        holds += [Hold("user-keep-awake", why) for why in first_few(reasons_to_stay_on(rules.keep_awake_limit, root))]
    if "job" not in ignore:
        holds += [Hold("job", why) for why in first_few(running_jobs(rules, root))]
    return holds + activity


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
    """Run the command, which may power off or reboot."""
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
        if all(isinstance(request[key], types[key]) for key in types) and request["action"] in ("holds", *_COMMANDS):
            return request
    except (ValueError, KeyError, TypeError):
        pass
    raise MetalwakeError("this key can only ask for holds, a power-off or a reboot")


def _reply(**fields: object) -> None:
    print(json.dumps({"version": PROTOCOL, **fields}), flush=True)


def serve(line: str, settings: dict[str, Any]) -> None:
    request = _parse(line)
    if not settings:
        raise MetalwakeError("this machine is not enrolled: run site.yml")
    require_identity(request["machineId"], request["systemUuid"])
    program = control_plane_program()
    if program:
        raise MetalwakeError(f"it runs {program}, and the control plane never sleeps and is never repaired")
    action, ignore = request["action"], request["ignoreHolds"]
    if action != "holds" and not settings.get(_COMMANDS[action]):
        raise MetalwakeError(f"this key may not ask this machine for a {action}. If it should, run site.yml")
    if action == "reboot":
        require_boot(request.get("bootId"))
    holds = lasting_holds(ignore, WorkRules(**settings.get("work", {})))
    holds += [] if action == "reboot" else arming_holds(settings["macs"], ignore)
    # The reply is sent first, since the connection may not outlive the command.
    _reply(holds=holds)
    if action != "holds" and not holds:
        power_off(settings[_COMMANDS[action]])


def main() -> None:
    try:
        serve(sys.stdin.readline(4096), read_settings(Path(GUARD_SETTINGS)))
    except MetalwakeError as error:
        _reply(error=str(error))
        sys.exit(1)
