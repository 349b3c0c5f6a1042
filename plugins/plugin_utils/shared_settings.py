"""The `metalwake_*` variables, which every component can read as `site.shared`."""

from __future__ import annotations

from dataclasses import dataclass

from ..module_utils.cluster.client import Object
from . import forms
from .options import RoleSettings, option


@dataclass(frozen=True, kw_only=True)
class SharedSettings(RoleSettings):
    """Check the inventory and the cluster, and hold the shared settings.

    Every other role depends on this one. It reads each host's hardware, matches hosts to Nodes by name, and checks them
    by machine ID and system UUID. Only then does it create the namespace.
    """

    role = "metalwake"

    kubeconfig: str = option(
        "Path of the kubeconfig on the controller. If empty, the C(K8S_AUTH_*) variables, E(KUBECONFIG), "
        "C(~/.kube/config) and the pod's own account are tried in this order.",
        default="",
        form=forms.FILE_PATH,
        secret=True,
    )
    context: str = option("The kubeconfig's context. If empty, its current one.", default="")
    namespace: str = option(
        "The namespace in which Metalwake runs its pods and stores its state. Uninstall before you change it.",
        default="metalwake-system",
        form=forms.NAMESPACE,
    )
    nodes_group: str = option("The inventory group of the cluster's machines.", default="all")
    sleep_group: str = option(
        "The inventory group of the machines that the autoscaler may power off when they are idle.",
        default="may_sleep",
    )
    repair_group: str = option(
        "The inventory group of the machines that may be drained, rebooted and power-cycled to repair them. They may "
        "also be in the sleep group.",
        default="may_repair",
    )
    node_name: str = option(
        "For one host, its Node's name, where that is neither its inventory name nor its host name.",
        default="",
        per_host=True,
        form=forms.NAME,
    )
    wake_sleepers: bool = option(
        "Wake the machines that the autoscaler put to sleep, so that this run configures them. They sleep again once "
        "idle.",
        default=False,
        per_host=True,
    )
    wait_timeout: int = option("Seconds that each component gets to become ready.", default=600, form=forms.SECONDS)
    full_diff: bool = option(
        "Make C(--diff) show the whole of each object and file that is created or deleted, in place of one line.",
        default=False,
    )
    nvidia_runtime_class: str = option(
        "The runtime class of Metalwake's pods that need NVIDIA's driver; empty for the default runtime. V(auto) "
        "takes a class for the handler that each node has, usually C(nvidia), and creates the class if it is missing.",
        default="auto",
        form=forms.NAME,
    )
    monitor_labels: Object = option(
        "Labels for Metalwake's ServiceMonitors, such as the one that your Prometheus selects them by.",
        default={},
        form=forms.labels,
    )
    registry_mirror: str = option(
        "A registry, with or without a path, that takes the place of the registry in every pinned image's name.",
        default="",
        form=forms.IMAGE,
    )
    image_pull_secrets: list[str] = option("Names of pull secrets in the namespace.", default=[], form=forms.NAME)
    services_image: str = option(
        "An image built from the C(Containerfile). If empty, Metalwake's services run on the stock Python image, with "
        "their code from a ConfigMap and hash-pinned wheels that each pod installs once.",
        default="",
        form=forms.IMAGE,
    )
    python_image: str = option(
        "A glibc image with Python 3.11 or newer and pip, to run instead of the pinned one.",
        default="",
        form=forms.IMAGE,
    )
    pip_index_url: str = option(
        "The package index that pods install their wheels from. If empty, pip's default. It is kept in a Secret.",
        default="",
        secret=True,
    )
    pip_environment: Object = option(
        "More environment variables for pip in those pods, such as C(HTTPS_PROXY). They are kept in a Secret.",
        default={},
        form=forms.environment,
        secret=True,
    )
