#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: shutdown
short_description: Drain a machine, power it off and confirm that it is down
description:
  - Cordons the host's Node, evicts its pods as far as disruption budgets allow, powers the host off and waits until
    it is down. The machine then stays off, out of the autoscaler's reach, until M(metalwake.k8s.wake).
  - If the drain does not finish, the task fails, undoes its cordon and leaves the machine on.
  - Unless forced, it refuses the controller itself, a control-plane or etcd host, the node that runs the autoscaler,
    a machine with no known way to be woken, one with pods that nothing would recreate, and one that has a hold,
    which is a reason to stay on (see O(ignore_holds)).
  - It arms the cards that are to wake the host. A host with a BMC, or a command to power off, is switched off by that.
  - It becomes root by itself when the task has not. It never runs over a local connection.
  - A host that is off already is only marked to stay off. One that is starting is waited for, and then powered off.
  - A host that is in no cluster needs no force, as long as no kubelet or pod runs on it.
version_added: 0.1.0
author: Metalwake contributors (@metalwake)
attributes:
  check_mode:
    details: Refuses what a real run would refuse, but does not try the evictions.
extends_documentation_fragment:
  - metalwake.k8s.attributes
  - metalwake.k8s.cluster
options:
  drain:
    description:
      - Whether to evict pods. What they keep in C(emptyDir) volumes is lost with them.
      - When false, a node that still runs more than DaemonSets and static pods is refused unless forced.
    type: bool
    default: true
  drain_timeout:
    description: Seconds for pods to leave and volumes to detach. Evictions that a budget refuses are retried that long.
    type: int
    default: 300
  timeout:
    description: Seconds for the host to go down, and for one that is starting to come up first.
    type: int
    default: 300
  ignore_holds:
    description: Reasons to stay on that do not count, besides those in the host's C(power_ignore_holds).
    type: list
    elements: str
    choices:
      keep-awake: The Node has the annotation C(metalwake.io/keep-awake).
      reservation: Someone has reserved the machine, and the reservation has not ended.
      ceph: It holds a Ceph OSD or monitor, or another Ceph daemon that a drain cannot move.
      quorum: It is a member of Corosync or GlusterFS, or runs etcd as a static pod.
      longhorn: It holds Longhorn replicas.
      volumes: Volumes are still attached after the drain.
      login: Someone else is logged in, or has an SSH connection open.
      inhibitor: A program blocks shutdown through logind.
      gpu: A process outside any pod computes on a GPU.
      job: Someone has left a program running outside Kubernetes, or has a service that is busy.
      load: Programs outside pods keep the CPU busy.
      user-keep-awake: A user of the host has run C(metalwake-keep-awake).
      wake-on-lan: Its network card cannot be armed, or no way to wake it is known.
    default: []
  force:
    description:
      - Override all refusals and holds. The drain must still finish, and the host must still be the Node's machine.
      - With O(drain=false) as well, the host is powered off even when the cluster cannot be asked.
    type: bool
    default: false
  cut_power:
    description:
      - After the drain, cut the power through the BMC or the C(force_off) command, with no clean shutdown.
      - A host that has hung also needs O(force=true) and, since its pods cannot end, O(drain=false).
    type: bool
    default: false
seealso:
  - module: metalwake.k8s.wake
"""

EXAMPLES = r"""
# ansible gpu1 -m metalwake.k8s.shutdown

- name: Give long jobs half an hour, and do not mind who is logged in
  metalwake.k8s.shutdown:
    drain_timeout: 1800
    ignore_holds: [login]

- name: Switch a hung machine off through its BMC
  metalwake.k8s.shutdown:
    cut_power: true
    drain: false
    force: true
"""

RETURN = r"""
evicted:
  description: The pods that were evicted.
  returned: success
  type: list
  elements: str
  sample: [default/web-5d9c7b7f6-x2x9k]
"""
