"""A real Kubernetes cluster on this host, whose machines power off and wake. See docs/lab.md."""

from __future__ import annotations

import argparse
import os
import signal
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from lab import site
from lab.client import Lab
from lab.errors import LabError
from lab.host import SYSTEM_PATH, run_to_end
from lab.layout import MACHINES
from lab.programs import UPSTREAM_VARIABLE
from lab.state import DEFAULT_DIRECTORY, DIRECTORY_VARIABLE, State


def _add_start_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--upstream",
        type=Path,
        default=os.environ.get(UPSTREAM_VARIABLE) or None,
        help=f"a folder of real programs (NAME) or image archives (NAME.tar); default: ${UPSTREAM_VARIABLE}",
    )
    parser.add_argument("--pull", action="store_true", help="pull the real images instead of using stand-ins")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m lab", description=__doc__)
    parser.add_argument("--state-dir", type=Path, help=f"default: ${DIRECTORY_VARIABLE}, else {DEFAULT_DIRECTORY}")
    actions = parser.add_subparsers(dest="action", required=True)
    up = actions.add_parser("up", help="start the lab and wait until its Nodes are Ready")
    session = actions.add_parser("session", help="start the lab, run a command inside it, and end the lab")
    session.add_argument("--timeout", type=float, help="seconds after which the command is killed; default: never")
    session.add_argument("command", nargs="+")
    for starter in (up, session):
        _add_start_options(starter)
    actions.add_parser("inside", help="exit with 1 unless this runs inside the site")
    actions.add_parser("down", help="end the lab, or clean up after one that crashed")
    actions.add_parser("status", help="show the machines; exits with 1 if the lab is down")
    actions.add_parser("run", help="run a command inside the site").add_argument("command", nargs="+")
    actions.add_parser("shell", help="open a shell inside the site")
    actions.add_parser("reload-images", help="give new pods the stand-ins' current code")
    return parser


def _print_status(state: State) -> None:
    lab = Lab(state)
    rows: list[Sequence[object]] = [("MACHINE", "ADDRESS", "POWER", "NODE", "WAKE-ON-LAN", "BOOTS", "PACKETS")]
    for machine in (lab.machine(spec.name) for spec in MACHINES):
        power = "on" if machine.is_on else "off"
        node = "Ready" if machine.is_ready else "NotReady"
        card = "armed" if machine.armed else "disarmed"
        rows.append((machine.name, machine.address, power, node, card, machine.boots, machine.magic_packets))
    for row in rows:
        print("".join(f"{cell!s:13}" for cell in row).rstrip())


def _session(state: State, options: argparse.Namespace) -> None:
    site.up(state, options.upstream, options.pull)
    try:
        command, environment = site.entering(state, options.command)
        if status := run_to_end(command, options.timeout, env=environment).returncode:
            raise LabError(f"{options.command[0]} ended with status {status}.")
    finally:
        # A second Ctrl-C must not cut the cleaning short.
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        site.down(state)
        print("The lab is down, and cleaned up.")


def _act(options: argparse.Namespace) -> None:
    state = State(options.state_dir)
    if options.action == "up":
        started = time.monotonic()
        site.up(state, options.upstream, options.pull)
        print(f"The lab is up after {time.monotonic() - started:.0f} s. Enter it with: python -m lab shell")
    elif options.action == "session":
        _session(state, options)
    elif options.action == "inside":
        site.require_inside(state)
    elif options.action == "down":
        site.down(state)
    elif options.action == "status":
        _print_status(state)
    elif options.action == "reload-images":
        site.reload_images(state)
    else:
        wanted = options.command if options.action == "run" else [os.environ.get("SHELL", "sh")]
        command, environment = site.entering(state, wanted)
        # Python ignores this signal, and the command would inherit that.
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        os.execvpe(command[0], command, environment)


def main() -> int:
    options = _parser().parse_args()
    # After a plain `su`, root's PATH lacks the sbin folders.
    os.environ["PATH"] = os.pathsep.join([os.environ.get("PATH", os.defpath), SYSTEM_PATH])
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        _act(options)
    except LabError as error:
        print(error, file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


if __name__ == "__main__":
    sys.exit(main())
