"""How a pod comes by one of our services: from the user's own image, or from stock Python and a ConfigMap."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from ..module_utils.cluster.client import Object
from ..module_utils.cluster.diff import checksum
from .manifests import bulk_config_map, hardened, mount, secret
from .paths import COLLECTION_ROOT as _ROOT
from .site import Site

_PACKAGE = "ansible_collections.metalwake.k8s"
_CODE = "/metalwake/code"
_WHEELS = "/metalwake/wheels"


@dataclass(frozen=True)
class ServicePod:
    image: str
    objects: list[Object] = field(default_factory=list)
    """To be applied with the workload."""
    init_containers: list[Object] = field(default_factory=list)
    volumes: list[Object] = field(default_factory=list)
    version: str = ""
    """Changes with the code: make it part of the workload's `restart_on`."""

    def container(self, name: str, module: str, args: Sequence[str] = (), **fields: Any) -> Object:
        """A container that runs a module of `services`, such as "exporter.main". `fields` are added to it."""
        module = module.removeprefix(f"{_PACKAGE}.").removeprefix("services.")
        container = {
            "name": name,
            "image": self.image,
            "command": ["python", "-u", "-m", f"{_PACKAGE}.services.{module}"],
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
    name = f"metalwake-{service}-code"
    files = _files(service)
    image = site.image("python", site.shared.python_image)
    # An index URL or a proxy may hold a password.
    pip_environment = {key: str(value) for key, value in site.shared.pip_environment.items()}
    if site.shared.pip_index_url:
        pip_environment["PIP_INDEX_URL"] = site.shared.pip_index_url
    installer = {
        "name": "install-wheels",
        "image": image,
        "command": ["python", f"{_CODE}/bootstrap.py", f"{_CODE}/requirements.txt", _WHEELS],
        "envFrom": [{"secretRef": {"name": name}}],
        "securityContext": hardened(),
        "volumeMounts": [mount("code", _CODE, read_only=True), mount("wheels", _WHEELS)],
    }
    # A ConfigMap's keys cannot hold a slash, so the volume says where each file goes.
    keys = {path: path.removeprefix(_PACKAGE.replace(".", "/") + "/").replace("/", ".") for path in files}
    items = [{"key": key, "path": path} for path, key in keys.items()]
    return ServicePod(
        image,
        objects=[
            bulk_config_map(name, {keys[path]: text for path, text in files.items()}),
            secret(name, pip_environment),
        ],
        init_containers=[installer],
        volumes=[{"name": "code", "configMap": {"name": name, "items": items}}, {"name": "wheels", "emptyDir": {}}],
        version=checksum(files),
    )


def _files(service: str) -> dict[str, str]:
    """What the pod needs, by its path below the mount."""
    folders = ["plugins/module_utils", f"services/{service.replace('-', '_')}"]
    if service != "autoscaler":
        folders.append("services/nvml")
    sources = {*_ROOT.glob("services/*.py"), *(path for folder in folders for path in (_ROOT / folder).rglob("*.py"))}
    paths = {f"{_PACKAGE.replace('.', '/')}/{path.relative_to(_ROOT)}": path for path in sorted(sources)}
    paths["bootstrap.py"] = paths.pop(f"{_PACKAGE.replace('.', '/')}/services/bootstrap.py")
    paths["requirements.txt"] = _ROOT / f"services/requirements/{service}.txt"
    return {name: path.read_text(encoding="utf-8") for name, path in paths.items()}
