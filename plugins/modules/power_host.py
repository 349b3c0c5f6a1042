#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: power_host
short_description: The part of a shutdown that runs on the host (for the shutdown module)
description:
  - Makes sure that this is the intended machine and reports what holds it, or powers it off when nothing does.
  - It drains nothing. Use M(metalwake.k8s.shutdown), which calls it.
version_added: 0.1.0
author: Metalwake contributors (@metalwake)
extends_documentation_fragment:
  - metalwake.k8s.attributes
options:
  action:
    description:
      - V(identify) returns only RV(ids).
      - V(power-off) also arms the cards, and powers off unless something holds the host.
    type: str
    choices: [identify, check, power-off]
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
from ..module_utils.power.node.guard import arming_holds, lasting_holds, power_off, require_identity


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            "action": {"type": "str", "choices": ["identify", "check", "power-off"], "default": "check"},
            "machine_id": {"type": "str", "default": ""},
            "system_uuid": {"type": "str", "default": ""},
            "ignore_holds": {"type": "list", "elements": "str", "default": []},
            "macs": {"type": "list", "elements": "str", "default": []},
            "power_off_command": {"type": "list", "elements": "str", "default": ["systemctl", "poweroff"]},
        },
        supports_check_mode=True,
    )
    ids = read_host_ids(Path("/"))
    if module.params["action"] == "identify":
        module.exit_json(changed=False, ids=ids)
    macs, ignored = module.params["macs"], module.params["ignore_holds"]
    powers_off = module.params["action"] == "power-off"
    try:
        require_identity(module.params["machine_id"], module.params["system_uuid"])
        holds = lasting_holds(ignored)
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
    except MetalwakeError as error:
        module.fail_json(msg=str(error), refused=True)
    module.exit_json(changed=powers_off and not holds, holds=[list(hold) for hold in holds], **report)


if __name__ == "__main__":
    main()
