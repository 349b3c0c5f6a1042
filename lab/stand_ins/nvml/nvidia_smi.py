#!/usr/bin/env python3
"""A stand-in for nvidia-smi's CSV queries, on the scenario file that the NVML stand-in reads. It is copied alone."""

from __future__ import annotations

import argparse
import os
import sys
import time
from pathlib import Path

MIB = 2**20
# Field to the scenario's key, its divisor and its unit. Text has no divisor.
FIELDS = {
    "index": ("index", 0, ""),
    "uuid": ("uuid", 0, ""),
    "gpu_uuid": ("uuid", 0, ""),
    "name": ("name", 0, ""),
    "pci.bus_id": ("bus_id", 0, ""),
    "driver_version": ("version", 0, ""),
    "temperature.gpu": ("temperature", 1, ""),
    "temperature.memory": ("memory_temperature", 1, ""),
    "utilization.gpu": ("utilization", 1, " %"),
    "utilization.memory": ("memory_utilization", 1, " %"),
    "memory.total": ("memory_total", MIB, " MiB"),
    "memory.used": ("memory_used", MIB, " MiB"),
    "memory.free": ("memory_free", MIB, " MiB"),
    "power.draw": ("power_milliwatts", 1000, " W"),
    "enforced.power.limit": ("power_limit_milliwatts", 1000, " W"),
    "clocks.gr": ("graphics_clock_mhz", 1, " MHz"),
    "clocks.sm": ("sm_clock_mhz", 1, " MHz"),
    "clocks.mem": ("memory_clock_mhz", 1, " MHz"),
    "fan.speed": ("fan_speed", 1, " %"),
    "clocks_throttle_reasons.active": ("clock_mask", 0, ""),
    "ecc.errors.corrected.volatile.total": ("ecc_corrected", 1, ""),
    "ecc.errors.uncorrected.volatile.total": ("ecc_uncorrected", 1, ""),
    "ecc.errors.corrected.aggregate.total": ("ecc_corrected_lifetime", 1, ""),
    "ecc.errors.uncorrected.aggregate.total": ("ecc_uncorrected_lifetime", 1, ""),
    "pcie.link.gen.current": ("pcie_generation", 1, ""),
    "pcie.link.width.current": ("pcie_width", 1, ""),
    "pid": ("pid", 1, ""),
    "used_memory": ("process_memory", MIB, " MiB"),
}


def section(owner: str) -> dict[str, str]:
    """The keys of "driver" or of one GPU, once it has stopped hanging."""
    path = Path(os.environ.get("NVML_SCENARIO", "/run/nvml/scenario"))
    while path.exists():
        lines = [
            line.removeprefix(f"{owner}.") for line in path.read_text().splitlines() if line.startswith(f"{owner}.")
        ]
        keys = dict(line.split("=", 1) for line in lines)
        if int(keys.get("crash") or 0):
            sys.exit(255)
        if not int(keys.get("hang") or 0):
            return keys
        time.sleep(0.02)
    return {"error": "9"}


def with_derived_keys(gpu: dict[str, str]) -> dict[str, str]:
    derived = {"bus_id": "0000" + gpu["pci_address"].upper()}
    if gpu.get("memory_total", "").isdigit():
        derived["memory_free"] = str(int(gpu["memory_total"]) - int(gpu["memory_used"]) - int(gpu["memory_reserved"]))
    else:
        derived["memory_used"] = derived["memory_free"] = gpu.get("memory_total", "")
    if gpu.get("clock_events", "").isdigit():
        derived["clock_mask"] = f"0x{int(gpu['clock_events']):016X}"
    return gpu | derived


def cell(row: dict[str, str], field: str, units: bool) -> str:
    key, divisor, unit = FIELDS[field]
    value = row.get(key, "")
    if value in ("", "-1") or value.startswith("!"):
        return "[Insufficient Permissions]" if value == "!4" else "[N/A]"
    if divisor:
        value = f"{int(value) / divisor:.2f}" if divisor == 1000 else str(int(value) // divisor)
    return value + (unit if units else "")


def process_rows(gpus: list[dict[str, str]]) -> list[dict[str, str]]:
    entries = [(gpu, entry.split(":")) for gpu in gpus for entry in gpu.get("processes", "").split() if ":" in entry]
    return [gpu | {"pid": pid, "process_memory": used} for gpu, (pid, used) in entries]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-L", "--list-gpus", action="store_true")
    parser.add_argument("--query-gpu")
    parser.add_argument("--query-compute-apps")
    parser.add_argument("--format", default="csv")
    parser.add_argument("-i", "--id", type=int)
    options = parser.parse_args()
    fields = (options.query_gpu or options.query_compute_apps or "index").split(",")
    if unknown := [field for field in fields if field not in FIELDS]:
        print(f'Field "{unknown[0]}" is not a valid field to query.')
        return 2
    driver = section("driver")
    if status := int(driver.get("error") or 0):
        print(f"Failed to initialize NVML: stand-in error {status}")
        return min(status, 255)
    gpus = []
    indexes = [index for index in range(int(driver["count"])) if options.id in (None, index)]
    if not indexes:
        print("No devices were found")
        return 6
    for index in indexes:
        gpu = section(f"gpu{index}") | {"index": str(index), "version": driver["version"]}
        error = int(gpu.get("error") or 0)
        if error and int(driver["version"].partition(".")[0]) < 565:
            print(f"Unable to determine the device handle for GPU{gpu['pci_address']}: error {error}")
            return min(error, 255)
        if error:
            print(f"Unable to determine the device handle for GPU{index}: {gpu['pci_address']}: error {error}")
            status = min(error, 255)
        else:
            gpus.append(with_derived_keys(gpu))
    if not (options.query_gpu or options.query_compute_apps):
        print(*(f"GPU {gpu['index']}: {gpu['name']} (UUID: {gpu['uuid']})" for gpu in gpus), sep="\n")
        return status
    if "noheader" not in options.format:
        print(", ".join(fields))
    for row in gpus if options.query_gpu else process_rows(gpus):
        print(", ".join(cell(row, field, "nounits" not in options.format) for field in fields))
    return status


if __name__ == "__main__":
    sys.exit(main())
