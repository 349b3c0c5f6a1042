"""What already runs in the cluster, so that a component can tell whether someone else has installed it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from ..module_utils.cluster.client import CONFIG_MAP, DAEMON_SET, DEPLOYMENT, Cluster, Kind, Object

_CRON_JOB = Kind("batch/v1", "CronJob", "cronjobs", namespaced=True)


@dataclass(frozen=True)
class Workload:
    obj: Object

    def __str__(self) -> str:
        return f"{self.obj['kind']} {self.obj['metadata']['namespace']}/{self.obj['metadata']['name']}"

    def runs(self, *image_names: str) -> bool:
        """A name is the end of a repository, such as `rocm/k8s-device-plugin`, so it matches under any registry."""
        return self.image(*image_names) is not None

    def image(self, *image_names: str) -> str | None:
        endings = tuple(f"/{name}" for name in image_names)
        images = (container["image"] for container in self._pod["containers"])
        return next((image for image in images if _repository(image).endswith(endings)), None)

    def mounts(self, name: str) -> bool:
        """Whether it has a host path that ends in this name."""
        return any(source["path"].rstrip("/").endswith(f"/{name}") for source in self._volumes("hostPath"))

    def mentions(self, text: str, cluster: Cluster) -> bool:
        """Whether `text` is in its command lines or ConfigMaps."""
        return any(text in found for found in self._configuration(cluster))

    @property
    def _pod(self) -> Object:
        pod: Object = self.obj["spec"].get("jobTemplate", self.obj)["spec"]["template"]["spec"]
        return pod

    def _volumes(self, kind: str) -> list[Object]:
        return [volume[kind] for volume in self._pod.get("volumes", []) if kind in volume]

    def _configuration(self, cluster: Cluster) -> Iterator[str]:
        for container in self._pod["containers"]:
            yield from (*container.get("command", []), *container.get("args", []))
        for source in self._volumes("configMap"):
            found = cluster.get(CONFIG_MAP, source["name"], self.obj["metadata"]["namespace"]) or {}
            yield from found.get("data", {}).values()


def active_workloads(cluster: Cluster) -> list[Workload]:
    """The DaemonSets, Deployments and CronJobs, unless they run nowhere."""
    found = (obj for kind in (DAEMON_SET, DEPLOYMENT, _CRON_JOB) for obj in cluster.list(kind))
    return [Workload(obj) for obj in found if not _runs_nowhere(obj)]


def _runs_nowhere(obj: Object) -> bool:
    status = obj.get("status", {})
    # A DaemonSet's pods on sleeping nodes count as misscheduled.
    no_node = (
        status.get("observedGeneration")
        and status.get("desiredNumberScheduled") == status.get("numberMisscheduled") == 0
    )
    return bool(no_node or obj["spec"].get("replicas") == 0)


def _repository(image: str) -> str:
    folder, _slash, last = image.partition("@")[0].rpartition("/")
    return f"/{folder}/{last.partition(':')[0]}"
