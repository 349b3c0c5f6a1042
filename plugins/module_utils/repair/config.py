"""The limits of repair, as the service's config gives them."""

from __future__ import annotations

from typing import Annotated, Any

import msgspec

from ..engine.timing import Seconds

Days = Annotated[float, msgspec.Meta(gt=0, le=365 * 86400, description="seconds")]


class _Section(msgspec.Struct, rename="camel", forbid_unknown_fields=True, omit_defaults=True):
    pass


class RepairConsent(_Section):
    """A machine that has this may be drained, rebooted and power-cycled.

    Anything more drastic needs its own setting.
    """

    cut_power: bool = False
    out_of_service_taint: bool = False
    # How many of each resource the machine may lack without being repaired for it.
    optional_devices: dict[str, Annotated[int, msgspec.Meta(ge=0)]] = {}


class RepairLimits(_Section):
    dry_run: bool = False
    at_once: Annotated[int, msgspec.Meta(ge=1)] = 1
    attempts: Annotated[int, msgspec.Meta(ge=1, le=10)] = 2
    window: Days = 3 * 86400  # The time over which attempts are counted.
    # A share of the machines that are on. One machine may always fail.
    max_failing: Annotated[float, msgspec.Meta(ge=0, le=1)] = 0.4
    unreachable: Seconds = 600  # How long a Node must be not Ready.
    verify: Seconds = 600  # The time from Ready to healthy, and the same again for the test pod.
    settle: Seconds = 120  # How long it must stay healthy before it takes pods.
    probation: Days = 3600
    test_pod: dict[str, Any] | None = None  # A Pod manifest.

    def __post_init__(self) -> None:
        spec = None if self.test_pod is None else self.test_pod.get("spec")
        if self.test_pod is not None and not (isinstance(spec, dict) and spec.get("containers")):
            raise ValueError("The test pod must be a Pod manifest, with `spec.containers`")
