---
- name: Run the GPU exporter
  metalwake.k8s.component:
    name: gpu_exporter
  run_once: true
  register: __gpu_exporter_result
