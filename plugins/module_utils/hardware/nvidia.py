"""What NVIDIA's driver adds to the PCI facts."""

from __future__ import annotations

import csv
import importlib.util
import re
import shutil
import subprocess
import sys
from pathlib import Path

from .model import DiscoveredGpu
from .sysfs import is_live, read, read_fields

_DEADLINE_SECONDS = 20
_MIB = 1 << 20
_SMI_QUERY = ["--query-gpu=pci.bus_id,name,uuid,memory.total,driver_version", "--format=csv,noheader,nounits"]
# Prints what that query prints. It runs in a child, because a call into a wedged driver may never return.
_NVML_QUERY = """
import csv, sys, pynvml as n
def ask(call, *arguments):
    try:
        answer = call(*arguments)
    except n.NVMLError:
        return None
    return answer.decode() if isinstance(answer, bytes) else answer
try:
    n.nvmlInit()
except n.NVMLError as error:
    sys.exit(str(error))
for gpu in filter(None, (ask(n.nvmlDeviceGetHandleByIndex, i) for i in range(n.nvmlDeviceGetCount()))):
    pci, memory = ask(n.nvmlDeviceGetPciInfo, gpu), ask(n.nvmlDeviceGetMemoryInfo, gpu)
    if pci:
        csv.writer(sys.stdout).writerow([
            f"{pci.domain:x}:{pci.bus:02x}:{pci.device:02x}.0", ask(n.nvmlDeviceGetName, gpu),
            ask(n.nvmlDeviceGetUUID, gpu), memory and memory.total >> 20, ask(n.nvmlSystemGetDriverVersion)])
n.nvmlShutdown()
"""


def add_details(root: Path, gpus: list[DiscoveredGpu]) -> None:
    """Fill in model, UUID, memory and driver version. What the driver does not tell stays absent."""
    driven = {_slot(gpu["pci_address"]): gpu for gpu in gpus if gpu["driver"] == "nvidia"}
    version = re.search(r"\s(\d+(?:\.\d+){1,2})\s", read(root / "proc/driver/nvidia/version").partition("\n")[0] + " ")
    for gpu in driven.values():
        fields = dict(read_fields(root / "proc/driver/nvidia/gpus" / gpu["pci_address"] / "information"))
        _fill(gpu, fields.get("Model", ""), fields.get("GPU UUID", ""), "", version[1] if version else "")
        if fields.get("GPU Excluded") == "Yes":
            gpu.update({"usable": False, "reason": "The driver excludes it. Take it out of NVreg_ExcludedGpus."})
    if not driven or not is_live(root):
        return
    output, trouble = _ask_driver()
    for row in csv.reader(output.splitlines(), skipinitialspace=True):
        if len(row) == 5 and _slot(row[0]) in driven:
            _fill(driven[_slot(row[0])], *row[1:])
    if trouble:
        for gpu in driven.values():
            gpu["trouble"] = f"The driver does not answer ({trouble}). After a driver upgrade, reboot."


def _slot(pci_address: str) -> str:
    """The same text for the kernel's `0000:0a:00.0` and the driver's `00000000:0A:00.0`."""
    return pci_address.lower().lstrip("0")


def _fill(gpu: DiscoveredGpu, model: str, uuid: str, memory_mib: str, version: str) -> None:
    def known(text: str) -> bool:
        return bool(text) and text != "Unknown" and not any(mark in text for mark in ("?", "[", "N/A"))

    if known(model):
        gpu["model"] = model
    if known(uuid):
        gpu["uuid"] = uuid
    if memory_mib.isdigit():
        gpu["memory_bytes"] = int(memory_mib) * _MIB
    if known(version):
        gpu["driver_version"] = version


def _ask_driver() -> tuple[str, str]:
    """The query's output, and what went wrong. Both are empty on a host with neither pynvml nor nvidia-smi."""
    if importlib.util.find_spec("pynvml"):
        command = [sys.executable, "-c", _NVML_QUERY]
    elif program := shutil.which("nvidia-smi"):
        command = [program, *_SMI_QUERY]
    else:
        return "", ""
    # Not subprocess.run, which would wait for a child that the kernel cannot kill.
    child = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace")
    try:
        output = child.communicate(timeout=_DEADLINE_SECONDS)[0]
    except subprocess.TimeoutExpired:
        child.kill()
        return "", f"no answer in {_DEADLINE_SECONDS} s"
    return output, (output.strip().partition("\n")[0] or f"exit status {child.returncode}") if child.returncode else ""
