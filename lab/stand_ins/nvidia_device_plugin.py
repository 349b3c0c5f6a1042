"""A stand-in for NVIDIA's device plugin. It offers whole or time-sliced GPUs, and no MIG slices.

Like the real one, it learns of GPUs only through the driver that the `nvidia` runtime puts into its container.
"""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

import yaml

from lab.stand_ins.device_plugin.server import Resource, serve

_RESOURCE = "nvidia.com/gpu"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--config-file", type=Path, default=os.environ.get("CONFIG_FILE"))
    file = parser.parse_args().config_file
    config: dict[str, Any] = yaml.safe_load(file.read_bytes()) if file else {"version": "v1"}
    if config["version"] != "v1":
        sys.exit(f"unknown config version: {config['version']}")
    sliced = config.get("sharing", {}).get("timeSlicing", {}).get("resources", [])
    replicas = next((entry["replicas"] for entry in sliced if entry["name"] == _RESOURCE), None)
    if replicas is not None and replicas < 2:
        sys.exit("the number of replicas must be at least 2")
    try:
        uuids = subprocess.check_output(["nvidia-smi", "--query-gpu=uuid", "--format=csv,noheader"], text=True).split()
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"cannot load the NVIDIA driver; does this pod use the nvidia runtime? {error}")
    ids = [f"{uuid}::{replica}" for uuid in uuids for replica in range(replicas)] if replicas else uuids
    serve([Resource(_RESOURCE, dict.fromkeys(ids, ()), id_variable="NVIDIA_VISIBLE_DEVICES")])


if __name__ == "__main__":
    main()
