"""The Grafana dashboard: the GPU panels as a table, and the layout of all."""

from __future__ import annotations

from typing import Any

from .fleet_panels import FLEET_SECTIONS, PRICE_VARIABLE
from .panel import DATA_SOURCE, GPU_LEGEND, Panel

_GRID_WIDTH = 24
_HOST = '{hostname=~"$machine"}'
_CARD = "hostname, pci_address"
_VRAM = 'region="vram"'


def _gpu(name: str, *matchers: str) -> str:
    """A series that every vendor has, on the chosen machines."""
    return f"metalwake_gpu_{name}{{" + ",".join(['hostname=~"$machine"', *matchers]) + "}"


_POD = "{{namespace}}/{{pod}} on " + GPU_LEGEND

# Each section is rows of panels that share the width.
_SECTIONS = {
    "GPUs now": [
        [
            Panel("GPUs up", "stat", f"sum({_gpu('up')})"),
            Panel("GPUs down", "stat", f"sum(1 - {_gpu('up')})"),
            Panel(
                "GPUs held by pods",
                "stat",
                f"count(count by ({_CARD}) ({_gpu('allocation')}))"
                " or 0 * max(metalwake_gpu_exporter_attribution_success == 1)",
            ),
            Panel("GPU power", "stat", f"sum({_gpu('power_watts')})", "watt"),
        ]
    ],
    "GPUs": [
        [
            Panel("Utilization", "timeseries", _gpu("utilization_percent"), "percent"),
            Panel("Engines", "timeseries", _gpu("engine_utilization_percent"), "percent", GPU_LEGEND + " {{engine}}"),
        ],
        [
            Panel(
                "Memory in use",
                "timeseries",
                _gpu("memory_used_bytes", _VRAM) + " / metalwake_gpu_memory_total_bytes",
                "percentunit",
            ),
            # Intel's GPUs do not report their total memory.
            Panel("Memory by region", "timeseries", _gpu("memory_used_bytes"), "bytes", GPU_LEGEND + " {{region}}"),
            Panel("Suspended (1 is asleep)", "timeseries", _gpu("suspended")),
        ],
        [
            Panel("Temperature", "timeseries", _gpu("temperature_celsius", 'sensor="gpu"'), "celsius"),
            Panel("Power", "timeseries", _gpu("power_watts"), "watt"),
            Panel("Graphics clock", "timeseries", _gpu("clock_hertz", 'clock="graphics"'), "hertz"),
        ],
    ],
    "Health": [
        [
            Panel("GPU states", "table", f"max by ({_CARD}, gpu_name, driver, driver_version, state) ({_gpu('info')})"),
            Panel(
                "Node conditions (1 is a problem)",
                "timeseries",
                'max by (node, type) (problem_gauge{node=~"$machine",type=~"GPU.+"})',
                legend="{{node}} {{type}}",
            ),
        ],
        [
            Panel("Memory errors", "timeseries", _gpu("ecc_errors_total"), legend=GPU_LEGEND + " {{type}}"),
            Panel("PCIe errors", "timeseries", _gpu("pcie_errors_total"), legend=GPU_LEGEND + " {{type}}"),
            Panel(
                "NVIDIA XID events",
                "timeseries",
                f"nvidia_gpu_xid_errors_total{_HOST}",
                legend="{{hostname}} GPU {{gpu_id}} XID {{xid}}",
            ),
            Panel(
                "NVIDIA GPUs held back, by reason",
                "timeseries",
                'sum by (reason) (nvidia_gpu_throttle_reason_active{hostname=~"$machine",reason!="idle"})',
                legend="{{reason}}",
            ),
        ],
    ],
    "Who uses what": [
        [
            Panel(
                "Pods that hold a GPU",
                "table",
                f"count by (namespace, pod, container, {_CARD}, resource) ({_gpu('allocation')})",
            ),
            Panel(
                "Largest processes",
                "table",
                f"topk(20, sum by ({_CARD}, pid, user, command, pod) ({_gpu('process_memory_bytes')}))",
                "bytes",
            ),
        ],
        [
            Panel(
                "Utilization of each pod's GPUs",
                "timeseries",
                f"max by (namespace, pod, {_CARD}) ({_gpu('allocation')})"
                f" * on ({_CARD}) group_left max by ({_CARD}) (metalwake_gpu_utilization_percent)",
                "percent",
                _POD,
            ),
            Panel(
                "Each pod's own use of Intel and AMD engines",
                "timeseries",
                f"sum by (namespace, pod, {_CARD}, engine) ({_gpu('pod_engine_utilization_percent')})",
                "percent",
                _POD + " {{engine}}",
            ),
            Panel(
                "Each pod's GPU memory",
                "timeseries",
                f"sum by (namespace, pod, {_CARD}) ({_gpu('pod_memory_bytes')})",
                "bytes",
                _POD,
            ),
        ],
    ],
}


def build_dashboard() -> dict[str, Any]:
    panels: list[dict[str, Any]] = []
    top = 0
    for title, rows in {**FLEET_SECTIONS, **_SECTIONS}.items():
        panels.append({"type": "row", "title": title, "gridPos": {"x": 0, "y": top, "w": _GRID_WIDTH, "h": 1}})
        top += 1
        for row in rows:
            width, height = _GRID_WIDTH // len(row), row[0].height
            for place, panel in enumerate(row):
                panels.append(
                    {**panel.spelled_out(), "gridPos": {"x": place * width, "y": top, "w": width, "h": height}}
                )
            top += height
    machine = {
        "name": "machine",
        "type": "query",
        "datasource": DATA_SOURCE,
        "query": 'label_values({__name__=~"metalwake_gpu_exporter_collection_success|metalwake_machine_state"}, node)',
        "refresh": 2,
        "multi": True,
        "includeAll": True,
        "allValue": ".*",
        "current": {"text": "All", "value": "$__all"},
    }
    return {
        "uid": "metalwake",
        "title": "Metalwake: GPUs and sleeping machines",
        "schemaVersion": 39,
        "time": {"from": "now-24h", "to": "now"},
        "refresh": "1m",
        "templating": {
            "list": [{"name": "datasource", "type": "datasource", "query": "prometheus"}, machine, PRICE_VARIABLE]
        },
        "panels": [{"id": number, **panel} for number, panel in enumerate(panels, start=1)],
    }
