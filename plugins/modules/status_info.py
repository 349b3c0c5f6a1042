#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: status_info
short_description: Tell each machine's power state, GPUs, resources, health and past faults
version_added: 0.1.0
description:
  - Reads the cluster alone, so it wakes no machine and keeps none awake. It runs on the controller.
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
  description: The same as a table and lists.
  returned: success
  type: str
"""
