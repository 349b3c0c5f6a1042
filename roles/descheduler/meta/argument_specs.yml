---
argument_specs:
  main:
    short_description: Evict pods that are in the wrong place
    description:
      - Runs the descheduler. Its first cycle starts at once, so the defaults are careful. A pod is evicted only if another
        node fits it, and never from our own namespace.
    options:
      descheduler_enabled:
        description: Whether to run it. Switching it off removes it.
        type: bool
        default: true
      descheduler_image:
        description: An image to run instead of the pinned one.
        type: str
        default: ""
      descheduler_resources:
        description: The container's requests and limits.
        type: dict
        default:
          requests:
            cpu: 100m
            memory: 128Mi
          limits:
            memory: 512Mi
      descheduler_interval:
        description: Time between cycles.
        type: str
        default: 60m
      descheduler_dry_run:
        description: Only log what would be evicted.
        type: bool
        default: false
      descheduler_rules:
        description: The reasons to evict a pod.
        type: list
        elements: str
        choices: [restarts, anti_affinity, node_affinity, taints]
        default: [restarts, anti_affinity, node_affinity, taints]
      descheduler_max_restarts:
        description: A pod with more restarts than this is evicted.
        type: int
        default: 100
      descheduler_ignored_taints:
        description: Taints that evict nothing, beside a cordon and ours, as C(key) or C(key=value).
        type: list
        elements: str
        default: []
      descheduler_balance:
        description: Whether to move pods from busy nodes to idle ones. V(auto) does unless an autoscaler runs.
        type: str
        choices: [auto, always, never]
        default: auto
      descheduler_underused_percent:
        description: A node whose CPU and memory requests are both at most this takes pods.
        type: int
        default: 30
      descheduler_overused_percent:
        description: A node whose CPU or memory requests are above this gives pods up.
        type: int
        default: 60
      descheduler_protected_namespaces:
        description: No pod in these is evicted.
        type: list
        elements: str
        default: [kube-system, longhorn-system, logging]
      descheduler_spare_gpu_pods:
        description: Never evict a GPU pod. Any other pod then needs room on a node without a GPU to be evicted.
        type: bool
        default: true
      descheduler_spare_pods_with_volumes:
        description: Never evict a pod with a volume claim. One with local storage is always spared.
        type: bool
        default: true
      descheduler_remove_admission_failures:
        description: Delete pods that failed because they started before their device plugin.
        type: bool
        default: false
      descheduler_min_pod_age:
        description: Younger pods are spared. Needs Kubernetes 1.31.
        type: str
        default: 5m
      descheduler_max_evictions:
        description: The most evictions in one cycle. Needs Kubernetes 1.31.
        type: int
        default: 20
      descheduler_max_evictions_per_node:
        description: The most from one node.
        type: int
        default: 5
      descheduler_max_evictions_per_namespace:
        description: The most from one namespace.
        type: int
        default: 10
      descheduler_metrics:
        description: Create a Service, and a ServiceMonitor where the Prometheus Operator runs.
        type: bool
        default: true
