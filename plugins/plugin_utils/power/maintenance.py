"""The `maintenance` action: which Node the host is, which step is asked for, and what to tell the user."""

from __future__ import annotations

from typing import Any

from ...module_utils.engine.maintenance import API_PATIENCE_SECONDS, Failed, Locked, Maintenance, NotOurs
from ...module_utils.engine.maintenance_note import Found, how_to_go_on
from ...module_utils.engine.module_run import ModuleRun
from ...module_utils.engine.state import Job, Result
from ...module_utils.engine.timing import Timing
from ...module_utils.engine.worker import Worker
from ...module_utils.errors import MetalwakeError
from ...module_utils.polling import wait_out
from ...module_utils.power.holds import HOLD_KINDS
from .host_control import identify
from .maintenance_host import MaintenanceHost, Unwise, this_run
from .means import REPEAT_SECONDS
from .settings import host_settings
from .target import HostAction

_ENDS = {
    Found.ON: "left on",
    Found.ASLEEP: "put back to sleep",
    Found.SHUT_DOWN: "shut down again until `wake`",
}


class MaintenanceStep:
    def __init__(self, action: HostAction) -> None:
        if not action.is_connected_to_host:
            raise MetalwakeError(
                "maintenance does not run over a local connection or with delegate_to, where it would reboot another "
                "machine than the one it drains. Run it for the host itself, over SSH."
            )
        self._action, self._host, self._options = action, action.host, action.arguments
        self._begins = self._options["state"] in ("drained", "released")
        settings = host_settings(self._host, action.variable)
        if not settings.reboot_command:
            raise MetalwakeError("power_reboot_command is empty. Leave it unset to use `systemctl reboot`.")
        self._login_problem = self._log_in()
        self._find_node()
        options, force = self._options, self._options["force"]
        ignored = [*HOLD_KINDS] if force else settings.ignore_holds + options["ignore_holds"]
        self._machine = MaintenanceHost(action, settings, ignored, force=force)
        timing = Timing(
            boot=options["boot_timeout"],
            devices=options["device_timeout"],
            drain=options["drain_timeout"],
            wake_repeat=REPEAT_SECONDS,
        )
        worker = Worker(action.remembered.name, self._machine, action.cluster, ignored)
        self._run = ModuleRun(worker, action.store(), timing, dry=action.check_mode)
        self._maintenance = Maintenance(
            self._run, action.cluster, self._machine, this_run(self._host), options["lock_time"]
        )

    def run(self) -> dict[str, Any]:
        steps = {
            "drained": self._drain,
            "rebooted": self._reboot,
            "restored": self._restore,
            "failed": self._fail,
            "released": self._release,
        }
        try:
            return steps[self._options["state"]]()
        except MetalwakeError as error:
            raise MetalwakeError(self._explain(error)) from error
        finally:
            self._action.result["changed"] = self._maintenance.changed
            for warning in self._run.warnings:
                self._action.warn(warning)

    def _log_in(self) -> str | None:
        action = self._action
        if problem := action.login_problem():
            action.drop_connection()
            return problem
        try:
            action.host_ids = identify(action)
        except MetalwakeError as error:
            # A later step goes on, to store the failure.
            if self._options["state"] == "drained":
                raise
            return str(error)
        return None

    def _find_node(self) -> None:
        action = self._action

        def is_down() -> bool:
            vars(action).pop("remembered", None)
            return action.remembered.cluster_is_down

        wait_out(is_down, 0 if self._begins else API_PATIENCE_SECONDS)
        if action.remembered.node is None:
            state = "is left as it is" if self._begins else "stays cordoned"
            raise MetalwakeError(f"{self._host} {state}, because its Node was not found. {action.remembered.problem}")

    def _drain(self) -> dict[str, Any]:
        run, awake = self._run, not self._login_problem
        note = self._maintenance.drain(reachable=awake, take_over=self._options["take_over"])
        woken = not awake if run.dry else bool(run.result(Job.POWER_ON, Result.SENT, Result.ERROR))
        done = "woken and drained" if woken else "drained"
        end = _ENDS[note.found] + (", with its cordon" if note.was_cordoned else "")
        return {
            "msg": f"{self._host} would be {done}, and in the end {end}." if run.dry else f"{self._host} was {done}.",
            "found": note.found.value,
            "woken": woken,
            "evicted": sorted(run.worker.evicted),
        }

    def _reboot(self) -> dict[str, Any]:
        dry, why = self._run.dry, ""
        if self._options["only_if_needed"] and (dry or not self._login_problem):
            if not (why := "" if self._login_problem else self._reboot_reason()):
                return {"msg": "It would be rebooted if it then needs a reboot." if dry else "It was not rebooted."}
            why = f", because {why}"
        if dry:
            self._maintenance.changed = True
            return {"msg": f"It would be rebooted{why}."}
        self._maintenance.reboot()
        return {"msg": f"It was rebooted{why}."}

    def _reboot_reason(self) -> str:
        try:
            return self._machine.reboot_reason()
        except MetalwakeError as error:
            self._action.warn(f"Cannot tell whether {self._host} needs a reboot, so it is not rebooted. {error}")
            return ""

    def _restore(self) -> dict[str, Any]:
        if self._run.dry:
            return {"msg": ""}
        return {"msg": f"It passed its checks, and was {_ENDS[self._maintenance.restore()]}."}

    def _fail(self) -> dict[str, Any]:
        if not self._run.dry:
            self._maintenance.fail(self._options["reason"])
        return {"failed": True, "msg": f"The maintenance of {self._host} would fail: {self._options['reason']}."}

    def _release(self) -> dict[str, Any]:
        self._maintenance.hand_back(take_over=self._options["take_over"])
        if not self._maintenance.changed:
            return {"msg": f"{self._host} is not in maintenance."}
        return {"msg": f"{self._host} {'would be' if self._run.dry else 'was'} handed back as it is."}

    def _explain(self, error: MetalwakeError) -> str:
        reason = str(error).rstrip(".")
        if self._login_problem and "cannot be reached" in reason:
            reason += f" ({self._login_problem.strip()})"
        # Someone who runs the playbook sets variables, not module options.
        given = "-e maintain_" if self._action.variable("__metalwake_playbook", "") else ""
        cures = []
        if isinstance(error, Locked):
            cures.append(f"{given}take_over=true takes the machine from that run.")
        if any(f"({kind})" in reason for kind in HOLD_KINDS):
            cures.append(f"{given}ignore_holds=NAME,NAME overrides a reason by the name in brackets.")
        if isinstance(error, Unwise) or isinstance(error.__cause__, Unwise):
            cures.append(f"{given}force=true overrides all of this.")
        if isinstance(error, Failed):
            head = f"The maintenance of {self._host} failed, and it stays cordoned"
            cures.append(how_to_go_on(self._host))
        elif isinstance(error, NotOurs) or not self._begins:
            head = f"This run cannot go on with {self._host}"
        else:
            head = f"{self._host} is left as it is"
        return " ".join([f"{head}: {reason}.", *cures])
