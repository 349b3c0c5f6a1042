#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: power_host
short_description: The part of a shutdown or reboot that runs on the host (for other modules)
description:
  - Makes sure that this is the intended machine, reports what holds it, and can power it off or reboot it.
  - It drains nothing. Use M(metalwake.k8s.shutdown) or M(metalwake.k8s.maintenance), which call it.
version_added: 0.1.0
author: Metalwake contributors (@metalwake)
extends_documentation_fragment:
  - metalwake.k8s.attributes
options:
  action:
    description:
      - V(identify) returns only RV(ids).
      - V(power-off) also arms the cards, and powers off unless something holds the host.
      - V(reboot) reboots the host unless something holds it.
      - V(needs-reboot) returns only RV(reboot_reason), and fails if the system cannot tell.
    type: str
    choices: [identify, check, power-off, reboot, needs-reboot]
    default: check
  machine_id:
    description: The machine ID that the host must have.
    type: str
    default: ""
  system_uuid:
    description: The system UUID that the host must have.
    type: str
    default: ""
  ignore_holds:
    description: Reasons to stay on that do not count.
    type: list
    elements: str
    default: []
  work:
    description: What counts as people's work. Each key is the variable of the same name, without C(power_).
    type: dict
    suboptions:
      ignore_users:
        description: Users whose programs do not count.
        type: list
        elements: str
        default: []
      ignore_commands:
        description: Programs that do not count.
        type: list
        elements: str
        default: []
      load_cores:
        description: The CPU use outside pods that holds the host.
        type: float
        default: 0.5
      load_seconds:
        description: For how long it is measured.
        type: int
        default: 5
      keep_awake_limit:
        description: The most seconds that a user's request lasts.
        type: int
        default: 86400
  macs:
    description: The cards that are to wake the host.
    type: list
    elements: str
    default: []
  power_off_command:
    description: What powers the host off.
    type: list
    elements: str
    default: [systemctl, poweroff]
  reboot_command:
    description: What reboots the host.
    type: list
    elements: str
    default: [systemctl, reboot]
  boot_id:
    description: The boot that V(reboot) is to end. Any other is left running.
    type: str
    default: ""
"""

EXAMPLES = r"""
- name: See what holds this host
  metalwake.k8s.power_host:
  become: true
"""

RETURN = r"""
holds:
  description: Each reason to stay on, as its name and a sentence.
  returned: success
  type: list
  elements: list
wakeable:
  description: Whether one of O(macs) can wake the host.
  returned: success
  type: bool
control_plane:
  description: The control-plane program that runs here outside pods, or an empty string.
  returned: success
  type: str
runs_kubernetes:
  description: Whether a kubelet or a pod runs here.
  returned: success
  type: bool
reboot_reason:
  description: Why the system asks for a reboot, or an empty string.
  returned: for V(needs-reboot)
  type: str
ids:
  description: Its host name, machine ID, system UUID and boot ID, as M(metalwake.k8s.hardware_facts) gives them.
  returned: success
  type: dict
"""

from pathlib import Path

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.errors import MetalwakeError
from ..module_utils.hardware.host_ids import read_host_ids
from ..module_utils.power.node.arming import wakeable_cards
from ..module_utils.power.node.busy import control_plane_program, runs_kubernetes
from ..module_utils.power.node.guard import arming_holds, lasting_holds, power_off, require_boot, require_identity
from ..module_utils.power.node.reboot_required import reboot_reason
from ..module_utils.power.node.work_rules import RULES_OPTION, WorkRules

_ACTIONS = ["identify", "check", "power-off", "reboot", "needs-reboot"]


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            "action": {"type": "str", "choices": _ACTIONS, "default": "check"},
            "machine_id": {"type": "str", "default": ""},
            "system_uuid": {"type": "str", "default": ""},
            "ignore_holds": {"type": "list", "elements": "str", "default": []},
            "work": RULES_OPTION,
            "macs": {"type": "list", "elements": "str", "default": []},
            "power_off_command": {"type": "list", "elements": "str", "default": ["systemctl", "poweroff"]},
            "reboot_command": {"type": "list", "elements": "str", "default": ["systemctl", "reboot"]},
            "boot_id": {"type": "str", "default": ""},
        },
        supports_check_mode=True,
    )
    ids = read_host_ids(Path("/"))
    if module.params["action"] == "identify":
        module.exit_json(changed=False, ids=ids)
    macs, ignored = module.params["macs"], module.params["ignore_holds"]
    powers_off, reboots = (module.params["action"] == action for action in ("power-off", "reboot"))
    try:
        require_identity(module.params["machine_id"], module.params["system_uuid"])
        if module.params["action"] == "needs-reboot":
            module.exit_json(changed=False, reboot_reason=reboot_reason())
        if reboots:
            require_boot(module.params["boot_id"])
        holds = lasting_holds(ignored, WorkRules(**module.params["work"]))
        report = {
            "wakeable": bool(macs) and any(card.mac in macs for card in wakeable_cards()),
            "control_plane": control_plane_program() or "",
            "runs_kubernetes": runs_kubernetes(),
            "ids": ids,
        }
        if powers_off and not (holds or module.check_mode):
            holds = arming_holds(macs, ignored)
            if not holds:
                power_off(module.params["power_off_command"])
        if reboots and not (holds or module.check_mode):
            power_off(module.params["reboot_command"])
    except MetalwakeError as error:
        module.fail_json(msg=str(error), refused=True)
    module.exit_json(changed=(powers_off or reboots) and not holds, holds=[list(hold) for hold in holds], **report)


if __name__ == "__main__":
    main()
