---
- name: Run the NVIDIA GPU plugin
  metalwake.k8s.component:
    name: nvidia_gpu_plugin
  run_once: true
  register: __nvidia_gpu_plugin_result
