---
- name: Run the GPU health daemon and the detector
  metalwake.k8s.component:
    name: gpu_health
  run_once: true
  register: __gpu_health_result

# They are on tmpfs, so a machine that is off has none.
- name: Remove the verdicts and latches
  ansible.builtin.file:
    path: /run/metalwake/gpu-health
    state: absent
  become: true
  ignore_unreachable: true
  when:
    - metalwake_awake
    - gpu_health_enabled is falsy(convert_bool=true)
    - __gpu_health_result is changed

# No daemon is left there to take it back, and a user's own detector would report it until the next boot.
- name: Remove the complaint about a last GPU that was taken out
  ansible.builtin.file:
    path: /run/metalwake/gpu-health/GPUUnavailable.fallback
    state: absent
  become: true
  ignore_unreachable: true
  when:
    - metalwake_awake
    - gpu_health_forget_missing_gpus is truthy(convert_bool=true)
    - metalwake_hardware.gpus | selectattr('vendor', 'eq', 'nvidia') | selectattr('usable') is falsy
