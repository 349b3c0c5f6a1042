#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: power_guard
short_description: Install or remove the power-off key and its guard (for the power role)
description:
  - Installs a key that can only run the guard, which reports reasons to stay on, powers the host off or reboots it,
    and keeps Wake-on-LAN armed. Also installs C(metalwake-keep-awake). Not meant for use outside the role.
version_added: 0.1.0
author: Metalwake contributors (@metalwake)
extends_documentation_fragment:
  - metalwake.k8s.attributes
attributes:
  diff_mode:
    support: full
    details: Of C(authorized_keys), only our own line is shown.
options:
  full_diff:
    description: When false, diff mode names the files that are created or removed, and quotes only the short ones.
    type: bool
    default: true
    version_added: 0.2.0
  enrolment:
    description: What to install. Without it, everything is removed.
    type: dict
    suboptions:
      public_key:
        description: The public half of the power-off key.
        type: str
        required: true
      user:
        description: The account that gets the key. By default the one that has it, else the one that ran sudo.
        type: str
        default: ""
      macs:
        description: The cards to arm, where they can be.
        type: list
        elements: str
        default: []
      needs_card:
        description: Whether only those cards can wake the host. If none can be armed, the key may not power off.
        type: bool
        default: true
      power_off_command:
        description: What the guard runs to power off.
        type: list
        elements: str
        required: true
      reboot_command:
        description: What the guard runs to reboot. Without it, the key may not reboot.
        type: list
        elements: str
      may_power_off:
        description: When false, the key may not power off.
        type: bool
        default: true
      sleeps:
        description: When false, a card that cannot be armed is not an error.
        type: bool
        default: true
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
"""

EXAMPLES = r"""
- name: Remove the key, the guard and the arming unit
  metalwake.k8s.power_guard:
  become: true
"""

RETURN = r"""
record:
  description: What the cluster must remember, such as the account and the host keys. Empty after a removal.
  returned: success
  type: dict
changes:
  description: What was done, or in check mode would be.
  returned: success
  type: list
  elements: str
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.errors import MetalwakeError
from ..module_utils.power.node.enrolment import enrol, withdraw
from ..module_utils.power.node.files import Files
from ..module_utils.power.node.short_diff import short_diff
from ..module_utils.power.node.work_rules import RULES_OPTION


def main() -> None:
    enrolment = {
        "public_key": {"type": "str", "required": True},
        "user": {"type": "str", "default": ""},
        "macs": {"type": "list", "elements": "str", "default": []},
        "needs_card": {"type": "bool", "default": True},
        "power_off_command": {"type": "list", "elements": "str", "required": True},
        "reboot_command": {"type": "list", "elements": "str"},
        "may_power_off": {"type": "bool", "default": True},
        "sleeps": {"type": "bool", "default": True},
        "work": RULES_OPTION,
    }
    module = AnsibleModule(
        {"enrolment": {"type": "dict", "options": enrolment}, "full_diff": {"type": "bool", "default": True}},
        supports_check_mode=True,
    )
    files = Files(check_mode=module.check_mode)
    record = {}
    try:
        if module.params["enrolment"]:
            record = enrol(files, **module.params["enrolment"])
        else:
            withdraw(files)
    except (MetalwakeError, OSError) as error:
        module.fail_json(msg=str(error), changed=bool(files.changes))
    diff = files.diffs if module.params["full_diff"] else short_diff(files.diffs)
    module.exit_json(
        changed=bool(files.changes), changes=files.changes, record=record, diff=diff if module._diff else []
    )


if __name__ == "__main__":
    main()
