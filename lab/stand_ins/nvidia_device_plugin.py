"""A stand-in for NVIDIA's device plugin. It offers whole or time-sliced GPUs, and no MIG slices.

Like the real one, it learns of GPUs only through the driver that the `nvidia` runtime puts into its container. It
withdraws a GPU after an XID that it does not ignore, and offers it again only when it is restarted.
"""

from __future__ import annotations

import argparse
import os
import sys
import threading
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pynvml
import yaml

from lab.stand_ins.device_plugin.server import PLUGIN_DIRECTORY, Resource, serve

_RESOURCE = "nvidia.com/gpu"
_ALWAYS_IGNORED = {13, 31, 43, 45, 68, 109}
_EVERY_XID = 0


def _listed(text: str) -> set[int]:
    words = {word.strip() for word in text.lower().split(",")}
    return {_EVERY_XID} if words & {"all", "xids"} else {int(word) for word in words if word.isdecimal()}


def is_ignored(xid: int, environment: Mapping[str, str]) -> bool:
    disabled, enabled = (_listed(environment.get(f"DP_{word}_HEALTHCHECKS", "")) for word in ("DISABLE", "ENABLE"))
    if _EVERY_XID in enabled | disabled:
        return _EVERY_XID not in enabled
    return xid in (disabled | _ALWAYS_IGNORED) - enabled


def _withdraw_after_xids(events: object, resource: Resource) -> None:
    while True:
        try:
            event = pynvml.nvmlEventSetWait(events, 0)
            if not is_ignored(event.eventData, os.environ):
                uuid = pynvml.nvmlDeviceGetUUID(event.device)
                resource.unhealthy.update([id_ for id_ in resource.devices if id_.startswith(uuid)])
        except pynvml.NVMLError as error:
            if error.value != pynvml.NVML_ERROR_TIMEOUT:
                resource.unhealthy.update(resource.devices)
            time.sleep(0.25)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--config-file", type=Path, default=os.environ.get("CONFIG_FILE"))
    parser.add_argument("--kubelet-socket", type=Path, default=PLUGIN_DIRECTORY / "kubelet.sock")
    options = parser.parse_args()
    file = options.config_file
    config: dict[str, Any] = yaml.safe_load(file.read_bytes()) if file else {"version": "v1"}
    if config["version"] != "v1":
        sys.exit(f"unknown config version: {config['version']}")
    sliced = config.get("sharing", {}).get("timeSlicing", {}).get("resources", [])
    replicas = next((entry["replicas"] for entry in sliced if entry["name"] == _RESOURCE), None)
    if replicas is not None and replicas < 2:
        sys.exit("the number of replicas must be at least 2")
    try:
        pynvml.nvmlInit()
        gpus = [pynvml.nvmlDeviceGetHandleByIndex(index) for index in range(pynvml.nvmlDeviceGetCount())]
        uuids, events = [pynvml.nvmlDeviceGetUUID(gpu) for gpu in gpus], pynvml.nvmlEventSetCreate()
        for gpu in gpus:
            pynvml.nvmlDeviceRegisterEvents(gpu, pynvml.nvmlEventTypeXidCriticalError, events)
    except pynvml.NVMLError as error:
        sys.exit(f"cannot load the NVIDIA driver; does this pod use the nvidia runtime? {error}")
    ids = [f"{uuid}::{replica}" for uuid in uuids for replica in range(replicas)] if replicas else uuids
    resource = Resource(_RESOURCE, dict.fromkeys(ids, ()), id_variable="NVIDIA_VISIBLE_DEVICES")
    threading.Thread(target=_withdraw_after_xids, args=(events, resource), daemon=True).start()
    serve([resource], options.kubelet_socket.parent)


if __name__ == "__main__":
    main()
