"""Switch a machine through its BMC's Redfish service."""

from __future__ import annotations

import contextlib
import re

from ..config import Redfish
from ..errors import NoAnswer, PowerError, Refused, Unsupported
from ..secrets import Secrets
from .base import Abilities, require_same_machine
from .redfish_client import BadRequest, RedfishClient, objects_in
from .redfish_systems import System, find_system, id_in, named_system

_ON, _GRACEFUL, _BUTTON, _FORCE_OFF = ("On", "ForceOn"), "GracefulShutdown", "PushPowerButton", "ForceOff"
# Found in the text of a list, since some BMCs run two names together.
_RESET_TYPE = re.compile(
    "ForceOn|ForceOff|ForceRestart|GracefulShutdown|GracefulRestart|PushPowerButton|PowerCycle|Nmi|On(?![a-z])"
)
_IS_ON = {"on": True, "poweringon": True, "poweringoff": True, "paused": True, "off": False}
_COMING_ON, _GOING_OFF = ("on", "poweringon"), ("off", "poweringoff")


class RedfishSwitch:
    def __init__(self, config: Redfish, system_uuid: str, secrets: Secrets) -> None:
        self._config = config
        self._system_uuid = system_uuid
        self._client = RedfishClient(config, secrets)

    def power_on(self) -> None:
        """Avoids the power button: this is repeated until the machine is up, and a second press would stop it."""
        system = self._system()
        if system.state in _COMING_ON:
            return
        offered = self._offered(system)
        # Asking does no harm, so the BMC decides where its list names neither.
        first, *others = [kind for kind in _ON if kind in offered] or _ON
        try:
            self._reset(system, first, _COMING_ON)
        except (Unsupported, BadRequest):
            if not others:
                raise
            self._reset(system, others[0], _COMING_ON)

    def power_off(self, *, force: bool, again: bool = False) -> None:
        system = self._system()
        if force and system.state != "off":
            self._reset(system, _FORCE_OFF, ("off",))
        elif not force and system.state not in _GOING_OFF:
            self._shut_down(system, again=again)

    def is_on(self) -> bool | None:
        return _IS_ON.get(self._system().state)

    def abilities(self) -> Abilities:
        system = self._system()
        self._reset_link(system)
        offered = self._offered(system)
        return Abilities(
            powers_on=_powers_on(offered),
            shuts_down=_may_offer(offered, _GRACEFUL) or _may_press(offered),
            system=id_in(system.link) if system.has_siblings else "",
        )

    def _shut_down(self, system: System, *, again: bool) -> None:
        offered = self._offered(system)
        problem: Refused = Unsupported(f"the BMC at {self._client.url} does not offer {_GRACEFUL}")
        if _may_offer(offered, _GRACEFUL):
            try:
                return self._reset(system, _GRACEFUL, _GOING_OFF)
            except (Unsupported, BadRequest) as error:
                problem = error
        if not _may_press(offered):
            raise problem
        # The button toggles: a press that comes as the machine goes off switches it on again.
        if again:
            obstacle = f"the power button at {self._client.url} may have been pressed, and is not pressed twice"
        elif (state := self._state_now(system)) in _GOING_OFF:
            return None
        elif state == "on":
            return self._reset(system, _BUTTON, _GOING_OFF)
        else:
            obstacle = f"the BMC at {self._client.url} offers only {_BUTTON}, and does not say that it is on"
        raise problem if isinstance(problem, BadRequest) else Unsupported(obstacle)

    def _system(self) -> System:
        config, client = self._config, self._client
        system = named_system(client, config.system) if config.system else find_system(client, self._system_uuid)
        if config.verify_identity:
            require_same_machine(client.url, system.uuid, self._system_uuid)
        return system

    def _state_now(self, system: System) -> str:
        return System(system.link, self._client.get(system.link)).state

    def _offered(self, system: System) -> set[str]:
        """Empty where the BMC does not tell. The list is in the action, or in a document that it links to."""
        action = system.reset_action
        offered = set(_RESET_TYPE.findall(str(action.get("ResetType@Redfish.AllowableValues"))))
        link = action.get("@Redfish.ActionInfo")
        if link and not offered:
            with contextlib.suppress(PowerError):
                for parameter in objects_in(self._client.get(str(link)), "Parameters"):
                    if parameter.get("Name") == "ResetType":
                        offered = set(_RESET_TYPE.findall(str(parameter.get("AllowableValues"))))
        return offered

    def _reset_link(self, system: System) -> str:
        if not system.reset_action:
            raise Refused(
                f"the BMC at {self._client.url} offers no reset of system {id_in(system.link)}. Check the user's "
                "role, or switch the machine in another way"
            )
        return str(system.reset_action.get("target") or f"{system.link.rstrip('/')}/Actions/ComputerSystem.Reset")

    def _reset(self, system: System, kind: str, wanted: tuple[str, ...]) -> None:
        link = self._reset_link(system)
        try:
            self._client.post(link, {"ResetType": kind})
        except Refused:
            # BMCs refuse to switch to the present state, which the machine may have reached since it was read.
            with contextlib.suppress(NoAnswer, Refused):
                if self._state_now(system) in wanted:
                    return
            raise


def _may_offer(offered: set[str], *kinds: str) -> bool:
    return not offered or not offered.isdisjoint(kinds)


def _powers_on(offered: set[str]) -> bool:
    """Some BMCs list only what the present state allows. One that knows GracefulShutdown knows On."""
    return _may_offer(offered, *_ON, _GRACEFUL)


def _may_press(offered: set[str]) -> bool:
    return _BUTTON in offered and _powers_on(offered)
