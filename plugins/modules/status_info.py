#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: status_info
short_description: Tell what each machine is doing and why, and what pending pods wait for
version_added: 0.1.0
description:
  - Reads only the cluster, so it wakes no machine and keeps none awake. It runs on the controller.
  - It follows the variables of the role C(metalwake), such as C(metalwake_namespace).
author: Metalwake contributors (@metalwake)
extends_documentation_fragment:
  - metalwake.k8s.attributes.read_only
  - metalwake.k8s.cluster
options:
  show:
    description: Also print the report.
    type: bool
    default: false
"""

EXAMPLES = r"""
- name: Read the status
  metalwake.k8s.status_info:
  run_once: true
  register: status

- name: Fail while there is a problem
  ansible.builtin.assert:
    that: status.problems == []
    fail_msg: "{{ status.report }}"
  run_once: true
"""

RETURN = r"""
machines:
  description: One entry for each Node whose hardware is remembered.
  returned: success
  type: list
  elements: dict
  contains:
    name: {description: The Node's name., type: str}
    power: {description: The autoscaler's state for it if it has one., type: str, sample: asleep}
    gpus: {description: Its GPUs in words., type: str, sample: 2 x NVIDIA L4}
    resources: {description: The devices that it advertises., type: dict, sample: {nvidia.com/gpu: 2}}
    health: {description: V(ok) or the conditions that report a problem. Empty while it is off., type: str}
    stays_awake: {description: Why it is not powered off. Empty if nothing holds it., type: str}
    group: {description: Its autoscaler group. Empty if it has none., type: str, version_added: 0.2.0}
    why: {description: Why it is on or off., type: str, sample: It runs ml/train., version_added: 0.2.0}
    outlook: {description: When that may change., type: str, sample: It may sleep now., version_added: 0.2.0}
    may_sleep_at:
      description: The earliest time at which it may sleep. Empty if anything but a timer keeps it on.
      type: str
      version_added: 0.2.0
    pods: {description: The pods that a power-off would cut short., type: list, version_added: 0.2.0}
    claims:
      description: The stored requests for it to be on, off or free of pods. C(until) is empty for a claim with no end.
      type: list
      sample: [{owner: spare, want: "on", reason: it is a spare of l4, until: "2026-03-03T18:00:00Z"}]
      version_added: 0.2.0
groups:
  description: The autoscaler's groups, with the sizes that hold now.
  returned: success
  type: list
  elements: dict
  version_added: 0.2.0
  contains:
    name: {description: The group's name., type: str}
    machines: {description: How many it has., type: int}
    "on": {description: How many take pods or are waking to., type: int}
    min_size: {description: Its minimum., type: int}
    max_size: {description: Its maximum., type: int}
    spare: {description: How many idle machines it keeps on., type: int}
    until: {description: When its schedule changes these. Empty if it never does., type: str}
pending:
  description: The pods that have no running machine, oldest first.
  returned: success
  type: list
  elements: dict
  version_added: 0.2.0
  contains:
    pod: {description: Its namespace and name., type: str, sample: ml/train}
    since: {description: When it was created., type: str}
    machine: {description: The machine that is waking for it. Empty if there is none., type: str}
    wait_seconds: {description: The expected wait. Null if it is not known., type: int}
    why: {description: What it waits for., type: str}
    fix: {description: What a person has to do. Empty if nobody is needed., type: str}
repairs:
  description: The repairs that are under way or need a person.
  returned: success
  type: list
  elements: dict
  version_added: 0.2.0
  contains:
    node: {description: The Node's name., type: str}
    stage: {description: The repair's stage., type: str, sample: probation}
    says: {description: The stage as a sentence., type: str}
    fix: {description: What a person has to do. Empty if nobody is needed., type: str}
reservations:
  description: The reservations that have not ended.
  returned: success
  type: list
  elements: dict
  version_added: 0.2.0
  contains:
    node: {description: The Node's name., type: str}
    owner: {description: Who made it., type: str}
    until: {description: When it ends., type: str, sample: "2026-03-03T18:00:00Z"}
    exclusive: {description: Whether it keeps new pods away., type: bool}
    reason: {description: What it is for., type: str}
saved:
  description: The totals since the machines were enrolled.
  returned: success
  type: dict
  version_added: 0.2.0
  contains:
    hours_asleep: {description: The sum over all machines., type: float}
    kwh: {description: An estimate from each machine's C(autoscaler_idle_watts)., type: float}
problems:
  description: What needs a person.
  returned: success
  type: list
  elements: dict
  contains:
    subject: {description: The Node or workload., type: str}
    problem: {description: What is wrong and what to do., type: str}
faults:
  description: The remembered faults of all nodes, newest first.
  returned: success
  type: list
  elements: dict
  contains:
    node: {description: The Node's name., type: str}
    time: {description: When it began., type: str, sample: "2026-03-01T04:12:09Z"}
    kind: {description: The condition that showed it or a word such as V(unreachable)., type: str}
    gpu: {description: The GPU's PCI slot. Empty for a fault of the driver or the machine., type: str}
    uuid: {description: The GPU's UUID if it is known., type: str}
    cause: {description: What was seen., type: str, sample: XID 79}
    pods: {description: The pods that had a GPU on that node or all its workloads if it was unreachable., type: list}
    ended: {description: When it was seen to end. Empty until then., type: str}
    outcome: {description: What became of it., type: str, sample: gone after a reboot}
    evidence: {description: The XIDs and the last readings. Otherwise its key C(missing) says why not., type: dict}
report:
  description: The same information as text for people.
  returned: success
  type: str
"""
