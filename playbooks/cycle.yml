---
# ansible-playbook metalwake.k8s.cycle -e target=gpu1
# Run site.yml first, so that the cluster knows the machine's network cards. It need not be in the sleep group.
- name: Check what was asked for
  ansible.builtin.import_playbook: _check.yml
  vars:
    __metalwake_playbook: cycle

- name: Prove that machines come back after a power-off
  hosts: "{{ target | default('!all', true) }}"
  gather_facts: false
  # The first machine that stays off ends the run.
  serial: 1
  vars:
    __metalwake_playbook: cycle
  tasks:
    - name: Drain, power off and confirm
      metalwake.k8s.shutdown:
        drain_timeout: "{{ shutdown_drain_timeout | default(omit) }}"
        ignore_holds: "{{ shutdown_ignore_holds | default(omit, true) }}"

    - name: Power on and wait until the Node is Ready
      metalwake.k8s.wake:
        wait: ready
        timeout: "{{ wake_timeout | default(omit) }}"
