---
argument_specs:
  main:
    short_description: Check the inventory and the cluster, and hold the shared settings
    description:
      - Every other role depends on this one. It reads each host's hardware, matches hosts to Nodes by name, and checks them
        by machine ID and system UUID. Only then does it create the namespace.
    options:
      metalwake_kubeconfig:
        description: >-
          Path of the kubeconfig on the controller. If empty, the C(K8S_AUTH_*) variables, E(KUBECONFIG),
          C(~/.kube/config) and the pod's own account are tried in this order.
        type: str
        default: ""
      metalwake_context:
        description: The kubeconfig's context. If empty, its current one.
        type: str
        default: ""
      metalwake_namespace:
        description: Where everything runs and is remembered. Uninstall before you change it.
        type: str
        default: metalwake-system
      metalwake_nodes_group:
        description: The inventory group of the cluster's machines.
        type: str
        default: all
      metalwake_sleep_group:
        description: The inventory group of the machines that the autoscaler may power off. It touches no other.
        type: str
        default: may_sleep
      metalwake_node_name:
        description: For one host, its Node's name, where that is neither its inventory name nor its host name.
        type: str
        default: ""
      metalwake_wake_sleepers:
        description: >-
          Wake the machines that the autoscaler put to sleep, so that this run configures them. They sleep again once idle.
        type: bool
        default: false
      metalwake_wait_timeout:
        description: Seconds that each component gets to become ready.
        type: int
        default: 600
      metalwake_nvidia_runtime_class:
        description: >-
          The runtime class of our pods that need NVIDIA's driver; empty for the default runtime. V(auto) takes C(nvidia)
          where that class or a container runtime of that name exists, and creates the class if it is missing.
        type: str
        default: auto
      metalwake_monitor_labels:
        description: Labels for our ServiceMonitors, such as the one that your Prometheus selects them by.
        type: dict
        default: {}
      metalwake_registry_mirror:
        description: A registry, with or without a path, that takes the place of the registry in every pinned image's name.
        type: str
        default: ""
      metalwake_image_pull_secrets:
        description: Names of pull secrets in the namespace.
        type: list
        elements: str
        default: []
      metalwake_services_image:
        description: >-
          An image built from the C(Containerfile). If empty, our services run on the stock Python image, with their code
          from a ConfigMap and hash-pinned wheels that each pod installs once.
        type: str
        default: ""
      metalwake_python_image:
        description: A glibc image with Python 3.11 or newer and pip, to run instead of the pinned one.
        type: str
        default: ""
      metalwake_pip_index_url:
        description: The package index that pods install their wheels from. If empty, pip's default. It is kept in a Secret.
        type: str
        default: ""
      metalwake_pip_environment:
        description: More environment variables for that install, such as C(HTTPS_PROXY). They are kept in a Secret.
        type: dict
        default: {}
