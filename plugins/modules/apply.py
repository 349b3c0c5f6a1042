#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: apply
short_description: Apply a named set of Kubernetes objects, prune those that left the set, and wait
version_added: 0.1.0
description:
  - Makes the set hold exactly the given objects, by server-side apply. An object that was in the set before, and
    is not given now, is deleted.
  - It never adopts or prunes an object that the set did not create. If one of the objects already exists, the task
    fails before it writes.
  - It warns and does not prune an object that another tool has taken over, nor a Namespace or a
    CustomResourceDefinition that holds other people's objects. Later runs try again.
  - Runs of one set may overlap. A later run can prune whatever any of them created.
  - Members carry the labels C(metalwake.io/set) and C(metalwake.io/set-namespace), and are listed in the ConfigMap
    C(set.NAME) in O(namespace).
  - It runs on the controller, whatever the task's host.
author: Metalwake contributors (@metalwake)
extends_documentation_fragment:
  - metalwake.k8s.attributes
  - metalwake.k8s.cluster
options:
  name:
    description: The set's name, of lower-case letters, digits and hyphens. The roles' sets start with C(metalwake-).
    type: str
    required: true
  namespace:
    description:
      - The namespace that holds the set's list of members, and the default namespace of its objects. It must exist or
        be in the set.
      - The same O(name) in another namespace is another set.
    type: str
    default: default
  definitions:
    description:
      - The objects, as a list, as one object, or as YAML or JSON text with any number of them. A C(List) is unpacked.
      - Text is read as kubectl reads it. Where kubectl would silently drop an object, as after a forgotten C(---), the
        task fails before it writes. So does any repeated key.
      - The limits are 16 MiB, 100 levels of nesting, and 1,000,000 keys and values. An alias counts as what it stands
        for.
      - Text that holds no object is refused, so that a template which renders nothing prunes nothing. In a list, a text
        may be empty if another holds an object.
    type: raw
    aliases: [objects]
  src:
    description:
      - A YAML or JSON file on the controller to read instead of O(definitions). It is looked up as C(copy) would.
      - It may be UTF-8, or UTF-16 with a byte order mark, and may be encrypted with Ansible Vault.
    type: path
  state:
    description: V(absent) deletes the whole set.
    type: str
    choices: [present, absent]
    default: present
  wait:
    description:
      - Wait until DaemonSets, Deployments, StatefulSets and Pods are ready and Jobs are complete. Pods on nodes that
        are asleep are ignored.
      - Where sleeping nodes stall a DaemonSet's rolling update, it replaces the old pods on awake nodes, one at a time.
      - A container with no readiness or startup probe must also run for 5 seconds without a restart, if this task
        changed its workload.
    type: bool
    default: true
  wait_timeout:
    description: Seconds after which the task fails and says which pod is stuck and why.
    type: int
    default: 300
attributes:
  check_mode:
    details: Each object is tried in a server dry run. One whose namespace or kind is not there yet counts as created.
  diff_mode:
    support: full
    details: The values of a Secret's data and annotations are never shown.
"""

EXAMPLES = r"""
# ansible localhost -m metalwake.k8s.apply -a 'name=web src=web.yml' --check --diff

- name: Keep the web application as its template says
  metalwake.k8s.apply:
    name: web
    namespace: web
    definitions: "{{ lookup('ansible.builtin.template', 'web.yml.j2') }}"
  run_once: true

- name: Remove it again
  metalwake.k8s.apply:
    name: web
    namespace: web
    state: absent
  run_once: true
"""

RETURN = r"""
changes:
  description: What was changed, or would be in check mode.
  returned: always
  type: list
  elements: dict
  contains:
    object: {description: The kind and name., type: str, sample: Deployment web/frontend}
    action: {description: What happened to it., type: str, choices: [created, updated, deleted]}
"""
