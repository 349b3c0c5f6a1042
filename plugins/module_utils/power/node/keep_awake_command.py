"""`metalwake-keep-awake`, with which any user of a machine keeps it on for a time."""

from __future__ import annotations

import argparse
import os
import sys
import time
from pathlib import Path

from ...durations import seconds_meant
from ...errors import MetalwakeError
from . import keep_awake
from .files import GUARD_SETTINGS, read_settings
from .text import plain
from .work_rules import WorkRules

_USAGE = """%(prog)s DURATION [REASON]   keep this machine on, as in: 3h "training run"
       %(prog)s list                show everybody's requests
       %(prog)s cancel              end your request"""


def answer(what: str, reason: str, folder: Path, limit: int) -> str:
    now, uid = time.time(), os.geteuid()
    if what in ("list", "cancel") and reason:
        raise MetalwakeError(f"`{what}` takes nothing after it.")
    requests = keep_awake.active_requests(folder, limit, now)
    if what == "list":
        return "\n".join(map(_describe, requests)) or "Nobody has asked to keep this machine on."
    if what == "cancel":
        keep_awake.cancel(folder, uid)
        return "Your request has ended." if any(one.uid == uid for one in requests) else "You have no request."
    request = keep_awake.Request(now + _seconds(what, limit), uid, plain(reason, keep_awake.REASON_LENGTH))
    keep_awake.store(folder, request)
    return _describe(request)


def _seconds(text: str, limit: int) -> float:
    # A bare number is refused, since someone who writes 3 is unlikely to mean seconds.
    seconds = seconds_meant(text) if text.strip()[-1:].isalpha() else None
    if not seconds:
        raise MetalwakeError(f"{text!r} is not a length of time. Write it with its unit, as in 45m, 3h or 1h30m.")
    if seconds > limit:
        most = f"{limit // 3600}h" if limit % 3600 == 0 else f"{limit // 60}m" if limit % 60 == 0 else f"{limit}s"
        raise MetalwakeError(
            f"This machine allows at most {most} at a time. Ask again later, or have power_keep_awake_limit raised."
        )
    return seconds


def _describe(request: keep_awake.Request) -> str:
    return request.describe(time.strftime("%Y-%m-%d %H:%M %Z", time.localtime(request.until)))


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="metalwake-keep-awake",
        usage=_USAGE,
        epilog="A new request replaces your last one. Users of this machine and of the cluster can read the reason.",
    )
    parser.add_argument("what", metavar="DURATION", help=argparse.SUPPRESS)
    parser.add_argument("reason", nargs="*", default=[], help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    try:
        rules = WorkRules(**read_settings(Path(GUARD_SETTINGS)).get("work", {}))
        print(answer(arguments.what, " ".join(arguments.reason), Path(keep_awake.FOLDER), rules.keep_awake_limit))
    except MetalwakeError as error:
        sys.exit(str(error))
    except OSError as error:
        sys.exit(f"That did not work: {error}. Ask the machine's admin to run Metalwake's site.yml.")
