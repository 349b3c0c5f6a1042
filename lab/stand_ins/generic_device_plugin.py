"""A stand-in for generic-device-plugin. It offers device paths, scanned once, and no USB devices."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import Any

import yaml
from prometheus_client import Gauge, start_http_server

from lab.stand_ins.device_plugin.server import PLUGIN_DIRECTORY, Resource, serve


def _resource(domain: str, device: dict[str, Any]) -> Resource:
    devices = {}
    for number, group in enumerate(device["groups"]):
        matches = [sorted(Path("/").glob(entry["path"].lstrip("/"))) for entry in group.get("paths", [])]
        # The nth device of a group is the nth match of each of its paths.
        for position, paths in enumerate(zip(*matches, strict=False)):
            for copy in range(group.get("count") or 1):
                devices[f"{number}-{position}-{copy}"] = [str(path) for path in paths]
    return Resource(f"{domain}/{device['name']}", devices)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--device", action="append", required=True, type=yaml.safe_load)
    parser.add_argument("--domain", default="devic.es")
    parser.add_argument("--listen", default=":8080")
    parser.add_argument("--log-level")
    parser.add_argument("--plugin-directory", type=Path, default=PLUGIN_DIRECTORY)
    options = parser.parse_args()
    resources = [_resource(options.domain, device) for device in options.device]
    counts = Gauge("generic_device_plugin_devices", "Devices that the plugin offers.", ["resource"])
    for resource in resources:
        counts.labels(resource.name).set(len(resource.devices))
    start_http_server(int(options.listen.rpartition(":")[2]))
    serve(resources, options.plugin_directory)


if __name__ == "__main__":
    main()
