---
autoscaler_enabled: true
autoscaler_image: ""
autoscaler_dry_run: false
autoscaler_groups: []
autoscaler_idle_watts: 0
autoscaler_scan_interval: 10
autoscaler_unneeded_time: 1200
autoscaler_delay_after_add: 600
autoscaler_provision_time: 1500
autoscaler_utilization_threshold: 0.5
autoscaler_extra_args: []
autoscaler_boot_timeout: 600
autoscaler_device_timeout: 120
autoscaler_drain_timeout: 120
autoscaler_power_off_timeout: 300
autoscaler_hold_recheck: 60
autoscaler_refusal_pause: 600
autoscaler_quarantine_time: 1800
autoscaler_stagger: 0
autoscaler_node_selector: {}
autoscaler_metrics_port: 8087
autoscaler_health_port: 8085
autoscaler_resources:
  requests:
    cpu: 20m
    memory: 96Mi
  limits:
    memory: 1Gi
autoscaler_provider_resources:
  requests:
    cpu: 20m
    memory: 96Mi
  limits:
    memory: 512Mi
