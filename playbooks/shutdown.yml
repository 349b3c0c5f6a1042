---
# ansible-playbook metalwake.k8s.shutdown -e target=gpu1,gpu2
- name: Require targets
  ansible.builtin.import_playbook: _targets.yml

- name: Drain machines and power them off
  hosts: "{{ target | default('!all', true) }}"
  gather_facts: false
  tasks:
    - name: Drain, power off and confirm
      metalwake.k8s.shutdown:
        drain_timeout: "{{ shutdown_drain_timeout | default(omit) }}"
        ignore_holds: "{{ shutdown_ignore_holds | default(omit, true) }}"
        force: "{{ shutdown_force | default(omit) }}"
