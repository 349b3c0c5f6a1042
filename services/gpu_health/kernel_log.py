"""What GPU drivers have written to the kernel log, which also holds the lines from before the daemon started."""

from __future__ import annotations

import logging
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from ...plugins.module_utils.gpu_health.xids import OFF_THE_BUS
from ..gpus.readings import sysfs_address
from .drm_log import DriverLine, interpret

log = logging.getLogger(__name__)

_RECORD = re.compile(r"\d+,(?P<sequence>\d+),[^;]*;(?P<text>.*)")
_SLOT = r"(?P<slot>[0-9a-fA-F]{4,8}:[0-9a-fA-F]{2}:[0-9a-fA-F]{2})(?:\.\d)?"
_XID = re.compile(rf"NVRM: Xid \((?:PCI:)?{_SLOT}[^)]*\): (?P<code>\d{{1,6}})\b,? ?(?P<line>.*)")
_FALLEN = re.compile(rf"NVRM: (?:GPU (?:at )?|The NVIDIA GPU ){_SLOT}.*fallen off the bus")


class LoggedXid(NamedTuple):
    sequence: int
    slot: str
    code: int
    line: str


class LoggedLine(NamedTuple):
    sequence: int
    text: str
    says: DriverLine


def pci_slot(address: str) -> str:
    """`0000:3b:00` from the spellings of sysfs, of NVML (eight-digit domain) and of the log (no function)."""
    return sysfs_address(address).partition(".")[0]


def address_key(address: str) -> str:
    """Like the slot, but it tells a card's virtual functions apart."""
    return address.removesuffix(".0")


def parse_record(record: str) -> LoggedXid | LoggedLine | None:
    fields = _RECORD.match(record)
    if fields is None:
        return None
    sequence = int(fields["sequence"])
    if match := _XID.match(fields["text"]):
        return LoggedXid(sequence, pci_slot(match["slot"]), int(match["code"]), match["line"])
    if match := _FALLEN.match(fields["text"]):
        return LoggedXid(sequence, pci_slot(match["slot"]), OFF_THE_BUS, "")
    if says := interpret(fields["text"]):
        return LoggedLine(sequence, fields["text"], says)
    return None


def follow(path: Path) -> Iterator[LoggedXid | LoggedLine]:
    """Every such line since boot, then each new one as it is logged."""
    # The kernel refuses a read that is too small for a whole record.
    with path.open("rb", buffering=65536) as records:
        while True:
            try:
                record = records.readline()
            except BrokenPipeError:
                log.warning("The kernel log overran, and some of its lines were lost")
                continue
            if not record:
                return
            if found := parse_record(record.decode(errors="replace")):
                yield found
