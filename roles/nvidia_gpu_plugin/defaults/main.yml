---
nvidia_gpu_plugin_enabled: true
nvidia_gpu_plugin_image: ""
nvidia_gpu_plugin_resources:
  requests:
    cpu: 20m
    memory: 64Mi
nvidia_gpu_plugin_select_by: metalwake
nvidia_gpu_plugin_mig_strategy: none
