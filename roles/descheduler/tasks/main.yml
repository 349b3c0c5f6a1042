---
- name: Run the descheduler
  metalwake.k8s.component:
    name: descheduler
  run_once: true
  register: __descheduler_result
