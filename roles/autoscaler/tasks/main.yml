---
- name: Run the autoscaler
  metalwake.k8s.component:
    name: autoscaler
  run_once: true
  register: __autoscaler_result
