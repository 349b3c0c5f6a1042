"""What a playbook's command line says: its target, its own variables, and words after -e that Ansible would drop."""

from __future__ import annotations

import difflib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from ansible.errors import AnsibleError
from ansible.inventory.manager import InventoryManager, split_host_pattern
from ansible.module_utils.parsing.convert_bool import boolean
from ansible.parsing.dataloader import DataLoader
from ansible.parsing.splitter import split_args

from ..module_utils.errors import MetalwakeError
from ..module_utils.power.holds import HoldKind
from .forms import FILE_PATH, SECONDS, STEP_SECONDS, Number
from .near_misses import refuse_near_misses, squashed
from .options import option, options_of
from .report.price import PRICE
from .tasks_file import tasks_file
from .variables import all_options

# No hint: whoever writes 25%, as for Ansible's serial, does not mean 25 machines.
_MACHINES = Number("a number of machines", least=1, guess=lambda text: None)


@dataclass(frozen=True, kw_only=True)
class PlaybookVariables:
    """The playbooks' own variables. They are checked here, because a module's error would name its option instead."""

    target: object = option("A pattern of hosts and groups.", default=None)
    wake_wait: object = option("The option C(wait) of C(wake).", default=None)
    wake_timeout: int | None = option("The option C(timeout) of C(wake).", default=None, form=SECONDS)
    shutdown_drain_timeout: int | None = option("The option of C(shutdown).", default=None, form=SECONDS)
    shutdown_ignore_holds: list[HoldKind] | None = option("The option of C(shutdown).", default=None)
    shutdown_force: bool | None = option("The option of C(shutdown).", default=None)
    uninstall_leave_unreached: bool | None = option(
        "Leave Metalwake's files on hosts that do not answer.", default=None
    )
    maintain_tasks: str | None = option("A file of tasks for each drained machine.", default=None, form=tasks_file)
    maintain_reboot: Literal["always", "if-needed", "never"] | None = option("When to reboot.", default=None)
    maintain_serial: int | None = option("How many machines at a time.", default=None, form=_MACHINES)
    maintain_hand_back: bool | None = option("Only end maintenances that did not finish.", default=None)
    maintain_drain_timeout: int | None = option("The option of C(maintenance).", default=None, form=STEP_SECONDS)
    maintain_boot_timeout: int | None = option("The option of C(maintenance).", default=None, form=STEP_SECONDS)
    maintain_device_timeout: int | None = option("The option of C(maintenance).", default=None, form=STEP_SECONDS)
    maintain_lock_time: int | None = option("The option of C(maintenance).", default=None, form=STEP_SECONDS)
    maintain_ignore_holds: list[HoldKind] | None = option("The option of C(maintenance).", default=None)
    maintain_force: bool | None = option("The option of C(maintenance).", default=None)
    maintain_take_over: bool | None = option("The option of C(maintenance).", default=None)
    report_path: str | None = option("The option of C(report).", default=None, form=FILE_PATH)
    report_price: float | None = option("The option of C(report).", default=None, form=PRICE)
    report_currency: str | None = option("The option of C(report).", default=None)


_SHUTDOWN = ("target", "shutdown_drain_timeout", "shutdown_ignore_holds")
POWERS_OFF = ("shutdown", "cycle", "maintain")
VARIABLES_OF = {
    "site": (),
    "status": (),
    "report": ("report_path", "report_price", "report_currency"),
    "uninstall": ("uninstall_leave_unreached",),
    "wake": ("target", "wake_wait", "wake_timeout"),
    "shutdown": (*_SHUTDOWN, "shutdown_force"),
    "cycle": (*_SHUTDOWN, "wake_timeout"),
    "maintain": ("target", *(name for name in options_of(PlaybookVariables) if name.startswith("maintain_"))),
}


