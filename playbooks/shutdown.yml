---
# ansible-playbook metalwake.k8s.shutdown -e target=gpu1,gpu2
- name: Check what was asked for
  ansible.builtin.import_playbook: _check.yml
  vars:
    __metalwake_playbook: shutdown

- name: Drain machines and power them off
  hosts: "{{ target | default('!all', true) }}"
  gather_facts: false
  vars:
    __metalwake_playbook: shutdown
  tasks:
    - name: Drain, power off and confirm
      metalwake.k8s.shutdown:
        drain_timeout: "{{ shutdown_drain_timeout | default(omit) }}"
        ignore_holds: "{{ shutdown_ignore_holds | default(omit, true) }}"
        force: "{{ shutdown_force | default(omit) }}"
