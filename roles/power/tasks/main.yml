---
- name: Make the power-off key and choose the hosts that get it
  metalwake.k8s.power_enrolments:
  run_once: true
  register: __power_chosen

- name: Install the guard and arm Wake-on-LAN on those hosts, and remove both from the others
  metalwake.k8s.power_guard:
    enrolment: "{{ __power_chosen.enrolments.get(inventory_hostname) }}"
    full_diff: "{{ metalwake_full_diff is truthy(convert_bool=true) }}"
  become: true
  when: metalwake_awake
  ignore_unreachable: true
  register: __power_guard

- name: Remember how each machine is switched
  metalwake.k8s.component:
    name: power
  run_once: true
  register: __power_result
