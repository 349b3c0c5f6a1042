---
# Ansible skips a play that has no hosts, and reports success.
- name: Require an inventory
  hosts: localhost
  gather_facts: false
  tags: [always]
  tasks:
    - name: Stop, because there is no inventory
      ansible.builtin.fail:
        msg: >-
          No inventory: Ansible knows no host. Copy examples/inventory.yml, list your cluster's machines in it,
          and name it with -i.
      when: groups['all'] | length == 0
