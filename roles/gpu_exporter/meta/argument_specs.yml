---
argument_specs:
  main:
    short_description: Serve NVIDIA GPU metrics to Prometheus
    description:
      - Runs C(metalwake-exporter) on the nodes that have a usable NVIDIA GPU, unless another GPU exporter runs.
      - Installs a Grafana dashboard and alert rules for GPUs and sleeping machines.
    options:
      gpu_exporter_enabled:
        description: Whether to run the GPU exporter and install its dashboard and alert rules. Switching it off
          removes them.
        type: bool
        default: true
      gpu_exporter_name_override:
        description: Replaces C(gpu-exporter) in the name of the objects, C(metalwake-gpu-exporter).
        type: str
        default: ""
      gpu_exporter_fullname_override:
        description: Replaces the whole name of the objects.
        type: str
        default: ""
      gpu_exporter_namespace_override:
        description: Another namespace than C(metalwake_namespace). It must exist, and admit pods with host paths.
        type: str
        default: ""
      gpu_exporter_image_repository:
        description: An image built from the Containerfile, for the exporter alone. Empty follows C(metalwake_services_image).
        type: str
        default: ""
      gpu_exporter_image_tag:
        description: The tag of O(gpu_exporter_image_repository).
        type: str
        default: ""
      gpu_exporter_image_pull_policy:
        description: When the kubelet pulls the image.
        type: str
        choices:
          - Always
          - IfNotPresent
          - Never
        default: IfNotPresent
      gpu_exporter_host:
        description: The address to listen on. Use C(::) in an IPv6 cluster.
        type: str
        default: 0.0.0.0
      gpu_exporter_port:
        description: The port of C(/metrics) and C(/health).
        type: int
        default: 8080
      gpu_exporter_log_level:
        description: How much the exporter logs.
        type: str
        choices:
          - debug
          - info
          - warn
          - error
        default: info
      gpu_exporter_interval:
        description: Time between collections. A bare number is seconds.
        type: str
        default: 15s
      gpu_exporter_timeout:
        description: How long the driver may take to answer before it counts as hung.
        type: str
        default: 10s
      gpu_exporter_nvidia_smi_path:
        description: Run this C(nvidia-smi) instead of calling NVML. It gives fewer metrics.
        type: str
        default: ""
      gpu_exporter_hostname_override:
        description: The C(hostname) label on every node. Empty gives each Node's name.
        type: str
        default: ""
      gpu_exporter_later_names:
        description: Also serve the metric names that nvidia-gpu-list-exporter has used since its version 1.3.
        type: bool
        default: false
      gpu_exporter_max_processes:
        description: The most processes on a node that get series. Those with the most GPU memory come first.
        type: int
        default: 256
      gpu_exporter_pod_attribution:
        description: Whether to say which pod holds which GPU. This adds a container that runs as root, without
          capabilities.
        type: bool
        default: true
      gpu_exporter_pod_resources_dir:
        description: The kubelet's C(pod-resources) folder. C(auto) knows k0s and MicroK8s; set it if you moved
          the kubelet's root.
        type: str
        default: auto
      gpu_exporter_node_selector:
        description: Labels that a node must have, besides a usable NVIDIA GPU.
        type: dict
        default: {}
      gpu_exporter_tolerations:
        description: The pods' tolerations. Those for Metalwake's own taints are always added.
        type: list
        elements: dict
        default:
          - operator: Exists
      gpu_exporter_affinity:
        description: The pods' affinity.
        type: dict
        default: {}
      gpu_exporter_resources:
        description: Requests and limits of the exporter's container.
        type: dict
        default:
          requests:
            cpu: 100m
            memory: 128Mi
          limits:
            cpu: 200m
            memory: 256Mi
      gpu_exporter_security_context:
        description: Keys that replace those of the exporter container's hardened security context.
        type: dict
        default: {}
      gpu_exporter_host_network:
        description: Whether the pods use the node's network.
        type: bool
        default: false
      gpu_exporter_host_pid:
        description: Whether the pods see the node's processes. Without it, the driver reports no process of another
          pod.
        type: bool
        default: true
      gpu_exporter_update_strategy:
        description: How the DaemonSet replaces its pods.
        type: str
        choices:
          - RollingUpdate
          - OnDelete
        default: RollingUpdate
      gpu_exporter_service_account_create:
        description: Whether to create a ServiceAccount. It has no permissions, and its token is not mounted.
        type: bool
        default: true
      gpu_exporter_service_account_name:
        description: The ServiceAccount's name. Empty gives that of the other objects, or C(default) if none is
          created.
        type: str
        default: ""
      gpu_exporter_service_account_annotations:
        description: Annotations of the ServiceAccount.
        type: dict
        default: {}
      gpu_exporter_service_monitor_enabled:
        description: Whether to create a ServiceMonitor, where the Prometheus Operator is installed.
        type: bool
        default: true
      gpu_exporter_service_monitor_interval:
        description: Time between scrapes.
        type: str
        default: 30s
      gpu_exporter_service_monitor_scrape_timeout:
        description: How long a scrape may take.
        type: str
        default: 10s
      gpu_exporter_service_monitor_path:
        description: The path that is scraped.
        type: str
        default: /metrics
      gpu_exporter_service_monitor_honor_labels:
        description: Keeps the C(pod), C(namespace) and C(container) of a GPU's holder from becoming C(exported_pod)
          and so on.
        type: bool
        default: true
      gpu_exporter_service_monitor_labels:
        description: Labels of the ServiceMonitor, besides C(metalwake_monitor_labels).
        type: dict
        default: {}
      gpu_exporter_dashboard_enabled:
        description: Whether to install the Grafana dashboard, as a ConfigMap.
        type: bool
        default: true
      gpu_exporter_dashboard_labels:
        description: The labels by which Grafana's sidecar finds that ConfigMap.
        type: dict
        default:
          grafana_dashboard: "1"
      gpu_exporter_alerts_enabled:
        description: Whether to install the alert rules, as a PrometheusRule or, without the Prometheus Operator,
          a ConfigMap.
        type: bool
        default: true
