#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: wol
short_description: Arm Wake-on-LAN and keep it armed across reboots
description:
  - Sets physical network cards to wake the host on a magic packet. Their other wake modes stay as they are.
  - A systemd unit arms them again at each boot and each shutdown, whatever manages the network. NetworkManager and
    TLP, where installed, each get a file so that they leave the cards armed.
  - It never reloads systemd, which can take GPUs away from running containers.
  - The firmware must allow waking too, which only a real power-off shows. The playbook
    C(metalwake.k8s.cycle) tries one.
version_added: 0.1.0
author: Metalwake contributors (@metalwake)
extends_documentation_fragment:
  - metalwake.k8s.attributes
attributes:
  diff_mode:
    support: partial
    details: It shows the files. RV(changes) also names the cards that are armed or disarmed.
requirements:
  - root, systemd and Python 3.9 or newer on the host
options:
  interfaces:
    description:
      - The cards, by name or by permanent MAC address. By default, all that can wake on a magic packet.
      - For a bond, a bridge or a VLAN, name the cards below it.
    type: list
    elements: raw
    default: []
  state:
    description: V(absent) removes the unit, and disarms the cards that this module armed.
    type: str
    choices: [present, absent]
    default: present
seealso:
  - module: metalwake.k8s.wake
"""

EXAMPLES = r"""
# ansible all -b -m metalwake.k8s.wol

- name: Let only the onboard card wake this host
  metalwake.k8s.wol:
    interfaces: [eno1]
  become: true
"""

RETURN = r"""
interfaces:
  description: The armed cards.
  returned: success
  type: list
  elements: dict
  sample: [{name: eno1, mac: "00:00:5e:00:53:01"}]
changes:
  description: What was done, or in check mode would be.
  returned: success
  type: list
  elements: str
  sample: [arm eno1]
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.errors import MetalwakeError
from ..module_utils.power.mac import parse_mac
from ..module_utils.power.node.files import Files
from ..module_utils.power.node.wol_unit import WolUnit, choose_cards


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            "interfaces": {"type": "list", "elements": "raw", "default": []},
            "state": {"type": "str", "choices": ["present", "absent"], "default": "present"},
        },
        supports_check_mode=True,
    )
    files = Files(check_mode=module.check_mode)
    cards = []
    try:
        if module.params["state"] == "present":
            cards = choose_cards(
                [one if isinstance(one, str) else parse_mac(one) for one in module.params["interfaces"]]
            )
            WolUnit("wol", files).install(cards)
        else:
            WolUnit("wol", files).remove()
    except (MetalwakeError, OSError) as error:
        module.fail_json(msg=str(error), changed=bool(files.changes))
    interfaces = [{"name": card.name, "mac": card.mac} for card in cards]
    diff = files.diffs if module._diff else []
    module.exit_json(changed=bool(files.changes), changes=files.changes, interfaces=interfaces, diff=diff)


if __name__ == "__main__":
    main()
