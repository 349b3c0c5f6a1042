"""The `shutdown` action: which Node the host is, what speaks against powering it off, and what to tell the user."""

from __future__ import annotations

from typing import Any

from ...module_utils.engine.module_run import ModuleRun
from ...module_utils.engine.shutdown import NotSeenOff, OutOfReach, ShutdownByHand, StaysOn
from ...module_utils.engine.timing import Timing
from ...module_utils.engine.worker import Worker
from ...module_utils.errors import MetalwakeError
from ...module_utils.power.holds import HOLD_KINDS, describe
from ...module_utils.power.objections import cluster_objections
from .host_control import HostControl, holds_in, identify, runs_ansible
from .settings import control_plane_group, host_settings, wakes_without_discovery
from .target import HostAction
from .wake_ports import why_no_port_wakes

# The engine reads a limit of 0 as "use the usual limit".
_SHORTEST_LIMIT = 0.001
_BY_NAME = "overrides a reason by the name in brackets"
# Keyed by the playbook that runs the module, because a playbook's user sets variables and not module options.
_OVERRIDES = {
    "": f"ignore_holds {_BY_NAME}, and force=true overrides them all.",
    "shutdown": f"-e shutdown_ignore_holds=NAME,NAME {_BY_NAME}, and -e shutdown_force=true overrides them all.",
    "cycle": f"-e shutdown_ignore_holds=NAME,NAME {_BY_NAME}.",
}


class Shutdown:
    def __init__(self, action: HostAction) -> None:
        if not action.is_connected_to_host:
            raise MetalwakeError(
                "shutdown does not run over a local connection or with delegate_to, where it would power off another "
                "machine than the one it drains. Run it for the host itself, over SSH."
            )
        self._action, self._host, self._options = action, action.host, action.arguments
        self._playbook: str = action.variable("__metalwake_playbook", "")
        self._force: bool = self._options["force"]
        self._skips_cluster = self._force and not self._options["drain"]
        self._settings = host_settings(self._host, action.variable)
        self._ignored = [*HOLD_KINDS] if self._force else self._settings.ignore_holds + self._options["ignore_holds"]
        self._login_problem = action.login_problem()
        if not self._login_problem:
            action.host_ids = identify(action)
        self._control = HostControl(action, self._settings, self._ignored, cut_power=self._options["cut_power"])

    def run(self) -> dict[str, Any]:
        action, host = self._action, self._host
        run = self._engine()
        shutdown = ShutdownByHand(run, self._can_log_in, self._refuse_if_unwise, self._control.can_see_it_go)
        try:
            was_off = shutdown.run(
                reachable=not self._login_problem, without_login=self._force and self._control.by_switch
            )
        except OutOfReach:
            return {"unreachable": True, "msg": f"{host} may be on, but cannot be reached: {self._login_problem}"}
        except StaysOn as error:
            raise MetalwakeError(f"{host} stays on: {error}") from error
        except NotSeenOff as error:
            marked = " Its Node stays cordoned until `wake`." if run.store and run.record.shut_down else ""
            raise MetalwakeError(f"{host} may be on: {error}. Look at its console.{marked}") from error
        finally:
            action.result["changed"] = shutdown.changed
            for warning in run.warnings:
                action.warn(warning)
        return {"msg": self._outcome(run, was_off=was_off), "evicted": sorted(run.worker.evicted)}

    def _engine(self) -> ModuleRun:
        action, options, known = self._action, self._options, self._action.remembered
        worker = Worker(
            known.name,
            self._control,
            action.cluster if known.node else None,
            self._ignored,
            may_evict=options["drain"],
            ignores_pods=self._skips_cluster,
        )
        drain, power_off = (max(options[name], _SHORTEST_LIMIT) for name in ("drain_timeout", "timeout"))
        timing = Timing(drain=drain, power_off=power_off, wake_repeat=1)
        return ModuleRun(worker, action.store(), timing, dry=action.check_mode)

    def _outcome(self, run: ModuleRun, *, was_off: bool) -> str:
        host, known = self._host, self._action.remembered
        if self._action.check_mode and not was_off:
            return f"{host} would be drained and powered off."
        state = f"{host} was already off" if was_off else f"{host} is off"
        if known.cluster_is_down:
            problem = f"{state}, but could not be marked to stay off, so the autoscaler may wake it. {known.problem}"
            if not self._skips_cluster:
                raise MetalwakeError(problem)
            self._action.warn(problem)
            return problem
        if not known.is_in_cluster:
            return f"{state}. It has no Node to mark."
        return f"{state}." if was_off else f"{state}, and stays off until `wake`."

    def _can_log_in(self) -> bool:
        return self._control.may_answer_a_login() and not self._action.login_problem()

    def _refuse_if_unwise(self, reachable: bool) -> None:
        action, control = self._action, self._control
        if reachable and not action.host_ids:
            # The host has only just come up, so its Node was chosen before the host could report its IDs.
            action.confirm_node(identify(action))
        # Even `force` does not accept a host that is not this Node, or a BMC that is not this host's.
        report = control.check() if reachable else {}
        if control.by_switch or not self._force:
            control.check_switch()
        known = action.remembered
        may_run_pods = known.cluster_is_down or report.get("runs_kubernetes", True)
        if known.node is None and may_run_pods and not self._skips_cluster:
            raise MetalwakeError(
                f"{self._host} stays on, because Metalwake cannot tell what runs on it. {known.problem} To power it "
                f"off regardless, {self._how_to_skip_the_cluster()}."
            )
        if reasons := [] if self._force else self._objections(report):
            raise MetalwakeError(f"{self._host} stays on: {'; '.join(reasons)}. {_OVERRIDES[self._playbook]}")

    def _how_to_skip_the_cluster(self) -> str:
        options = "drain=false and force=true"
        return f"run the module metalwake.k8s.shutdown with {options}" if self._playbook else f"give {options}"

    def _objections(self, report: dict[str, Any]) -> list[str]:
        action, node = self._action, self._action.remembered.node
        drains = self._options["drain"]
        reasons = cluster_objections(action.cluster, node, self._ignored, will_drain=drains) if node else []
        if runs_ansible(report["ids"]):
            reasons.append("it is the machine that runs Ansible")
        if group := control_plane_group(self._settings, action.task_vars["group_names"]):
            reasons.append(f"it is in the control-plane group {group}")
        if report["control_plane"]:
            reasons.append(f"it runs {report['control_plane']}")
        if not (wakes_without_discovery(self._settings) or report["wakeable"] or "wake-on-lan" in self._ignored):
            reasons.append(f"{why_no_port_wakes(action.remembered.hardware)} (wake-on-lan)")
        if holds := holds_in(report):
            reasons.append(describe(holds))
        return reasons
