"""One panel of the dashboard, and the same as Grafana wants it spelled out."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

DATA_SOURCE = {"type": "prometheus", "uid": "${datasource}"}
GPU_LEGEND = "{{hostname}} {{pci_address}}"

_OPTIONS = {
    # Grafana would colour any value above 80 red.
    "stat": {"colorMode": "none"},
    "state-timeline": {"showValue": "auto", "perPage": 20},
}


class Panel(NamedTuple):
    title: str
    kind: str
    query: str
    unit: str = "short"
    legend: str = GPU_LEGEND
    mappings: Mapping[str, Mapping[str, str]] = {}
    """For some values, the text and colour to show."""

    @property
    def height(self) -> int:
        return {"stat": 4, "state-timeline": 14}.get(self.kind, 8)

    def spelled_out(self) -> dict[str, Any]:
        target = {"refId": "A", "expr": self.query, "instant": self.kind in ("stat", "table")}
        own: dict[str, Any] = {"options": _OPTIONS[self.kind]} if self.kind in _OPTIONS else {}
        if self.kind == "table":
            target["format"] = "table"
            own["transformations"] = [{"id": "organize", "options": {"excludeByName": {"Time": True}}}]
        elif self.kind != "stat":
            target["legendFormat"] = self.legend
        # With its default colours, Grafana would show thresholds in place of the texts.
        mapped = {"color": {"mode": "fixed"}, "mappings": [{"type": "value", "options": self.mappings}]}
        # A table's unit goes on its value alone, or Grafana would show a PID as bytes.
        unit = {"matcher": {"id": "byType", "options": "number"}, "properties": [{"id": "unit", "value": self.unit}]}
        return {
            "type": self.kind,
            "title": self.title,
            "datasource": DATA_SOURCE,
            "targets": [target],
            "fieldConfig": {"defaults": mapped if self.mappings else {}, "overrides": [unit]},
            **own,
        }
