---
- name: Run the Intel GPU plugin
  metalwake.k8s.component:
    name: intel_gpu_plugin
  run_once: true
  register: __intel_gpu_plugin_result