def refuse_dropped_words(extra_vars: Iterable[str]) -> None:
    """Refuse words that Ansible would drop, without quoting them, since they may be part of a password.

    `-e 'a=one two'` sets `a` to `one`, and `-e 'a: one'` sets nothing.
    """
    ours = {*all_options(), *options_of(PlaybookVariables)}
    for text in (text for text in extra_vars if not text.startswith(("@", "{", "["))):
        before = ""
        for word in (word.strip() for word in split_args(text)):
            if "=" in word[1:]:
                before = word.partition("=")[0]
            elif (name := word.partition(":")[0]) in ours:
                raise MetalwakeError(f"-e gives {name} no value. Write {name}=VALUE, with no spaces.")
            elif word and before in ours:
                raise MetalwakeError(
                    f"-e cuts {before} off at the first space. Leave the spaces out, as in {before}=one,two, "
                    f"""or write JSON, as in -e '{{"{before}": ["one", "two"]}}'."""
                )
        if text.strip() and not before:
            raise MetalwakeError(
                "One of the -e options sets no variable, and Ansible would ignore it. Write -e NAME=VALUE, as in -e "
                "target=gpu1, or -e @FILE for a file."
            )


def refuse_mistyped_extras(extras: Mapping[str, object], playbook: str) -> list[str]:
    """Returns warnings. It checks only names given with -e: an inventory's `targets` is likely to be someone else's."""
    own = VARIABLES_OF[playbook]
    others = set(extras) - options_of(PlaybookVariables).keys() - all_options().keys()
    prefixes = {name.partition("_")[0] + "_" for name in own if "_" in name}
    # If a target is given, a similar name is not a typo.
    known = [name for name in own if not (name == "target" and name in extras)]
    return refuse_near_misses(others, known, prefixes)


def refuse_false_dry_run(extras: Mapping[str, object], playbook: str) -> list[str]:
    """Refuse a made-up dry-run variable.

    If the playbook powers nothing off, only warn: the variable may be the user's own.
    """
    wishes = {"dryrun", f"{playbook}dryrun", "metalwakedryrun"}
    for name in (name for name in extras if squashed(name) in wishes and boolean(str(extras[name]), strict=False)):
        if playbook in POWERS_OFF:
            raise MetalwakeError(f"{name} does not keep this playbook from powering off. Use --check, or remove it.")
        return [f"Metalwake has no variable {name}, so this run is real. Use --check, or autoscaler_dry_run."]
    return []


def refuse_ignored_target(target: object, groups: Mapping[str, Sequence[str]], playbook: str) -> list[str]:
    """Refuse a target for a playbook that takes none.

    Only warn if the playbook removes nothing, or the variable may be the user's own.
    """
    if not target or playbook == "status":
        return []
    try:
        spared = set(groups["all"]) - set(targeted_hosts(target, groups))
    except MetalwakeError:
        spared = set()
    if spared and playbook == "uninstall":
        raise MetalwakeError(
            "uninstall takes no target: it removes Metalwake from the whole cluster. Remove target to do that. "
            "To release one machine, take it out of the sleep group and run site.yml."
        )
    return [f"The playbook {playbook} takes no target, so this run is for the whole cluster."]


def targeted_hosts(target: object, groups: Mapping[str, Sequence[str]]) -> list[str]:
    """The hosts that `target` names.

    Ansible itself only warns of a name that matches nothing, even if it was meant to exclude a machine.
    """
    inventory = InventoryManager(DataLoader(), parse=False)
    for group, hosts in groups.items():
        inventory.add_group(group)
        for host in hosts:
            inventory.add_host(host, group=group)
    terms = split_host_pattern(target)
    names = [term.lstrip("!&") for term in terms]
    if unknown := [name for name in names if name not in groups and not _matches(inventory, name)]:
        hints = [
            f"{name} (did you mean {close[0]}?)" if close else name
            for name in unknown
            for close in [difflib.get_close_matches(name.lower(), [*groups, *groups.get("all", [])], n=1, cutoff=0.8)]
        ]
        raise MetalwakeError(
            f"target names {', '.join(hints)}, which is not a host or group of the inventory. Write the names as in "
            "-e target=gpu1,gpu2. No machine was touched."
        )
    return [host.name for host in inventory.get_hosts(terms)] if terms else []


def _matches(inventory: InventoryManager, pattern: str) -> bool:
    try:
        return bool(pattern and inventory.get_hosts([pattern]))
    except AnsibleError:
        return False
