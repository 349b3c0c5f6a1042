---
metalwake_kubeconfig: ""
metalwake_context: ""
metalwake_namespace: metalwake-system
metalwake_nodes_group: all
metalwake_sleep_group: may_sleep
metalwake_node_name: ""
metalwake_wake_sleepers: false
metalwake_wait_timeout: 600
metalwake_nvidia_runtime_class: auto
metalwake_monitor_labels: {}
metalwake_registry_mirror: ""
metalwake_image_pull_secrets: []
metalwake_services_image: ""
metalwake_python_image: ""
metalwake_pip_index_url: ""
metalwake_pip_environment: {}
