#!/usr/bin/python3 -IS
"""Stands in for nvidia-container-runtime: runc, plus the driver for containers that set NVIDIA_VISIBLE_DEVICES."""

import json
import os
import sys
from pathlib import Path

DRIVER_FILES = ("usr/lib/*/libnvidia-ml.so.1", "usr/bin/nvidia-smi", "run/nvml", "dev/nvidia*")


def inject_driver(config: Path) -> None:
    spec = json.loads(config.read_text())
    environment = dict(entry.partition("=")[::2] for entry in spec["process"].get("env", []))
    if environment.get("NVIDIA_VISIBLE_DEVICES", "") in ("", "void"):
        return
    driver = [path for pattern in DRIVER_FILES for path in Path("/").glob(pattern)]
    spec["mounts"] += [
        {"source": str(path), "destination": str(path), "type": "bind", "options": ["bind", "ro"]} for path in driver
    ]
    config.write_text(json.dumps(spec))


def main(arguments: list[str]) -> None:
    if "create" in arguments and "--bundle" in arguments:
        inject_driver(Path(arguments[arguments.index("--bundle") + 1]) / "config.json")
    os.execvp("runc", ["runc", *arguments])


if __name__ == "__main__":
    main(sys.argv[1:])
