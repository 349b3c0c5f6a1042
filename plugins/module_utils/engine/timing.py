"""How long each step may take. The service reads this from its config, and the modules from their options."""

from __future__ import annotations

from typing import Annotated

import msgspec

Seconds = Annotated[float, msgspec.Meta(gt=0, le=7 * 86400, description="seconds")]


class Timing(msgspec.Struct, rename="camel", forbid_unknown_fields=True, omit_defaults=True):
    boot: Seconds = 600
    devices: Seconds = 120
    drain: Seconds = 120
    power_off: Seconds = 300
    wake_repeat: Seconds = 5
    hold_recheck: Seconds = 60
    refusal_pause: Seconds = 600
    quarantine: Seconds = 1800
    stagger: Annotated[float, msgspec.Meta(ge=0, le=3600, description="seconds")] = 0
