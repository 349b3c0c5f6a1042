---
- name: Run the AMD GPU plugin
  metalwake.k8s.component:
    name: amd_gpu_plugin
  run_once: true
  register: __amd_gpu_plugin_result
