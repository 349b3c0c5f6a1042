"""Flags, and the environment variables that stand behind them."""

from __future__ import annotations

import argparse
import os
import socket
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from ...plugins.module_utils.durations import parse_duration
from ...plugins.module_utils.errors import MetalwakeError
from ...plugins.module_utils.names import GPU_VENDORS
from ..gpus.sampler import PAUSE_FILE
from .flags import new_parser


@dataclass(frozen=True)
class ExporterOptions:
    host: str
    port: int
    interval: float
    timeout: float
    hostname: str
    nvidia_smi_path: str
    log_level: str
    later_names: bool
    max_processes: int
    allocations_file: Path | None
    pause_file: Path
    root: Path
    vendors: tuple[str, ...]
    fdinfo_socket: Path | None
    no_fdinfo: bool

    @property
    def freshness(self) -> float:
        """How old a reading may be. The extra second allows for a collection that began late."""
        return self.interval + self.timeout + 1


def _seconds(text: str) -> float:
    try:
        seconds = parse_duration(text)
    except MetalwakeError as error:
        raise argparse.ArgumentTypeError(str(error)) from None
    if seconds <= 0:
        raise argparse.ArgumentTypeError("it must be more than 0")
    return seconds


def _whole_number(largest: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not text.isdecimal() or int(text) > largest:
            raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 0 to {largest}")
        return int(text)

    return parse


def _log_level(text: str) -> str:
    if text.lower() not in ("debug", "info", "warn", "warning", "error"):
        raise argparse.ArgumentTypeError(f"{text!r} is not one of debug, info, warn and error")
    return text.upper()


def _root(text: str) -> Path:
    if text != "/" and not os.access(f"{text}/sys/.", os.R_OK):
        raise argparse.ArgumentTypeError(
            f"{text!r} has no folder sys/ to read. Name the folder that holds sys/ and proc/"
        )
    return Path(text).resolve()


def _vendors(text: str) -> tuple[str, ...]:
    vendors = () if text == "auto" else tuple(text.split(","))
    if not set(vendors) <= set(GPU_VENDORS):
        raise argparse.ArgumentTypeError(f"{text!r} is neither auto nor a list like {','.join(GPU_VENDORS)}")
    return vendors


def parse_options(arguments: Sequence[str], environment: Mapping[str, str]) -> ExporterOptions:
    parser = new_parser("Serve GPU metrics to Prometheus.", "metalwake-exporter")

    def add(flag: str, kind: Callable[[str], object], variables: str, default: str, meaning: str) -> None:
        names = variables.split()
        value = next((environment[name] for name in names if environment.get(name)), default)
        sources = ", then ".join([*(f"${name}" for name in names), default or "none"])
        parser.add_argument(flag, type=kind, default=value, help=f"{meaning} (default: {sources})")

    add("--host", str, "EXPORTER_HOST", "0.0.0.0", "address to listen on")
    add("--port", _whole_number(65535), "EXPORTER_PORT", "8080", "port to listen on")
    add("--interval", _seconds, "EXPORTER_INTERVAL", "15", "time between collections: seconds, or as in 500ms")
    add("--timeout", _seconds, "EXPORTER_TIMEOUT", "10s", "how long the driver may take to answer")
    add("--hostname", str, "HOSTNAME_OVERRIDE NODE_NAME", socket.gethostname(), "value of the hostname label")
    add("--nvidia-smi-path", str, "NVIDIA_SMI_PATH", "", "run this nvidia-smi instead of calling NVML")
    add("--log-level", _log_level, "LOG_LEVEL", "info", "debug, info, warn or error")
    add("--max-processes", _whole_number(100_000), "", "256", "most processes that get series, largest first")
    add("--pause-file", Path, "", str(PAUSE_FILE), "let go of the driver while this file exists")
    add("--root", _root, "", "/", "the folder that holds sys/ and proc/, such as a copy of another machine's")
    add("--vendors", _vendors, "", "auto", f"whose GPUs to read: any of {','.join(GPU_VENDORS)}")
    fdinfo = parser.add_mutually_exclusive_group()
    fdinfo.add_argument("--fdinfo-socket", type=Path, help="have the helper find the processes on Intel and AMD GPUs")
    fdinfo.add_argument("--no-fdinfo", action="store_true", help="do not look for processes on Intel and AMD GPUs")
    parser.add_argument("--allocations-file", type=Path, help="where the pod-resources helper says who holds each GPU")
    parser.add_argument("--later-names", action="store_true", help="add the names of nvidia-gpu-list-exporter 1.3 on")
    return ExporterOptions(**vars(parser.parse_args(arguments)))
