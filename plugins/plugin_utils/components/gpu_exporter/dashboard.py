"""The Grafana dashboard: its panels as a table, and the layout that Grafana wants spelled out."""

from __future__ import annotations

from typing import Any, NamedTuple

_GRID_WIDTH = 24
_DATA_SOURCE = {"type": "prometheus", "uid": "${datasource}"}
_HOST = '{hostname=~"$machine"}'
_NODE = '{node=~"$machine"}'
_CARD = "hostname, pci_address"
_VRAM = 'region="vram"'
_GPU = "{{hostname}} {{pci_address}}"
_JOULES_PER_KILOWATT_HOUR = "3.6e6"


class Panel(NamedTuple):
    title: str
    kind: str
    query: str
    unit: str = "short"
    legend: str = _GPU


def _gpu(name: str, *matchers: str) -> str:
    """A series that every vendor has, on the chosen machines."""
    return f"metalwake_gpu_{name}{{" + ",".join(['hostname=~"$machine"', *matchers]) + "}"


_POD = "{{namespace}}/{{pod}} on " + _GPU
_SAVED = f"metalwake_machine_energy_saved_joules_total{_NODE}"

# Each section is rows of panels that share the width.
_SECTIONS = {
    "Overview": [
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
            Panel(
                "Machines asleep",
                "stat",
                'sum(metalwake_machine_state{node=~"$machine",state="asleep"} or 0 * metalwake_machine_state)',
            ),
            Panel("Energy saved", "stat", f"sum(increase({_SAVED}[$__range])) / {_JOULES_PER_KILOWATT_HOUR}", "kwatth"),
        ]
    ],
    "GPUs": [
        [
            Panel("Utilization", "timeseries", _gpu("utilization_percent"), "percent"),
            Panel("Engines", "timeseries", _gpu("engine_utilization_percent"), "percent", _GPU + " {{engine}}"),
        ],
        [
            Panel(
                "Memory in use",
                "timeseries",
                _gpu("memory_used_bytes", _VRAM) + " / metalwake_gpu_memory_total_bytes",
                "percentunit",
            ),
            # Intel's GPUs tell no total.
            Panel("Memory by region", "timeseries", _gpu("memory_used_bytes"), "bytes", _GPU + " {{region}}"),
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
            Panel("Memory errors", "timeseries", _gpu("ecc_errors_total"), legend=_GPU + " {{type}}"),
            Panel("PCIe errors", "timeseries", _gpu("pcie_errors_total"), legend=_GPU + " {{type}}"),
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
    "Sleep": [
        [
            Panel(
                "Machines by state",
                "timeseries",
                f"sum by (state) (metalwake_machine_state{_NODE})",
                legend="{{state}}",
            ),
            Panel(
                "Time asleep",
                "table",
                f"sum by (node) (increase(metalwake_machine_asleep_seconds_total{_NODE}[$__range]))",
                "s",
            ),
            Panel("Power saved", "timeseries", f"sum by (node) (rate({_SAVED}[$__rate_interval]))", "watt", "{{node}}"),
        ]
    ],
}


def _panel(panel: Panel) -> dict[str, Any]:
    target = {"refId": "A", "expr": panel.query, "instant": panel.kind != "timeseries"}
    own: dict[str, Any] = {}
    if panel.kind == "table":
        target["format"] = "table"
        own["transformations"] = [{"id": "organize", "options": {"excludeByName": {"Time": True}}}]
    elif panel.kind == "timeseries":
        target["legendFormat"] = panel.legend
    else:
        # Grafana would colour any value above 80 red.
        own["options"] = {"colorMode": "none"}
    # A table's unit goes on its value alone, or Grafana would show a PID as bytes.
    unit = {"matcher": {"id": "byType", "options": "number"}, "properties": [{"id": "unit", "value": panel.unit}]}
    return {
        "type": panel.kind,
        "title": panel.title,
        "datasource": _DATA_SOURCE,
        "targets": [target],
        "fieldConfig": {"defaults": {}, "overrides": [unit]},
        **own,
    }


def build_dashboard() -> dict[str, Any]:
    panels: list[dict[str, Any]] = []
    top = 0
    for title, rows in _SECTIONS.items():
        panels.append({"type": "row", "title": title, "gridPos": {"x": 0, "y": top, "w": _GRID_WIDTH, "h": 1}})
        top += 1
        for row in rows:
            width, height = _GRID_WIDTH // len(row), 4 if row[0].kind == "stat" else 8
            for place, panel in enumerate(row):
                panels.append({**_panel(panel), "gridPos": {"x": place * width, "y": top, "w": width, "h": height}})
            top += height
    machine = {
        "name": "machine",
        "type": "query",
        "datasource": _DATA_SOURCE,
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
        "templating": {"list": [{"name": "datasource", "type": "datasource", "query": "prometheus"}, machine]},
        "panels": [{"id": number, **panel} for number, panel in enumerate(panels, start=1)],
    }
