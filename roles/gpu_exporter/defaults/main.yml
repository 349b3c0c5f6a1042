---
gpu_exporter_enabled: true
gpu_exporter_name_override: ""
gpu_exporter_fullname_override: ""
gpu_exporter_namespace_override: ""
gpu_exporter_image_repository: ""
gpu_exporter_image_tag: ""
gpu_exporter_image_pull_policy: IfNotPresent
gpu_exporter_host: 0.0.0.0
gpu_exporter_port: 8080
gpu_exporter_log_level: info
gpu_exporter_interval: 15s
gpu_exporter_timeout: 10s
gpu_exporter_nvidia_smi_path: ""
gpu_exporter_hostname_override: ""
gpu_exporter_later_names: false
gpu_exporter_max_processes: 256
gpu_exporter_pod_attribution: true
gpu_exporter_pod_resources_dir: auto
gpu_exporter_node_selector: {}
gpu_exporter_tolerations:
  - operator: Exists
gpu_exporter_affinity: {}
gpu_exporter_resources:
  requests:
    cpu: 100m
    memory: 128Mi
  limits:
    cpu: 200m
    memory: 256Mi
gpu_exporter_security_context: {}
gpu_exporter_host_network: false
gpu_exporter_host_pid: true
gpu_exporter_update_strategy: RollingUpdate
gpu_exporter_service_account_create: true
gpu_exporter_service_account_name: ""
gpu_exporter_service_account_annotations: {}
gpu_exporter_service_monitor_enabled: true
gpu_exporter_service_monitor_interval: 30s
gpu_exporter_service_monitor_scrape_timeout: 10s
gpu_exporter_service_monitor_path: /metrics
gpu_exporter_service_monitor_honor_labels: true
gpu_exporter_service_monitor_labels: {}
gpu_exporter_dashboard_enabled: true
gpu_exporter_dashboard_labels:
  grafana_dashboard: "1"
gpu_exporter_alerts_enabled: true
