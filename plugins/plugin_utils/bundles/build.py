"""A service's bundle: the modules that it imports, found by reading the source, and its pinned requirements."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

from ...module_utils.cluster.client import Object
from ...module_utils.cluster.diff import checksum
from ..manifests import bulk_config_map
from ..paths import COLLECTION_ROOT

PACKAGE = "ansible_collections.metalwake.k8s"
# The modules of `services` that each service's containers start.
_ENTRY_POINTS = {
    "autoscaler": ("autoscaler/main.py",),
    "exporter": ("exporter/main.py", "exporter/pod_resources.py"),
    "gpu-health": ("gpu_health/main.py", "gpu_health/keeper.py"),
}


def base_name(service: str) -> str:
    """The name of the Secret with pip's environment. The bundle's name adds its checksum, except in release 0.1.0."""
    return f"metalwake-{service}-code"


def is_bundle_name(name: str) -> bool:
    return any(re.fullmatch(rf"{base_name(service)}(-[0-9a-f]+)?", name) for service in _ENTRY_POINTS)


def build_bundle(service: str) -> tuple[Object, Object]:
    """The ConfigMap, and the source of a pod's volume that lays its files out as a Python path."""
    services = COLLECTION_ROOT / "services"
    files = {"bootstrap.py": services / "bootstrap.py", "requirements.txt": services / f"requirements/{service}.txt"}
    paths = {name: name for name in files}
    for module in sorted(_closure([services / entry for entry in _ENTRY_POINTS[service]])):
        parts = module.relative_to(COLLECTION_ROOT).parts
        # A ConfigMap's keys cannot hold a slash, so the volume says where each file goes.
        key = ".".join(parts)
        files[key], paths[key] = module, "/".join([*PACKAGE.split("."), *parts])
    data = {key: file.read_text(encoding="utf-8") for key, file in files.items()}
    name = f"{base_name(service)}-{checksum(data)}"
    volume = {"name": name, "items": [{"key": key, "path": path} for key, path in paths.items()]}
    return {**bulk_config_map(name, data), "immutable": True}, volume


def _closure(pending: list[Path]) -> set[Path]:
    found: set[Path] = set()
    while pending:
        module = pending.pop()
        if module not in found and module.is_file():
            found.add(module)
            pending += (COLLECTION_ROOT / up / "__init__.py" for up in module.relative_to(COLLECTION_ROOT).parents)
            for used in _used_by(module):
                pending += (used.with_name(f"{used.name}.py"), used / "__init__.py")
    return found


def _used_by(module: Path) -> Iterator[Path]:
    """The paths, without a suffix, of whatever the module may import or start.

    Some are names within a module, and not files.
    """
    for node in ast.walk(ast.parse(module.read_bytes())):
        if isinstance(node, ast.ImportFrom) and node.level:
            origin = module.parents[node.level - 1].joinpath(*(node.module or "").split("."))
            if node.module:
                yield origin
            yield from (origin / alias.name for alias in node.names)
        elif isinstance(node, ast.List):
            # A child process, started as in [sys.executable, "-m", f"{__package__}.child"].
            for flag, name in pairwise(node.elts):
                is_flag = isinstance(flag, ast.Constant) and flag.value == "-m"
                if is_flag and (sibling := re.fullmatch(r"f'\{__package__\}\.(\w+)'", ast.unparse(name))):
                    yield module.parent / sibling[1]
