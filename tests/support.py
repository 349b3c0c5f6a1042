"""Builders that tests of several parts share."""

from ansible_collections.metalwake.k8s.plugins.plugin_utils.components.registry import COMPONENTS
from ansible_collections.metalwake.k8s.plugins.plugin_utils.options import options_of
from ansible_collections.metalwake.k8s.plugins.plugin_utils.read_settings import read_settings
from ansible_collections.metalwake.k8s.plugins.plugin_utils.site import Site, SiteMachine
from lab.samples import make_hardware, make_node


def role_settings(role, **overrides):
    """The role's settings as its component gets them, from these variables without their prefix."""
    settings, variables = COMPONENTS[role].settings, {f"{role}_{name}": value for name, value in overrides.items()}
    assert variables.keys() <= options_of(settings).keys()
    return read_settings(settings, variables.get)


def make_machine(
    name, *, gpus=(), may_sleep=False, may_repair=False, variables=None, records=None, hardware=None, **node
):
    return SiteMachine(
        make_node(name, **node),
        make_hardware(name, **{"gpus": list(gpus), **(hardware or {})}),
        host=name,
        may_sleep=may_sleep,
        may_repair=may_repair,
        reached=node.get("ready", True),
        records=records or {},
        variable=(variables or {}).get,
    )


class EmptyCluster:
    """Stands in for a cluster that holds only `objects`, for plans that are not applied."""

    url = "https://cluster.invalid"

    def __init__(self, *objects):
        self.objects = objects

    def list(self, kind, namespace=None, **selectors):
        return [obj for obj in self.objects if obj["kind"] == kind.name]

    def get(self, kind, name, namespace=None):
        return next((obj for obj in self.list(kind) if obj["metadata"]["name"] == name), None)

    def kinds(self, api_version):
        return {}


def make_site(machines=(), cluster=None, minor=34, **shared):
    nodes = [machine.node for machine in machines]
    return Site(cluster or EmptyCluster(), role_settings("metalwake", **shared), minor, list(machines), nodes)
