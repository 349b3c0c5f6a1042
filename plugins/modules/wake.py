#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: wake
short_description: Power a machine on and wait for it
description:
  - Wakes the inventory host that the task runs for. The host may be off, so use C(gather_facts=false).
  - With no options it uses the host's C(power_*) variables (see the role C(metalwake.k8s.power)),
    else the network cards that the last run of C(site.yml) found. A BMC or a command is used where one is set.
  - The controller sends the magic packets if it is on the host's LAN. If not, an awake host that is on it does.
  - The request is repeated until the host is up. A host that is up already is not sent anything, and one that
    is going off is waited for and then woken.
  - Removes the annotation that M(metalwake.k8s.shutdown) left on the Node, and the cordon if that module set it. The
    Node takes no pods before the host has booted.
  - With the API server down it works from the inventory alone, and warns that the Node was left as it is.
version_added: 0.1.0
author: Metalwake contributors (@metalwake)
extends_documentation_fragment:
  - metalwake.k8s.attributes
  - metalwake.k8s.cluster
options:
  mac:
    description:
      - The MAC address to wake, in quotes and in any usual spelling, or a list of them.
      - When the task runs for C(localhost), or for a host that is known to have other addresses, that host only
        sends the packet. The task then always reports a change, and does not wait.
    type: raw
  broadcast:
    description: Where the packet goes. By default the broadcast address of the card's subnet, else V(255.255.255.255).
    type: str
  port:
    description: The packet's UDP port. By default C(power_port), else V(9).
    type: int
  source:
    description: The sender's own address. By default the one on the host's subnet.
    type: str
  secure_on:
    description:
      - The card's SecureOn password, in quotes and written like a MAC address.
      - Prefer the variable C(power_secure_on), which no log of task arguments shows.
    type: raw
  via:
    description: The inventory host that sends the packet, or V(localhost). C(delegate_to) does the same.
    type: str
  wait:
    description:
      - V(ssh) waits until Ansible can log in, and V(ready) also until the Node is Ready and has no unready taint.
      - V(none) makes one attempt and returns. V(true) means V(ssh), and V(false) means V(none).
    type: raw
    default: ssh
  timeout:
    description: Seconds to wait in all.
    type: int
    default: 600
seealso:
  - module: metalwake.k8s.shutdown
  - module: metalwake.k8s.wol
"""

EXAMPLES = r"""
# ansible gpu1 -m metalwake.k8s.wake

- name: Wake this host and wait until it can run pods
  metalwake.k8s.wake:
    wait: ready

- name: Wake this host from its neighbour, with no cluster to ask
  metalwake.k8s.wake:
    mac: "00:00:5e:00:53:01"
    broadcast: 192.0.2.255
    via: base1
"""

RETURN = r"""
woken:
  description: Whether the host was off.
  returned: success, when the task's own host was the one to wake
  type: bool
macs:
  description: The addresses that magic packets were sent for.
  returned: when there were any
  type: list
  elements: str
  sample: ["00:00:5e:00:53:01"]
via:
  description: The host that sent them.
  returned: when there were any
  type: str
  sample: localhost
"""
