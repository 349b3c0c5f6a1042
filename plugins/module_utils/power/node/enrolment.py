"""Put the guard, its key and the arming unit on a node, or take them off."""

from __future__ import annotations

import contextlib
import os
import pwd
import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ...errors import MetalwakeError
from . import guard, keep_awake, keep_awake_command
from .arming import Card, can_arm, spares, wakeable_cards
from .busy import control_plane_program
from .files import GUARD, GUARD_SETTINGS, HOME, Files, read_settings
from .program import pack
from .wol_unit import WolUnit
from .work_rules import WorkRules

_SUDOERS = "/etc/sudoers.d/metalwake-guard"
# The second is for systems whose /usr is read-only, such as Flatcar.
_KEEP_AWAKE_COMMANDS = ("/usr/local/bin/metalwake-keep-awake", "/opt/bin/metalwake-keep-awake")
_KEY_COMMENT = b" metalwake-power-off"
_WOL_UNIT = "power-wol"
_SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


def enrol(
    files: Files,
    *,
    public_key: str,
    user: str,
    macs: Sequence[str],
    needs_card: bool,
    power_off_command: Sequence[str],
    reboot_command: Sequence[str] | None = None,
    may_power_off: bool = True,
    sleeps: bool = True,
    work: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """Arm those of `macs` that can wake the machine, install the guard, and return what the cluster must remember.

    The key gets a reboot only with `reboot_command`, and a power-off only if the machine can be woken again.
    """
    cards = [card for card in wakeable_cards() if card.mac in macs] if macs else []
    program = control_plane_program(files.root)
    if program or (needs_card and not cards and reboot_command is None):
        withdraw(files)
        return {"control_plane": program} if program else {"armed": []}

    previous = read_settings(files.path(GUARD_SETTINGS)).get("user", "")
    # The account that Ansible logged in as is one that sshd admits. It stays the same, whoever runs the next play.
    user = user or (previous if _account(previous) else os.environ.get("SUDO_USER", "root"))
    account = _require_account(user, files)
    if not power_off_command:
        raise MetalwakeError("power_off_command is empty. Leave it unset to use `systemctl poweroff`.")
    if reboot_command is not None and not reboot_command:
        raise MetalwakeError("power_reboot_command is empty. Leave it unset to use `systemctl reboot`.")
    host_keys = _host_keys(files)
    rules = WorkRules(**(work or {}))
    # Users read the limit of their requests there.
    files.folder(HOME, 0o755)
    cards = _keep_armed(files, cards, needs_card=needs_card, sleeps=sleeps)
    may_power_off = may_power_off and bool(cards or not needs_card)
    if previous != user:
        _authorize(files, previous, b"")
    armed = sorted(card.mac for card in cards)
    files.write(GUARD, pack(guard), 0o755)
    # With another way to wake, a card that fails to arm is no reason to stay on.
    required = armed if needs_card else []
    commands = {"powerOffCommand": list(power_off_command) if may_power_off else []}
    if reboot_command:
        commands["rebootCommand"] = list(reboot_command)
    files.write_settings(GUARD_SETTINGS, {"user": user, "macs": required, **commands, "work": rules._asdict()})
    _offer_keep_awake(files, offered=rules.keep_awake_limit > 0)
    if account.pw_uid == 0:
        files.remove(_SUDOERS)
        command = GUARD
    else:
        # The empty quotes allow no arguments.
        files.write(_SUDOERS, f'"{user}" ALL=(root) NOPASSWD: {GUARD} ""\n'.encode(), 0o440)
        command = f"sudo -n {GUARD}"
    _authorize(files, user, f'restrict,command="{command}" {public_key}'.encode() + _KEY_COMMENT + b"\n")
    record: dict[str, Any] = {"user": user, "host_keys": host_keys, "armed": armed}
    if not may_power_off:
        record["powers_off"] = False
    # Not an error here, since a BMC may be what powers the machine off.
    if not _is_installed(power_off_command[0]):
        record["missing_program"] = power_off_command[0]
    if reboot_command:
        record["reboots"] = True
        if not _is_installed(reboot_command[0]):
            record["missing_reboot_program"] = reboot_command[0]
    return record


def withdraw(files: Files) -> None:
    _authorize(files, read_settings(files.path(GUARD_SETTINGS)).get("user", ""), b"")
    WolUnit(_WOL_UNIT, files).remove()
    _offer_keep_awake(files, offered=False)
    files.remove(_SUDOERS, GUARD, GUARD_SETTINGS)


def _offer_keep_awake(files: Files, *, offered: bool) -> None:
    if offered:
        usual, other = _KEEP_AWAKE_COMMANDS
        files.folder(keep_awake.FOLDER, 0o1777)
        files.write(usual if os.access(files.path(usual).parent, os.W_OK) else other, pack(keep_awake_command), 0o755)
    else:
        files.remove(*_KEEP_AWAKE_COMMANDS)
        files.remove_folder(keep_awake.FOLDER)


def _keep_armed(files: Files, cards: list[Card], *, needs_card: bool, sleeps: bool) -> list[Card]:
    """Returns the cards that are kept armed. A host that never sleeps can do without any."""
    if needs_card and not (sleeps or files.check_mode or can_arm(cards)):
        cards = []
    if cards:
        may_fail = spares(cards) if needs_card else () if sleeps else cards
        WolUnit(_WOL_UNIT, files).install(cards, may_fail=may_fail)
    else:
        WolUnit(_WOL_UNIT, files).remove()
    return cards


def _is_installed(program: str) -> bool:
    return bool(shutil.which(program, path=f"{os.environ.get('PATH', '')}:{_SYSTEM_PATH}"))


def _account(user: str) -> pwd.struct_passwd | None:
    with contextlib.suppress(KeyError):
        return pwd.getpwnam(user)
    return None


def _require_account(user: str, files: Files) -> pwd.struct_passwd:
    # The name goes into a sudoers file, where one stray character would break sudo for everyone.
    account = _account(user) if re.fullmatch(r"\w[\w.@-]*", user) else None
    if account is None:
        raise MetalwakeError(f"{user!r} is not a plain account name on this host: correct power_ssh_user.")
    if account.pw_uid and not files.path(_SUDOERS).parent.is_dir():
        raise MetalwakeError(f"{user} needs sudo to power off: install it, or set power_ssh_user to root.")
    return account


def _host_keys(files: Files) -> list[str]:
    keys = [
        " ".join(path.read_text().split()[:2]) for path in sorted(files.path("/etc/ssh").glob("ssh_host_*_key.pub"))
    ]
    if not keys:
        raise MetalwakeError("There is no /etc/ssh/ssh_host_*_key.pub to pin. The power-off key needs OpenSSH.")
    return keys


def _authorize(files: Files, user: str, line: bytes) -> None:
    """Make `line` our only entry among the user's keys. The others stay as they are."""
    account = _account(user)
    if account is None:
        return
    name = f"{account.pw_dir.rstrip('/')}/.ssh/authorized_keys"
    with _acting_as(account):
        path = files.path(name)
        lines = path.read_bytes().splitlines(keepends=True) if path.exists() else []
        ours = [one for one in lines if one.rstrip().endswith(_KEY_COMMENT)]
        if b"".join(ours) == line:
            return
        # Ours goes first: the file's last line may lack its newline.
        content = line + b"".join(one for one in lines if one not in ours)
        if content or path.is_symlink():
            mode = path.stat().st_mode & 0o777 if lines else 0o600
            files.write(name, content, mode, folder_mode=0o700, show=_our_key_lines)
        else:
            files.remove(name)


def _our_key_lines(content: bytes) -> str:
    """For a diff. The options of the user's other keys may hold secrets."""
    lines = content.splitlines(keepends=True)
    return b"".join(line for line in lines if line.rstrip().endswith(_KEY_COMMENT)).decode(errors="replace")


@contextlib.contextmanager
def _acting_as(account: pwd.struct_passwd) -> Iterator[None]:
    """Act as that user, so that files in the home get the right owner, and a link there cannot lead root elsewhere."""
    user, group = os.geteuid(), os.getegid()
    os.setegid(account.pw_gid)
    os.seteuid(account.pw_uid)
    try:
        yield
    finally:
        os.seteuid(user)
        os.setegid(group)
