---
# Ansible skips a play that has no hosts, and reports success.
- name: Require targets
  hosts: localhost
  gather_facts: false
  tags: [always]
  tasks:
    - name: Stop, because no machine is named
      ansible.builtin.fail:
        msg: Name the inventory's hosts or groups to power off, as in -e target=gpu1,gpu2.
      when: query('ansible.builtin.inventory_hostnames', target | default('!all', true)) | length == 0
