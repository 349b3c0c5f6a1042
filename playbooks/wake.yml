---
# ansible-playbook metalwake.k8s.wake [-e target=gpu1,gpu2] [-e wake_wait=ssh]
- name: Wake machines
  hosts: "{{ target | default(metalwake_sleep_group | default('may_sleep'), true) }}"
  gather_facts: false
  tasks:
    - name: Power on and wait
      metalwake.k8s.wake:
        wait: "{{ wake_wait | default('ready') }}"
        timeout: "{{ wake_timeout | default(omit) }}"
