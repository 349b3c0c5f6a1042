#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: reserve
short_description: Wake a machine and keep it on for a time
description:
  - Reserves the inventory host that the task runs for. The host may be off, so use C(gather_facts=false).
  - Until the reservation ends, the machine is not put to sleep, repaired, maintained or shut down.
  - The reservation is an annotation on the Node, and the autoscaler's service wakes the machine. So a kubeconfig that
    may read and patch Nodes and read Metalwake's ConfigMaps is enough. A machine that the service does not look after
    is woken as by M(metalwake.k8s.wake).
  - An owner has one reservation on a machine. A second one replaces it.
  - A machine that was shut down by hand is refused.
version_added: 0.2.0
author: Metalwake contributors (@metalwake)
extends_documentation_fragment:
  - metalwake.k8s.attributes
  - metalwake.k8s.cluster
options:
  state:
    description: V(absent) ends the reservation of O(owner). The machine then sleeps once it is idle.
    type: str
    choices: [present, absent]
    default: present
  duration:
    description: The reservation's length from now, with a unit, as in V(90m), V(3h) or V(2d). Give this or O(until).
    type: raw
  until:
    description: When the reservation ends, in quotes. V(18:00) means the next 18:00. V(2030-01-31 18:00) has a date.
    type: raw
  time_zone:
    description: The zone of O(until), as in V(Europe/Berlin). By default the controller's, which in AWX is UTC.
    type: str
  owner:
    description:
      - The owner's name, of letters, digits, dots, dashes and underscores. By default the user who runs Ansible.
    type: str
  reason:
    description: What the reservation is for. Everyone who can read Nodes sees this.
    type: str
  exclusive:
    description:
      - Whether to keep new pods off the machine. Pods that already run on it stay.
      - An exclusive reservation is refused while someone else has a reservation, and blocks all others while it lasts.
    type: bool
    default: false
  wait:
    description: Whether to wait until the machine's Node is Ready.
    type: bool
    default: true
  timeout:
    description: Seconds to wait. The reservation remains even if the wait times out.
    type: int
    default: 600
seealso:
  - module: metalwake.k8s.wake
"""

EXAMPLES = r"""
# ansible gpu2 -m metalwake.k8s.reserve -a "until=18:00 exclusive=true reason='profiling by hand'"

- name: Keep this host on for three hours
  metalwake.k8s.reserve:
    duration: 3h
    reason: a demo

- name: Give it back early
  metalwake.k8s.reserve:
    state: absent
"""

RETURN = r"""
owner:
  description: Whose reservation was made or ended.
  returned: success
  type: str
until:
  description: When it ends, in UTC.
  returned: when O(state=present)
  type: str
  sample: "2030-01-31T17:00:00Z"
"""
