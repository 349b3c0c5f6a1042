---
descheduler_enabled: true
descheduler_image: ""
descheduler_resources:
  requests:
    cpu: 100m
    memory: 128Mi
  limits:
    memory: 512Mi
descheduler_interval: 60m
descheduler_dry_run: false
descheduler_rules:
  - restarts
  - anti_affinity
  - node_affinity
  - taints
descheduler_max_restarts: 100
descheduler_ignored_taints: []
descheduler_balance: auto
descheduler_underused_percent: 30
descheduler_overused_percent: 60
descheduler_protected_namespaces:
  - kube-system
  - longhorn-system
  - logging
descheduler_spare_gpu_pods: true
descheduler_spare_pods_with_volumes: true
descheduler_remove_admission_failures: false
descheduler_min_pod_age: 5m
descheduler_max_evictions: 20
descheduler_max_evictions_per_node: 5
descheduler_max_evictions_per_namespace: 10
descheduler_metrics: true
