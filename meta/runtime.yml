---
requires_ansible: ">=2.19.0"
action_groups:
  cluster:
    - apply
    - maintenance
    - report
    - reserve
    - shutdown
    - status_info
    - wake
