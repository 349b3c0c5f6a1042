# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The `input_check` module, which runs on the controller."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from typing import Any, ClassVar

from ansible import context

from ..module_utils.errors import MetalwakeError
from ..plugin_utils.command_line import (
    POWERS_OFF,
    VARIABLES_OF,
    PlaybookVariables,
    refuse_dropped_words,
    refuse_false_dry_run,
    refuse_ignored_target,
    refuse_mistyped_extras,
    targeted_hosts,
)
from ..plugin_utils.inventory_files import refuse_half_read
from ..plugin_utils.near_misses import names_used_by
from ..plugin_utils.options import argument_spec, options_of
from ..plugin_utils.power.settings import host_settings
from ..plugin_utils.read_settings import Variables, read_settings
from ..plugin_utils.shared_settings import SharedSettings
from ..plugin_utils.site_action import SiteAction, known_by_now
from ..plugin_utils.validation import plain, validated
from ..plugin_utils.variables import all_options, refuse_mistyped_groups, refuse_typos, unused_names


class ActionModule(SiteAction):
    """The task runs on localhost or on an arbitrary host, so it reads each variable as the next play's hosts will."""

    argument_spec: ClassVar[dict[str, dict[str, Any]]] = {
        "playbook": {"type": "str", "required": True, "choices": list(VARIABLES_OF)}
    }

    def execute(self) -> dict[str, Any]:
        playbook, has_target = self.arguments["playbook"], False
        if not self._groups["all"]:
            raise MetalwakeError(
                "No inventory: Ansible knows no host. If it could not read yours, its warnings say why. Otherwise "
                "copy examples/inventory.yml, list your cluster's machines in it, and name it with -i."
            )
        if playbook in POWERS_OFF:
            refuse_half_read(self.ansible_inventory, self.task_vars["ansible_inventory_sources"])
        refuse_dropped_words(context.CLIARGS.get("extra_vars", ()))
        warnings = [] if self.check_mode else refuse_false_dry_run(self._extras, playbook)
        used = names_used_by(self.task_vars, {*all_options(), *options_of(PlaybookVariables)})
        extras = {name: value for name, value in self._extras.items() if name not in used}
        if "target" in VARIABLES_OF[playbook]:
            has_target = self._target is not None
            warnings += refuse_mistyped_extras({**extras, "target": self._target} if has_target else extras, playbook)
            warnings += self._check_switching(playbook)
        else:
            warnings += refuse_mistyped_extras(extras, playbook)
            warnings += refuse_ignored_target(self._extras.get("target"), self._groups, playbook)
            for host in self._in_play(self._groups["all"]) if playbook != "status" else ():
                variable = self._reader(host, self.task_variables_of(host))
                self._check_own_variables(playbook, variable)
                # Ansible checks the first role's variables before any task of ours, and its errors may quote them.
                read_settings(SharedSettings, known_by_now(variable))
        self.warn(*warnings)
        return {"has_target": has_target, "warned": self.warned}

    def _check_switching(self, playbook: str) -> list[str]:
        """Check only the roles that `wake` and `shutdown` read.

        A mistake elsewhere must not keep a machine from waking.
        """
        if self._target is None and playbook in POWERS_OFF:
            deed = "maintain" if playbook == "maintain" else "power off"
            raise MetalwakeError(f"Name the inventory's hosts or groups to {deed}, as in -e target=gpu1,gpu2.")
        hosts = self._in_play(self._sleepers()) if self._target is None else self._targeted(playbook)
        of_hosts = {host: self.task_variables_of(host) for host in hosts}
        names = unused_names(*of_hosts.values())
        warnings = refuse_typos(names, roles=("metalwake", "power"))
        for host, variables in of_hosts.items():
            variable = self._reader(host, variables)
            self._check_own_variables(playbook, variable)
            if playbook in POWERS_OFF:
                refuse_mistyped_groups(host_settings(host, variable).control_plane_groups, self._groups)
        if "target" in names and "target" not in self._seen_by_play:
            warnings.append("The inventory's variable target has no effect here. Name hosts with -e target=gpu1.")
        return warnings

    def _check_own_variables(self, playbook: str, variable: Variables) -> None:
        given = {name: known_by_now(variable)(name) for name in VARIABLES_OF[playbook] if name != "target"}
        # A survey gives empty text for a question that was not answered, and the playbooks allow that here.
        for name in ("shutdown_ignore_holds", "maintain_ignore_holds", "report_price"):
            given[name] = given.get(name) or None
        validated(argument_spec(PlaybookVariables), {name: one for name, one in given.items() if one is not None})

    def _targeted(self, playbook: str) -> list[str]:
        named = targeted_hosts(self._target, self._groups)
        # A playbook that imports ours has other work to do, for which its --limit may be right.
        may_be_idle = "target" not in self._extras and (bool(named) or playbook not in POWERS_OFF)
        if not (self._in_play(named) or may_be_idle):
            raise MetalwakeError("target leaves no host: its groups are empty, or --limit or a ! excludes them all.")
        return self._in_play(named)

    def _sleepers(self) -> list[str]:
        wanted = {}
        for host in self._groups["all"]:
            named = known_by_now(self._reader(host, self.task_variables_of(host)))("metalwake_sleep_group")
            wanted[host] = read_settings(SharedSettings, {"metalwake_sleep_group": named}.get).sleep_group
        if self._groups.keys().isdisjoint(wanted.values()):
            # A typo in the variable's name may be the cause, so report that first.
            refuse_typos(unused_names(self.task_vars), roles=("metalwake",))
            raise MetalwakeError(
                f"The inventory has no group {' or '.join(sorted(set(wanted.values())))}, so nothing would be woken. "
                "Set metalwake_sleep_group, or name the machines, as in -e target=gpu1,gpu2."
            )
        return [host for host, group in wanted.items() if host in self._groups.get(group, ())]

    def _in_play(self, hosts: list[str]) -> list[str]:
        in_play = set(self.task_vars["ansible_play_hosts_all"])
        return [host for host in hosts if host in in_play]

    def _reader(self, host: str, variables: dict[str, Any]) -> Variables:
        templar = self._templar.copy_with_new_env(available_variables=variables)
        return lambda name: self.read(name, lambda: templar.template(variables.get(name)), host)

    @cached_property
    def _groups(self) -> dict[str, list[str]]:
        return dict(plain(self.task_vars["groups"]))

    @property
    def _extras(self) -> Mapping[str, object]:
        return dict(self._task.get_variable_manager().extra_vars)

    @cached_property
    def _seen_by_play(self) -> Mapping[str, object]:
        """What a play's `hosts` can see: variables from -e and the importing playbook, never the inventory's."""
        return dict(self._task.get_variable_manager().get_vars(play=self._task.get_play()))

    @cached_property
    def _target(self) -> object:
        return self.read("target", lambda: self._templar.template(self._seen_by_play.get("target"))) or None
