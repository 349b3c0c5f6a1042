"""The Node conditions that the health daemon feeds. As with every detector condition, True means a problem."""

from __future__ import annotations

from typing import NamedTuple


class ConditionType(NamedTuple):
    type: str
    problem_reason: str
    healthy_reason: str
    healthy_message: str


UNAVAILABLE = ConditionType("GPUUnavailable", "GPUIsUnavailable", "GPUIsAvailable", "every GPU answers")
RESET_REQUIRED = ConditionType("GPUResetRequired", "GPUNeedsReset", "GPUNeedsNoReset", "no GPU needs a reset")
HARDWARE_FAULT = ConditionType(
    "GPUHardwareFault", "GPUHasHardwareFault", "GPUHasNoHardwareFault", "no GPU reports a hardware fault"
)
DEGRADED = ConditionType("GPUDegraded", "GPUIsDegraded", "GPUIsNotDegraded", "no GPU is slowed or too hot")
TUN_UNAVAILABLE = ConditionType("TUNUnavailable", "TUNIsUnavailable", "TUNIsAvailable", "the TUN device is usable")

# The detector decides this one by itself, from the age of the daemon's verdicts.
STALE = ConditionType("GPUMonitorStale", "GPUMonitorIsStale", "GPUMonitorIsCurrent", "the GPU health daemon reports")

GPU_CONDITIONS = (UNAVAILABLE, RESET_REQUIRED, HARDWARE_FAULT, DEGRADED)

# A degraded GPU still computes correctly, so it keeps taking work.
FAULT_TYPES = (UNAVAILABLE.type, RESET_REQUIRED.type, HARDWARE_FAULT.type)

# A problem's message begins with what to do about it.
CURES = {
    UNAVAILABLE: "Check the driver, or reboot",
    RESET_REQUIRED: "Reset the GPU or reboot",
    HARDWARE_FAULT: "Have the card inspected",
    DEGRADED: "Check cooling, power and links",
}

# Before it reports a fault, this container logs the mark and then the evidence, as JSON of at most so many characters.
HEALTH_CONTAINER = "gpu-health"
EVIDENCE_MARK = "Evidence: "
EVIDENCE_LIMIT = 12_000

# On tmpfs, so that a reboot ends every verdict.
VERDICT_DIR = "/run/metalwake/gpu-health"

# Not a condition: the name under which one-off events reach a stock detector, and how often it looks for them.
NOTICE = "GPUNotice"
NOTICE_SECONDS = 10
