"""Everything that a component may base its plan on: the cluster, its machines and the shared settings."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from ..module_utils.cluster.client import Cluster, Object
from ..module_utils.cluster.nodes import is_awake
from ..module_utils.cluster.wait import Resources
from ..module_utils.hardware.model import Hardware
from ..module_utils.names import ROLE_SET_PREFIX, SET_LABEL
from .images import default_images, mirrored
from .read_settings import SettingsT, with_host_values
from .shared_settings import SharedSettings
from .workloads import Workload, active_workloads


def no_variables(name: str, default: Any = None) -> Any:
    return default


@dataclass
class SiteMachine:
    """A Node whose hardware we know, from this run or from an earlier one."""

    node: Object
    hardware: Hardware
    host: str | None = None
    """Its name in the inventory, or None when this inventory does not have it."""
    may_sleep: bool = False
    reached: bool = False
    """Whether `hardware` was read in this run."""
    records: Mapping[str, Object] = field(default_factory=dict)
    variable: Callable[..., Any] = no_variables
    may_repair: bool = False

    @property
    def name(self) -> str:
        return str(self.node["metadata"]["name"])

    @property
    def labels(self) -> dict[str, str]:
        labels: dict[str, str] = self.node["metadata"].setdefault("labels", {})
        return labels

    @property
    def awake(self) -> bool:
        return is_awake(self.node)

    def settings(self, settings: SettingsT) -> SettingsT:
        """A role's settings, with the per-host options as this machine's host has them."""
        return with_host_values(settings, self.host or self.name, self.variable)


@dataclass
class Plan:
    """All that one component wants in the cluster. What it wanted before and no longer does is removed."""

    objects: list[Object] = field(default_factory=list)
    node_labels: dict[str, dict[str, str]] = field(default_factory=dict)
    node_annotations: dict[str, dict[str, str]] = field(default_factory=dict)
    resources: Resources = field(default_factory=dict)
    """What the nodes must advertise before the component counts as working."""
    not_waited_for: set[str] = field(default_factory=set)
    """Nodes on which it is known not to work, and is not waited for."""
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    @classmethod
    def already_installed(cls, existing: str, what: str) -> Plan:
        return cls(notes=[f"The {what} is left out: the cluster already runs {existing}."])


@dataclass
class Site:
    cluster: Cluster
    shared: SharedSettings
    minor: int
    machines: list[SiteMachine]
    nodes: list[Object] = field(default_factory=list)
    """Every Node, also those that are not in the inventory."""
    check_mode: bool = False
    left_out: Mapping[str, bool] = field(default_factory=dict)
    """The inventory's hosts that are not among `machines`, and whether each answered in this run."""
    stale_nodes: Mapping[str, str] = field(default_factory=dict)
    """The Nodes that machines have left behind under an earlier name, each with the one that they have now."""
    warnings: list[str] = field(default_factory=list)
    """From a component's hooks, which have no plan to put them in."""

    @property
    def namespace(self) -> str:
        return self.shared.namespace

    def image(self, program: str, override: str | None = "") -> str:
        return override or mirrored(default_images(self.minor)[program], self.shared.registry_mirror)

    @property
    def stale_node_problems(self) -> dict[str, str]:
        return {
            old: f"It is left over from the machine that is now the Node {new}. Run: kubectl delete node {old}"
            for old, new in self.stale_nodes.items()
        }

    def serves(self, api_version: str, kind: str) -> bool:
        return kind in self.cluster.kinds(api_version)

    def labelled(self, label: str) -> list[SiteMachine]:
        return [machine for machine in self.machines if machine.labels.get(label) == "true"]

    @cached_property
    def foreign_workloads(self) -> list[Workload]:
        return [workload for workload in active_workloads(self.cluster) if not is_ours(workload.obj)]

    def existing_install(self, *image_names: str, argument: str = "", host_path: str = "") -> str | None:
        """Someone else's workload that runs such an image.

        Some images serve several purposes. Then it must also mention `argument`, or mount `host_path`.
        """
        for workload in self.foreign_workloads:
            if (
                workload.runs(*image_names)
                and (not host_path or workload.mounts(host_path))
                and (not argument or workload.mentions(argument, self.cluster))
            ):
                return str(workload)
        return None


def is_ours(obj: Object) -> bool:
    return str(obj["metadata"].get("labels", {}).get(SET_LABEL, "")).startswith(ROLE_SET_PREFIX)


def set_name(component: str) -> str:
    return ROLE_SET_PREFIX + component.replace("_", "-")
