---
intel_gpu_plugin_enabled: true
intel_gpu_plugin_image: ""
intel_gpu_plugin_resources:
  requests:
    cpu: 40m
    memory: 45Mi
  limits:
    memory: 90Mi
intel_gpu_plugin_select_by: metalwake
intel_gpu_plugin_monitoring: true
intel_gpu_plugin_allocation_policy: none
