---
- name: Label the Nodes and remember their hardware
  metalwake.k8s.component:
    name: discovery
  run_once: true
  register: __discovery_result
