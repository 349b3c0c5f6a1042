---
gpu_health_enabled: true
gpu_health_taint: false
gpu_health_kernel_log: true
gpu_health_check_tun: false
gpu_health_expected_gpus: 0
gpu_health_expected_nvlinks: 0
gpu_health_temperature_threshold: 0
gpu_health_memory_threshold: 0
gpu_health_xid_classes: {}
gpu_health_install_detector: true
gpu_health_detector_image: ""
gpu_health_external_monitor_image: ""
gpu_health_resources:
  requests: {cpu: 10m, memory: 64Mi}
  limits: {memory: 256Mi}
gpu_health_detector_resources:
  requests: {cpu: 20m, memory: 48Mi}
  limits: {memory: 256Mi}
