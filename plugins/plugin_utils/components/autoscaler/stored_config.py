"""The service's config as the cluster holds it: one ConfigMap, and more for the machines of a large fleet."""

from __future__ import annotations

import json
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from ....module_utils.autoscaler_config import Config, parse
from ....module_utils.cluster.client import CONFIG_MAP, Cluster, Object
from ....module_utils.errors import MetalwakeError
from ....module_utils.names import APP_LABEL, AUTOSCALER_APP
from ...manifests import config_volume, manifest

CONFIG_KEY = "config.json"
NODES_APP = f"{AUTOSCALER_APP}-nodes"

# Kubernetes allows 1 MiB, and a small file goes beside the config.
_CONFIG_MAP_BYTES = 1023 << 10
# The number of files is fixed, so that a machine never moves to another file. Then no machine is listed twice or left
# out if a run stops halfway, and --diff shows only what changed. This many leave each of 5,000 machines about 5 KiB.
_NODE_FILES = 32


@dataclass
class ConfigFiles:
    main: str
    node_files: dict[str, str] = field(default_factory=dict)

    @property
    def node_config_maps(self) -> list[Object]:
        return [
            manifest("v1", "ConfigMap", _holder(name), app=NODES_APP, data={name: text})
            for name, text in self.node_files.items()
        ]

    def volume(self, name: str) -> Object:
        """A volume that has all the files in one folder."""
        if not self.node_files:
            return config_volume(name, AUTOSCALER_APP)
        holders = [AUTOSCALER_APP, *map(_holder, self.node_files)]
        return {"name": name, "projected": {"sources": [{"configMap": {"name": holder}} for holder in holders]}}


def files_for(config: Object) -> ConfigFiles:
    if len(whole := _text(config)) <= _CONFIG_MAP_BYTES:
        return ConfigFiles(whole)
    shares: list[list[Object]] = [[] for _file in range(_NODE_FILES)]
    for node in config["nodes"]:
        shares[zlib.crc32(node["hostname"].encode()) % _NODE_FILES].append(node)
    node_files = {f"nodes-{number:02}.json": _text({"nodes": share}) for number, share in enumerate(shares)}
    files = ConfigFiles(_text({**config, "nodes": [], "nodeFiles": list(node_files)}), node_files)
    _refuse_too_large(files.main, "groups", "Use fewer groups, or fewer windows in their schedules.")
    for text in node_files.values():
        _refuse_too_large(text, "machines", "Shorten their BMCs' certificates or their commands, or enrol fewer hosts.")
    return files


def is_config_file(name: str) -> bool:
    return name == CONFIG_KEY or bool(re.fullmatch(r"nodes-\d+\.json", name))


def installed_config(cluster: Cluster, namespace: str) -> Config | None:
    stored = _read(cluster, namespace)
    with _naming_the_cure(namespace):
        return None if stored is None else parse(stored)


def installed_devices(cluster: Cluster, namespace: str) -> dict[str, dict[str, int]]:
    """The devices in the installed config, by machine.

    This also works if a run stopped halfway and the files do not fit together.
    """
    stored = _read(cluster, namespace)
    with _naming_the_cure(namespace):
        return {
            node["hostname"]: {name: int(count) for name, count in node.get("resources", {}).items()}
            for node in (() if stored is None else stored["nodes"])
        }


def _read(cluster: Cluster, namespace: str) -> Object | None:
    main = cluster.get(CONFIG_MAP, AUTOSCALER_APP, namespace)
    if main is None:
        return None
    with _naming_the_cure(namespace):
        config: Object = json.loads(main["data"][CONFIG_KEY])
        names = config.pop("nodeFiles", [])
    holders = cluster.list(CONFIG_MAP, namespace, labels=f"{APP_LABEL}={NODES_APP}") if names else []
    with _naming_the_cure(namespace):
        texts = (text for holder in holders for name, text in holder["data"].items() if name in names)
        config["nodes"] += [node for text in texts for node in json.loads(text)["nodes"]]
    return config


@contextmanager
def _naming_the_cure(namespace: str) -> Iterator[None]:
    try:
        yield
    except (AttributeError, KeyError, TypeError, ValueError, MetalwakeError) as error:
        raise MetalwakeError(
            f"ConfigMap {namespace}/{AUTOSCALER_APP} cannot be read ({error}). Delete it and run again, which "
            "recreates it."
        ) from error


def _holder(file_name: str) -> str:
    return f"{AUTOSCALER_APP}-{file_name.removesuffix('.json')}"


def _text(content: Object) -> str:
    return json.dumps(content, indent=1) + "\n"


def _refuse_too_large(text: str, what: str, cure: str) -> None:
    if len(text) > _CONFIG_MAP_BYTES:
        raise MetalwakeError(
            f"A file of the autoscaler's {what} takes {len(text) >> 10} KiB, and a ConfigMap holds "
            f"{_CONFIG_MAP_BYTES >> 10} KiB at most. {cure}"
        )
