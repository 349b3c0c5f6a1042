"""What each NVIDIA XID error calls for, after the immediate actions in NVIDIA's XID catalog of 2025-10-29."""

from __future__ import annotations

import enum
import re
from collections.abc import Iterable, Mapping

from ..errors import MetalwakeError


class XidClass(enum.Enum):
    APPLICATION = "application"
    INFORMATIONAL = "informational"
    RESET = "reset"
    HARDWARE = "hardware"
    UNAVAILABLE = "unavailable"
    OTHER = "other"


CLEAN_UP = 45
OFF_THE_BUS = 79
RECOVERY_ACTION = 154
_NVLINK_5 = range(144, 151)

# fmt: off
_CODES = {
    XidClass.APPLICATION: (
        8, 11, 13, 25, 31, 32, 39, 40, 41, 60, *range(68, 73), 75, 76, 77, 80, *range(82, 87), 88, 89, 94,
        *range(96, 106), *range(126, 136), 139,
    ),
    XidClass.INFORMATIONAL: (
        14, 37, 38, 43, 44, CLEAN_UP, 63, 66, 67, 92, 93, 106, 107, 108, 121, 137, 141, 152, 153, 157, 160, 161,
    ),
    XidClass.RESET: (46, 48, 62, 95, 109, 110, 119, 120, 136, 140, 143, 151, 155, 156, 158),
    XidClass.HARDWARE: (54, 64, 74),
    XidClass.UNAVAILABLE: (OFF_THE_BUS,),
}
# fmt: on
_CLASSES = {code: xid_class for xid_class, codes in _CODES.items() for code in codes}

# "GPU recovery action changed from 0x0 (None) to 0x1 (GPU Reset Required)"
_NEW_ACTION = re.compile(r"\bto 0x([0-9a-f]+)", re.IGNORECASE)


def _new_recovery_action(line: str) -> int | None:
    match = _NEW_ACTION.search(line)
    return int(match[1], 16) if match else None


def says_recovered(code: int, line: str) -> bool:
    return code == RECOVERY_ACTION and _new_recovery_action(line) == 0


def classify(code: int, line: str, overrides: Mapping[int, XidClass]) -> XidClass:
    """`line` is the kernel's text. NVML events have none, and the driver's recovery action then decides."""
    if code in overrides:
        return overrides[code]
    if code in _NVLINK_5 and re.search(r"(?<![\w-])fatal\b", line, re.IGNORECASE):
        return XidClass.RESET
    if code == RECOVERY_ACTION and _new_recovery_action(line):
        return XidClass.RESET
    return _CLASSES.get(code, XidClass.OTHER)


def informational_codes(overrides: Mapping[int, XidClass]) -> list[int]:
    return sorted(code for code, kind in {**_CLASSES, **overrides}.items() if kind is XidClass.INFORMATIONAL)


def harmless_codes(overrides: Mapping[int, XidClass]) -> list[int]:
    """The XIDs after which the GPU is known to be fit for the next pod."""
    harmless = (XidClass.APPLICATION, XidClass.INFORMATIONAL)
    return sorted(code for code, kind in {**_CLASSES, **overrides}.items() if kind in harmless)


def parse_overrides(pairs: Iterable[str]) -> dict[int, XidClass]:
    """Read entries such as `109=application`."""
    overrides = {}
    for pair in pairs:
        try:
            code, name = pair.split("=")
            overrides[int(code)] = XidClass(name.strip().lower())
        except ValueError:
            names = ", ".join(xid_class.value for xid_class in XidClass)
            raise MetalwakeError(f"{pair!r} is not an XID class. Give an XID's number and one of: {names}.") from None
    return overrides
