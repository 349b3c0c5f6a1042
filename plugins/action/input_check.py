# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The `input_check` module, which runs on the controller."""

from __future__ import annotations

from typing import Any, ClassVar

from ansible import context

from ..module_utils.errors import MetalwakeError
from ..plugin_utils.command_line import (
    POWERS_OFF,
    VARIABLES_OF,
    PlaybookVariables,
    refuse_dropped_words,
    refuse_false_dry_run,
    refuse_mistyped_extras,
    targeted_hosts,
)
from ..plugin_utils.options import argument_spec
from ..plugin_utils.power.settings import host_settings
from ..plugin_utils.read_settings import read_settings
from ..plugin_utils.shared_settings import SharedSettings
from ..plugin_utils.site_action import SiteAction, known_by_now
from ..plugin_utils.validation import plain, validated
from ..plugin_utils.variables import refuse_mistyped_groups, refuse_typos


class ActionModule(SiteAction):
    argument_spec: ClassVar[dict[str, dict[str, Any]]] = {
        "playbook": {"type": "str", "required": True, "choices": list(VARIABLES_OF)}
    }

    def execute(self) -> dict[str, Any]:
        playbook, groups = self.arguments["playbook"], plain(self.task_vars["groups"])
        if not groups["all"]:
            raise MetalwakeError(
                "No inventory: Ansible knows no host. If it could not read yours, its warnings say why. Else copy "
                "examples/inventory.yml, list your cluster's machines in it, and name it with -i."
            )
        refuse_dropped_words(context.CLIARGS.get("extra_vars", ()))
        extras = self._task.get_variable_manager().extra_vars
        warnings = [] if self.check_mode else refuse_false_dry_run(extras, playbook)
        warnings += refuse_mistyped_extras(extras, playbook)
        # Ansible checks the first role's variables before any task of ours, and its errors may quote them.
        shared = read_settings(SharedSettings, known_by_now(self.variable))
        given = {name: self.variable(name) for name in VARIABLES_OF[playbook] if name != "target"}
        # A survey gives empty text for a question that was not answered, and the playbooks allow that here.
        given["shutdown_ignore_holds"] = given.get("shutdown_ignore_holds") or None
        validated(argument_spec(PlaybookVariables), {name: one for name, one in given.items() if one is not None})
        target = self._target() if "target" in VARIABLES_OF[playbook] else None
        if target is None and playbook in POWERS_OFF:
            raise MetalwakeError("Name the inventory's hosts or groups to power off, as in -e target=gpu1,gpu2.")
        if target is None and playbook == "wake" and shared.sleep_group not in groups:
            raise MetalwakeError(
                f"The inventory has no group {shared.sleep_group}, so nothing would be woken. "
                "Set metalwake_sleep_group, or name the machines, as in -e target=gpu1,gpu2."
            )
        if "target" in VARIABLES_OF[playbook]:
            hosts = groups[shared.sleep_group] if target is None else self._hosts(target, groups)
            warnings += self._check_power_variables(hosts, groups, powers_off=playbook in POWERS_OFF)
        for warning in warnings:
            self._display.warning(warning)
        return {}

    def _target(self) -> object:
        """As a play's `hosts` sees it: from -e or the importing playbook, and never from the inventory."""
        seen = self._task.get_variable_manager().get_vars(play=self._task.get_play())
        return plain(self._templar.template(seen.get("target"))) or None

    def _hosts(self, target: object, groups: dict[str, list[str]]) -> list[str]:
        hosts = [host for host in targeted_hosts(target, groups) if host in self.task_vars["ansible_play_hosts_all"]]
        if not hosts:
            raise MetalwakeError("target leaves no host: its groups are empty, or --limit or a ! excludes them all.")
        return hosts

    def _check_power_variables(self, hosts: list[str], groups: dict[str, list[str]], *, powers_off: bool) -> list[str]:
        """Only the roles that `wake` and `shutdown` read: a slip elsewhere must not keep a machine from waking."""
        names = set(self.task_vars).union(*(self.task_vars["hostvars"][host] for host in hosts))
        warnings = refuse_typos(names, roles=("metalwake", "power"))
        for host in hosts if powers_off else ():
            refuse_mistyped_groups(host_settings(host, self.variables_of(host)).control_plane_groups, groups)
        return warnings
