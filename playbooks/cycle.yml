---
# ansible-playbook metalwake.k8s.cycle -e target=gpu1
# Run site.yml first, so that the cluster knows the machine's network cards. It need not be in the sleep group.
- name: Require targets
  ansible.builtin.import_playbook: _targets.yml

- name: Prove that machines come back after a power-off
  hosts: "{{ target | default('!all', true) }}"
  gather_facts: false
  # The first machine that stays off ends the run.
  serial: 1
  tasks:
    - name: Drain, power off and confirm
      metalwake.k8s.shutdown:
        drain_timeout: "{{ shutdown_drain_timeout | default(omit) }}"
        ignore_holds: "{{ shutdown_ignore_holds | default(omit, true) }}"

    - name: Power on and wait until the Node is Ready
      metalwake.k8s.wake:
        wait: ready
        timeout: "{{ wake_timeout | default(omit) }}"
