#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: maintenance
short_description: Take a machine out of service for your own tasks, reboot it, and leave it as it was found
description:
  - Each call is one step. The playbook C(metalwake.k8s.maintain) puts them together, and suits most needs.
  - All steps for a machine must come from one run of Ansible. While that run has the machine, another is refused.
  - What was found is stored on the Node before anything changes, so a run after a failure or a kill restores the
    state that the first run found.
  - A step that fails leaves the Node cordoned, with the reason. The autoscaler then neither powers the machine off
    nor repairs it.
  - It needs no autoscaler and no power-off key. It becomes root by itself when the task has not. It never runs over a
    local connection.
version_added: 0.2.0
author: Metalwake contributors (@metalwake)
attributes:
  check_mode:
    details: Refuses what a real run would refuse, but wakes nothing and does not try the evictions.
extends_documentation_fragment:
  - metalwake.k8s.attributes
  - metalwake.k8s.cluster
options:
  state:
    description: The step to take.
    type: str
    required: true
    choices:
      drained: Cordon the Node, wake the machine if it is off, and evict its pods as far as disruption budgets allow.
      rebooted: Run the host's C(power_reboot_command), and wait for a new boot whose Node is Ready and has its devices.
      restored: Check that the Node is Ready and has its devices, then return the machine to the state it was found in.
      failed: Store O(reason) on the Node, and fail. This belongs in the C(rescue) of your own tasks.
      released: End a maintenance that failed or was killed. It checks nothing, and switches nothing.
  only_if_needed:
    description:
      - For V(rebooted), reboot only if C(/run/reboot-required) exists, NVIDIA's loaded driver does not match its
        libraries, Debian has a kernel that was installed after the last boot, or C(dnf needs-restarting) says so.
      - If the system offers no way to tell, the host is not rebooted and the task warns.
    type: bool
    default: false
  reason:
    description: For V(failed), what went wrong. Whoever may read Nodes can read it.
    type: str
    default: a task failed
  drain_timeout:
    description: Seconds for pods to leave and volumes to detach. Evictions that a budget refuses are retried that long.
    type: int
    default: 300
  boot_timeout:
    description: Seconds for the Node to become Ready after a wake or a reboot.
    type: int
    default: 600
  device_timeout:
    description: Seconds for its devices to appear after that.
    type: int
    default: 120
  lock_time:
    description: Seconds for which the machine stays locked after a step. Your tasks should take less.
    type: int
    default: 3600
  ignore_holds:
    description:
      - Reasons to stay on that do not count, besides those in the host's C(power_ignore_holds).
      - M(metalwake.k8s.shutdown) explains each.
    type: list
    elements: str
    choices:
      - keep-awake
      - reservation
      - ceph
      - quorum
      - longhorn
      - volumes
      - login
      - inhibitor
      - gpu
      - job
      - load
      - user-keep-awake
      - wake-on-lan
    default: []
  force:
    description:
      - Override all holds. Also go on if the host is the controller itself, if it has pods that nothing would recreate,
        or if it is a control-plane host while another one is unavailable.
      - The drain must still finish, and the host must still be the Node's machine.
    type: bool
    default: false
  take_over:
    description:
      - For V(drained) and V(released), take the machine from a run that has locked it. That run fails at its next step.
      - This is not needed after a failure, or when that run was on this controller and has ended.
    type: bool
    default: false
seealso:
  - module: metalwake.k8s.shutdown
  - module: metalwake.k8s.wake
"""

EXAMPLES = r"""
- name: Wake and drain
  metalwake.k8s.maintenance:
    state: drained

- name: Update the firmware
  block:
    - name: Run the vendor's updater
      ansible.builtin.command: /opt/vendor/update-firmware
      become: true
  rescue:
    - name: Keep the machine out of service
      metalwake.k8s.maintenance:
        state: failed
        reason: the firmware update failed

- name: Reboot
  metalwake.k8s.maintenance:
    state: rebooted

- name: Leave the machine as it was found
  metalwake.k8s.maintenance:
    state: restored
"""

RETURN = r"""
found:
  description: How the first run found the machine, which is V(on), V(asleep) or V(shut-down).
  returned: for V(drained)
  type: str
woken:
  description: Whether it was powered on. In check mode, whether it would be.
  returned: for V(drained)
  type: bool
evicted:
  description: The pods that were evicted.
  returned: for V(drained)
  type: list
  elements: str
  sample: [default/web-5d9c7b7f6-x2x9k]
"""
