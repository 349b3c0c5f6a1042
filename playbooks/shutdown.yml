---
# ansible-playbook metalwake.k8s.shutdown -e target=gpu1,gpu2
- name: Drain machines and power them off
  hosts: "{{ target | default('', true) or undef('Name the hosts or groups to shut down: -e target=gpu1,gpu2') }}"
  gather_facts: false
  tasks:
    - name: Drain, power off and confirm
      metalwake.k8s.shutdown:
        drain_timeout: "{{ shutdown_drain_timeout | default(omit) }}"
        ignore_holds: "{{ shutdown_ignore_holds | default(omit, true) }}"
        force: "{{ shutdown_force | default(omit) }}"
