---
amd_gpu_plugin_enabled: true
amd_gpu_plugin_image: ""
amd_gpu_plugin_resources:
  requests:
    cpu: 20m
    memory: 32Mi
amd_gpu_plugin_select_by: metalwake
