"""How a pod gets one of our services: from the user's own image, or from stock Python and a code bundle."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from ..module_utils.cluster.client import Object
from .bundles.build import PACKAGE, base_name, build_bundle
from .manifests import hardened, mount, secret
from .site import Site

_CODE = "/metalwake/code"
_WHEELS = "/metalwake/wheels"


@dataclass(frozen=True)
class ServicePod:
    image: str
    objects: list[Object] = field(default_factory=list)
    """To be applied with the workload."""
    init_containers: list[Object] = field(default_factory=list)
    volumes: list[Object] = field(default_factory=list)
    """They name the bundle by its content, so new code restarts the pod."""

    def container(self, name: str, module: str, args: Sequence[str] = (), **fields: Any) -> Object:
        """A container that runs a module of `services`, such as "exporter.main". `fields` are added to it."""
        container = {
            "name": name,
            "image": self.image,
            "command": ["python", "-u", "-m", f"{PACKAGE}.services.{module}"],
            "args": list(args),
            "securityContext": hardened(),
            **fields,
        }
        if self.volumes:
            path = {"name": "PYTHONPATH", "value": f"{_CODE}:{_WHEELS}/lib"}
            mounts = [mount("code", _CODE, read_only=True), mount("wheels", _WHEELS, read_only=True)]
            container["env"] = [path, *fields.get("env", [])]
            container["volumeMounts"] = [*mounts, *fields.get("volumeMounts", [])]
        return container


def service_pod(site: Site, service: str) -> ServicePod:
    """`service` is "autoscaler", "exporter" or "gpu-health"."""
    if site.shared.services_image:
        return ServicePod(site.shared.services_image)
    bundle, code_volume = build_bundle(service)
    image = site.image("python", site.shared.python_image)
    # An index URL or a proxy may hold a password.
    pip_environment = {key: str(value) for key, value in site.shared.pip_environment.items()}
    if site.shared.pip_index_url:
        pip_environment["PIP_INDEX_URL"] = site.shared.pip_index_url
    installer = {
        "name": "install-wheels",
        "image": image,
        "command": ["python", f"{_CODE}/bootstrap.py", f"{_CODE}/requirements.txt", _WHEELS],
        "envFrom": [{"secretRef": {"name": base_name(service)}}],
        "securityContext": hardened(),
        "volumeMounts": [mount("code", _CODE, read_only=True), mount("wheels", _WHEELS)],
    }
    return ServicePod(
        image,
        objects=[bundle, secret(base_name(service), pip_environment)],
        init_containers=[installer],
        volumes=[{"name": "code", "configMap": code_volume}, {"name": "wheels", "emptyDir": {}}],
    )
