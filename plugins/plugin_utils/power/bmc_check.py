"""Check a host's BMC at enrolment, for problems that would otherwise show only after a drain. Nothing is switched."""

from __future__ import annotations

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

from ...module_utils.power.errors import NoAnswer, Refused
from ..site import SiteMachine
from .role_settings import PowerSettings
from .settings import describe_power, machine_settings, wake_macs

_MOST_AT_ONCE = 32


class BmcFindings(NamedTuple):
    """The defaults mean that no problem with the BMC is known."""

    problem: str = ""
    shuts_down: bool = True
    system: str = ""


def _address(settings: PowerSettings) -> str:
    if settings.redfish:
        return f"{settings.redfish.url} {settings.redfish.system}".strip()
    return f"{settings.ipmi.host}:{settings.ipmi.port}" if settings.ipmi else ""


def findings_in(record: Mapping[str, Any], settings: PowerSettings) -> BmcFindings:
    """From a power record, unless the inventory has named another BMC since."""
    stored = record.get("bmc", {})
    if stored.get("address") != _address(settings):
        return BmcFindings()
    return BmcFindings(*(stored[name] for name in BmcFindings._fields))


def check_bmcs(machines: list[SiteMachine], topic: str) -> tuple[dict[str, dict[str, Any]], list[str]]:
    """By host, what to add to its record of that topic. Also warnings."""
    asked = [(one, settings) for one in machines if _address(settings := machine_settings(one))]
    with ThreadPoolExecutor(_MOST_AT_ONCE) as pool:
        answers = [pool.submit(_ask, machine, settings) for machine, settings in asked]
    additions, warnings = {}, []
    for (machine, settings), answer in zip(asked, answers, strict=True):
        try:
            findings = answer.result()
        except NoAnswer as error:
            # The autoscaler's node may reach a network that the controller does not.
            warnings.append(f"The BMC of {machine.host} could not be checked from the controller: {error}")
            findings = findings_in(machine.records.get(topic, {}), settings)._replace(problem="")
        if findings != BmcFindings():
            additions[str(machine.host)] = {"bmc": {"address": _address(settings), **findings._asdict()}}
    return additions, warnings


def _ask(machine: SiteMachine, settings: PowerSettings) -> BmcFindings:
    # Imported inside the task, which can report that msgspec is missing.
    from ...module_utils.power.control import PowerControl

    config, secrets = describe_power(machine.name, settings, machine.hardware, wake_macs(settings, machine.hardware))
    try:
        abilities = PowerControl(config, secrets.__getitem__).check_switch()
    except ModuleNotFoundError as error:
        # The autoscaler's pod has its own copy of the library.
        raise NoAnswer(f"it lacks the library {error.name}, which `wake` and `shutdown` need too") from error
    except Refused as error:
        return BmcFindings(problem=str(error).rstrip("."))
    return BmcFindings(shuts_down=abilities.shuts_down, system=abilities.system)
