"""The Grafana dashboard: its panels as a table, and the layout that Grafana wants spelled out."""

from __future__ import annotations

from typing import Any, NamedTuple

_GRID_WIDTH = 24
_DATA_SOURCE = {"type": "prometheus", "uid": "${datasource}"}
_HOST = '{hostname=~"$machine"}'
_NODE = '{node=~"$machine"}'
_GPU = "{{hostname}} GPU {{gpu_id}}"
_JOULES_PER_KILOWATT_HOUR = "3.6e6"


class Panel(NamedTuple):
    title: str
    kind: str
    query: str
    unit: str = "short"
    legend: str = _GPU


_HELD_BY_POD = (
    f"max by (namespace, pod, hostname, gpu_id) (nvidia_gpu_allocation{_HOST})"
    " * on (hostname, gpu_id) group_left max by (hostname, gpu_id) "
)
_POD = "{{namespace}}/{{pod}} on " + _GPU
_SAVED = f"metalwake_machine_energy_saved_joules_total{_NODE}"

# Each section is rows of panels that share the width.
_SECTIONS = {
    "Overview": [
        [
            Panel("GPUs up", "stat", f"sum(nvidia_gpu_up{_HOST})"),
            Panel("GPUs down", "stat", f"sum(1 - nvidia_gpu_up{_HOST})"),
            Panel(
                "GPUs held by pods",
                "stat",
                f"count(count by (gpu_uuid) (nvidia_gpu_allocation{_HOST}))"
                " or 0 * max(nvidia_gpu_exporter_attribution_success == 1)",
            ),
            Panel("GPU power", "stat", f"sum(nvidia_gpu_power_watts{_HOST})", "watt"),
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
            Panel("Utilization", "timeseries", f"nvidia_gpu_utilization_percent{_HOST}", "percent"),
            Panel(
                "Memory in use",
                "timeseries",
                f"nvidia_gpu_memory_used_bytes{_HOST} / nvidia_gpu_memory_total_bytes",
                "percentunit",
            ),
        ],
        [
            Panel("Temperature", "timeseries", f"nvidia_gpu_temperature_celsius{_HOST}", "celsius"),
            Panel("Power", "timeseries", f"nvidia_gpu_power_watts{_HOST}", "watt"),
            Panel("SM clock", "timeseries", 'nvidia_gpu_clock_hertz{hostname=~"$machine",clock="sm"}', "hertz"),
        ],
    ],
    "Health": [
        [
            Panel(
                "GPU states",
                "table",
                f"max by (hostname, gpu_id, gpu_name, driver_version, state) (nvidia_gpu_info{_HOST})",
            ),
            Panel(
                "Node conditions (1 is a problem)",
                "timeseries",
                'max by (node, type) (problem_gauge{node=~"$machine",type=~"GPU.+"})',
                legend="{{node}} {{type}}",
            ),
        ],
        [
            Panel("XID events", "timeseries", f"nvidia_gpu_xid_errors_total{_HOST}", legend=_GPU + " XID {{xid}}"),
            Panel("Memory errors", "timeseries", f"nvidia_gpu_ecc_errors_total{_HOST}", legend=_GPU + " {{type}}"),
            Panel(
                "GPUs held back, by reason",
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
                f"count by (namespace, pod, container, hostname, gpu_id, resource) (nvidia_gpu_allocation{_HOST})",
            ),
            Panel(
                "Largest processes",
                "table",
                f"topk(20, max by (hostname, gpu_id, pid, user, command) (nvidia_gpu_process_memory_bytes{_HOST}))",
                "bytes",
            ),
        ],
        [
            Panel(
                "Utilization of each pod's GPUs",
                "timeseries",
                _HELD_BY_POD + "(nvidia_gpu_utilization_percent)",
                "percent",
                _POD,
            ),
            Panel(
                "Memory in use on each pod's GPUs",
                "timeseries",
                _HELD_BY_POD + "(nvidia_gpu_memory_used_bytes)",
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
        "query": "label_values(nvidia_gpu_exporter_collection_success, hostname)",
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
