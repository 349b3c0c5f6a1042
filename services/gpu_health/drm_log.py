"""What the kernel's own GPU drivers log about a hang or a fault. To add a driver, add its lines to the table."""

from __future__ import annotations

import re
from typing import NamedTuple

from ...plugins.module_utils.gpu_health.conditions import HARDWARE_FAULT, RESET_REQUIRED, UNAVAILABLE, ConditionType
from ..drm.backend import DRIVERS


class Meaning(NamedTuple):
    name: str
    """A fault is stored under it, so it must not change."""
    text: str = ""
    condition: ConditionType | None = None
    ends: tuple[Meaning, ...] = ()
    """The faults that this line shows to be over."""
    concludes_reset: bool = False


class DriverLine(NamedTuple):
    vendor: str
    address: str
    """Empty where an older driver does not say which GPU it means."""
    meaning: Meaning


# These two are only an event. A driver whose reset then fails says so in a later line.
HANG = Meaning("hang", "a job hung, so the driver stopped it")
RESET_BEGAN = Meaning("reset began", HANG.text)
# No log line says this. It is inferred when a reset begins and no line reports its end.
RESET_HANGS = Meaning("reset hangs", "the driver's reset of it does not end", RESET_REQUIRED)
WEDGED = Meaning("wedged", "is wedged, and takes no more work", RESET_REQUIRED)
RESET_FAILED = Meaning("reset failed", "the driver could not reset it", RESET_REQUIRED, concludes_reset=True)
UNCORRECTABLE = Meaning("uncorrectable", "uncorrectable hardware error", RESET_REQUIRED)
LOST = Meaning("off the bus", "no longer answers on the PCI bus", UNAVAILABLE)
WORN_OUT = Meaning("worn out", "too many memory pages are retired", HARDWARE_FAULT)
RESET_WORKED = Meaning("reset worked", ends=(WEDGED, RESET_FAILED, RESET_HANGS, LOST), concludes_reset=True)
BOUND_AGAIN = Meaning("bound again", ends=(*RESET_WORKED.ends, UNCORRECTABLE), concludes_reset=True)

# Each pattern must match from the start of the message, so the name of a process in it cannot pass for one.
_OF_EVERY_DRIVER = {
    r"device wedged, needs recovery": WEDGED,
    r"device wedged, but ": HANG,
    r"(Unable to|can't) change power state from D3\w+ to D0.* inaccessible": LOST,
}
# i915 logs "Initialized" even after it has declared the GPU wedged, so the first line of its probe counts instead.
_INTEL_PROBE = r"Found \S+ \(device ID "
_LINES = {
    "i915": {
        r"GPU HANG: ecode|Resetting \w+ for ": HANG,
        r"Failed to reset chip|Failed to initialise HW following reset|GPU reset not supported": RESET_FAILED,
        r"CI tainted: ?\w+ by intel_gt_reset\b|intel_gt_reset_global timed out": RESET_FAILED,
        r"Failed to (re-)?initialize GPU, declaring it wedged": WEDGED,
        _INTEL_PROBE: BOUND_AGAIN,
    },
    "xe": {
        r"Engine reset: engine_class=|Timedout job|reset done": HANG,
        r"reset failed \(": RESET_FAILED,
        r"CRITICAL: Xe has declared device \S+ as wedged": WEDGED,
        _INTEL_PROBE: BOUND_AGAIN,
    },
    "amdgpu": {
        # "Ring NAME reset failed" is left out, because the driver goes on to reset the whole GPU.
        r"ring \S+ timeout": HANG,
        r"GPU reset begin!": RESET_BEGAN,
        r"GPU reset\(\d+\) succeeded": RESET_WORKED,
        # -11 is EAGAIN: another reset was already running.
        r"GPU reset\(\d+\) failed|(GPU Recovery Failed:|GPU reset end with ret =) -(?!11\b)": RESET_FAILED,
        r"device lost from bus": LOST,
        r"[Uu]ncorrectable hardware error ?\(": UNCORRECTABLE,
        r"(socket: \d+,? (die: \d+,? )?)?[1-9]\d* (new )?uncorrectable hardware errors detected in \w+ +block": (
            UNCORRECTABLE
        ),
        r"Saved bad pages \d+ reaches threshold": WORN_OUT,
    },
}

_ADDRESS = r"(?P<address>[0-9a-f]{4,8}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7])"
# As in "xe 0000:03:00.0: [drm] *ERROR* Tile0: GT0: ". Which of the tags a line has depends on the kernel's version.
_TAG = r"(?P=driver): |\[drm[^ ]*(?: \[\w+\])?\] |\*ERROR\* |Tile\d+: |GT\d+: |\{\d+\} ?"
_OF_A_DEVICE = re.compile(rf"(?P<driver>\w+) {_ADDRESS}: (?:{_TAG})*(?P<message>.*)")
_AMDGPU_INITIALIZED = re.compile(rf"\[drm\] Initialized amdgpu [\d. ]+ for {_ADDRESS} on minor")
# Every other outcome of this timeout leads to a line that names the GPU.
_AMDGPU_SOFT_RECOVERY = re.compile(r"\[drm:amdgpu_job_timedout\b.*\] \*ERROR\* ring \S+ timeout, but soft recovered")


def interpret(text: str) -> DriverLine | None:
    if (line := _OF_A_DEVICE.match(text)) and line["driver"] in _LINES:
        for pattern, meaning in (_OF_EVERY_DRIVER | _LINES[line["driver"]]).items():
            if re.match(pattern, line["message"]):
                return DriverLine(DRIVERS[line["driver"]].vendor, line["address"], meaning)
    if initialized := _AMDGPU_INITIALIZED.match(text):
        return DriverLine("amd", initialized["address"], BOUND_AGAIN)
    return DriverLine("amd", "", HANG) if _AMDGPU_SOFT_RECOVERY.match(text) else None
