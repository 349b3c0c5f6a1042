---
- name: Run the GPU health daemon and the detector
  metalwake.k8s.component:
    name: gpu_health
  run_once: true
  register: __gpu_health_result

- name: Find the hosts that have files to remove
  metalwake.k8s.hosts_where:
    conditions:
      switched_off:
        - __gpu_health_result is changed
        - metalwake_awake
        - gpu_health_enabled is falsy(convert_bool=true)
      last_gpu_removed:
        - gpu_health_forget_missing_gpus is truthy(convert_bool=true)
        - metalwake_awake
        - metalwake_hardware.gpus | selectattr('vendor', 'eq', 'nvidia') | selectattr('usable') is falsy
  run_once: true
  register: __gpu_health_todo

# They are on tmpfs, so a machine that is off has none.
- name: Remove the verdicts and latches
  ansible.builtin.file:
    path: /run/metalwake/gpu-health
    state: absent
  become: true
  ignore_unreachable: true
  when: inventory_hostname in __gpu_health_todo.hosts.switched_off
  run_once: "{{ not __gpu_health_todo.hosts.switched_off }}"

# No daemon is left there to take it back, and a user's own detector would report it until the next boot.
- name: Remove the complaint about a last GPU that was taken out
  ansible.builtin.file:
    path: /run/metalwake/gpu-health/GPUUnavailable.fallback
    state: absent
  become: true
  ignore_unreachable: true
  when: inventory_hostname in __gpu_health_todo.hosts.last_gpu_removed
  run_once: "{{ not __gpu_health_todo.hosts.last_gpu_removed }}"
