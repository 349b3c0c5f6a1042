"""Watches NVIDIA, Intel and AMD GPUs, and reports their health to Node Problem Detector."""

from __future__ import annotations

import argparse
import logging
import sys
from pathlib import Path

from ...plugins.module_utils.errors import MetalwakeError
from ...plugins.module_utils.gpu_health.conditions import GPU_CONDITIONS, VERDICT_DIR
from ...plugins.module_utils.gpu_health.xids import parse_overrides
from ...plugins.module_utils.polling import wait_out
from ..gpus.sampler import PAUSE_FILE
from ..stop_signal import StopSignal
from .checks import Limits
from .daemon import CLEAR_REQUEST, Daemon, DaemonOptions
from .gpu_monitor import parse_threshold
from .verdict_files import read_problem


def number(text: str) -> float:
    """argparse puts this function's name in its complaint."""
    return parse_threshold(text)


def seconds(text: str) -> float:
    if not 0 < float(text) <= 3600:
        raise argparse.ArgumentTypeError("give more than 0 and at most 3600 seconds")
    return float(text)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="metalwake-gpu-health", description=__doc__)
    add = parser.add_argument
    add(
        "command",
        nargs="?",
        choices=("run", "clear"),
        default="run",
        help="clear: clear the faults that the running daemon has stored",
    )
    add("--socket", type=Path, help="serve the external-monitor gRPC protocol on this Unix socket")
    add(
        "--verdict-dir",
        type=Path,
        default=VERDICT_DIR,
        help="the folder for the check results and the stored faults (%(default)s)",
    )
    add("--interval", type=seconds, default=5, help="seconds between collections (%(default)s)")
    add("--timeout", type=seconds, default=10, help="seconds after which the driver counts as hung (%(default)s)")
    add(
        "--kernel-log",
        type=Path,
        default="/dev/kmsg",
        help="where drivers log their faults (%(default)s; /dev/null for none)",
    )
    add("--pause-file", type=Path, default=PAUSE_FILE, help="release the driver while this file exists (%(default)s)")
    add("--expectations", type=Path, help="JSON file with the GPUs and NVLinks to expect (default: count PCI devices)")
    add(
        "--temperature-threshold",
        type=number,
        metavar="CELSIUS",
        help="a temperature limit to use instead of each card's own",
    )
    add(
        "--memory-threshold",
        type=number,
        metavar="PERCENT",
        help="raise an event when a GPU's memory is fuller than this percentage",
    )
    add("--xid", action="append", default=[], metavar="CODE=CLASS", help="reclassify an XID, as in 109=application")
    add("--tun-device", type=Path, help="also report whether this TUN device is usable")
    add("--host-usr", type=Path, help="where the host's /usr is, to notice an upgrade of the driver")
    add("--sys", type=Path, default="/sys", help="where sysfs is, in a folder named sys (%(default)s)")
    add("--no-nvidia", action="store_true", help="do not load NVIDIA's library, on a machine without such a GPU")
    return parser


def _clear(directory: Path, timeout: float) -> None:
    """The daemon owns the latches, so it is asked through a file, which it deletes when it has obeyed."""
    if not directory.is_dir():
        raise MetalwakeError(f"There is no {directory}. Give the --verdict-dir of a running daemon.")
    request = directory / CLEAR_REQUEST
    request.touch()
    if wait_out(request.exists, timeout, interval=0.05):
        # If the file stayed, it would later clear faults that the operator has not seen.
        request.unlink(missing_ok=True)
        raise MetalwakeError(f"Nothing was cleared: no daemon is running in {directory}. Start it first.")
    print("Cleared.")
    for condition in GPU_CONDITIONS:
        if problem := read_problem(directory / condition.type):
            print(f"The readings still show {condition.type}: {problem}")


def _options(arguments: argparse.Namespace) -> DaemonOptions:
    return DaemonOptions(
        verdict_dir=arguments.verdict_dir,
        socket=arguments.socket,
        interval=arguments.interval,
        timeout=arguments.timeout,
        kernel_log=arguments.kernel_log,
        pause_file=arguments.pause_file,
        expectations=arguments.expectations,
        tun_device=arguments.tun_device,
        host_usr=arguments.host_usr,
        sys=arguments.sys,
        nvidia=not arguments.no_nvidia,
        limits=Limits(temperature=arguments.temperature_threshold, memory_percent=arguments.memory_threshold),
        xid_classes=parse_overrides(arguments.xid),
    )


def main() -> None:
    arguments = _parser().parse_args()
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    try:
        if arguments.command == "clear":
            _clear(arguments.verdict_dir, arguments.timeout)
        else:
            stopping = StopSignal()
            Daemon(_options(arguments)).run(stopping)
    except MetalwakeError as error:
        sys.exit(str(error))
    except OSError as error:
        sys.exit(f"{error}. --verdict-dir and --socket must be where this user may write.")


if __name__ == "__main__":
    main()
