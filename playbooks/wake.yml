---
# ansible-playbook metalwake.k8s.wake [-e target=gpu1,gpu2] [-e wake_wait=ssh]
- name: Check what was asked for
  ansible.builtin.import_playbook: _check.yml
  vars:
    __metalwake_playbook: wake

- name: Wake the named machines, or the sleep group
  hosts: "{{ target | default('all', true) }}"
  gather_facts: false
  tasks:
    - name: Power on and wait
      metalwake.k8s.wake:
        wait: "{{ wake_wait | default('ready') }}"
        timeout: "{{ wake_timeout | default(omit) }}"
      # Here, unlike in `hosts`, target may also be a variable of the inventory that means something else.
      when: >-
        (target | default('', true) != '' and __metalwake_checked.has_target | default(true))
        or metalwake_sleep_group | default('may_sleep') in group_names
