"""Debian's Prometheus and promtool on what the exporter serves."""

import os
import re
from pathlib import Path

import pytest
import yaml
from prometheus_client import CollectorRegistry, Gauge, start_http_server

from ansible_collections.metalwake.k8s.plugins.plugin_utils.components.gpu_exporter import ALERTS
from lab.host import CHECKOUT, eventually
from lab.stand_ins.drm import ARC_I915, RADEON
from lab.stand_ins.nvml.scenario import GIB, ScenarioFile, consumer, data_centre, mig, processes, uuid
from tests.exporter_support import dashboard_queries, manual_queries, prometheus, promtool

RULE_TESTS = Path(__file__).with_name("alerts_test.yml")


@pytest.fixture
def everything(nvml, exporter, kubelet):
    """An exporter that serves every family it has."""
    pages = {"retired_pages_single_bit": 1, "retired_pages_double_bit": 0, "retired_pages_pending": 0}
    busy = data_centre(0, temperature=60, utilization=90, memory_used=20 * GIB, **pages)
    idle = consumer(1, temperature=40, utilization=0, memory_used=12 * GIB)
    nvml.play(busy | {"processes": processes({os.getpid(): 19 * GIB, os.getppid(): GIB})}, idle, mig(2, temperature=50))
    kubelet.give("trainer", "nvidia.com/gpu", uuid(0))
    kubelet.give("notebook", "nvidia.com/gpu", uuid(1))
    running = exporter("--later-names", kubelet.flag)
    running.until("nvidia_gpu_allocation", [1, 1])
    nvml.xid(0, 79)
    running.until("nvidia_gpu_xid_errors_total")
    return running


@pytest.fixture
def homelab(exporter, host):
    """An exporter on Intel and AMD GPUs, which serves every family that they have."""
    arc, radeon = host.plug(ARC_I915), host.plug(RADEON)
    host.start(7, "jellyfin").use(arc, 1, "resident-local0: 5 MiB", "engine-video: 9 ns")
    host.start(8, "ollama")
    radeon.compute(8, GIB, compute_units=60)
    running = exporter(f"--root={host.root}", "--vendors=amd,intel", hostname="node-d")
    running.until("metalwake_gpu_engine_utilization_percent", [0], engine="video")
    return running


@pytest.fixture
def neighbours():
    """Stands in for the detector's series. The lab's test uses the real ones."""
    registry = CollectorRegistry()
    Gauge("problem_gauge", "", ["node", "type"], registry=registry).labels("node-a", "GPUDegraded").set(0)
    server, _thread = start_http_server(0, "127.0.0.1", registry)
    yield f"127.0.0.1:{server.server_port}"
    server.shutdown()
    server.server_close()


def test_promtool_objects_only_to_an_inherited_name_and_the_manual_lists_every_name(everything, homelab):
    metrics, others = everything.scrape(), homelab.scrape()
    assert promtool("check", "metrics", stdin=others.text) == (0, "")
    _status, complaints = promtool("check", "metrics", stdin=metrics.text)
    assert [line.split()[0] for line in complaints.splitlines()] == ["nvidia_gpu_process_count"]
    manual = (CHECKOUT / "docs/gpu-metrics.md").read_text()
    names = {re.sub("^(nvidia|metalwake)_gpu_", "", sample.name) for sample in [*metrics.samples, *others.samples]}
    assert {name for name in names if f"`{name}`" not in manual} == set()


def test_queries_of_the_chart_the_manual_and_the_dashboard(everything, homelab, exporter, neighbours, tmp_path):
    other = ScenarioFile(tmp_path / "other")
    other.play(data_centre(7, temperature=70, utilization=30, memory_used=8 * GIB))
    second = exporter(hostname="node-b", NVML_SCENARIO=str(other.path))
    second.until()
    targets = {one.address: {"node": f"node-{n}"} for n, one in zip("abd", (everything, second, homelab), strict=True)}
    with prometheus(tmp_path, {"metalwake-gpu-exporter": targets, "neighbours": {neighbours: {}}}) as server:
        eventually(lambda: len(server.query("sum_over_time(up[1m]) >= 2")) == 4)

        def by(label, query):
            return {labels.get(label): value for labels, value in server.query(query)}

        assert by("hostname", "avg(nvidia_gpu_temperature_celsius)") == {None: 55}
        fullness = by("gpu_uuid", "(nvidia_gpu_memory_used_bytes / nvidia_gpu_memory_total_bytes) * 100")
        assert fullness == {uuid(0): 25, uuid(1): 50, uuid(7): 10}
        assert by("hostname", "avg(nvidia_gpu_utilization_percent) by (hostname)") == {"node-a": 45, "node-b": 30}
        largest = by("pid", "topk(10, nvidia_gpu_process_memory_bytes)")
        assert largest == {str(os.getpid()): 19 * GIB, str(os.getppid()): GIB}
        assert by("hostname", "count(nvidia_gpu_temperature_celsius) by (hostname)") == {"node-a": 3, "node-b": 1}

        panels = dashboard_queries()
        assert manual_queries()
        assert [query for query in [*manual_queries(), *panels.values()] if not server.query(query)] == []
        assert by("pod", panels["Utilization of each pod's GPUs"]) == {"trainer": 90, "notebook": 0}
        for title in ("Utilization", "Memory by region", "Temperature", "Graphics clock"):
            assert by("vendor", panels[title]).keys() == {"nvidia", "intel", "amd"}
        assert by("pod", panels["Each pod's GPU memory"]) == {"jellyfin": 5 * 2**20, "ollama": GIB}
        assert by("pod", panels["Each pod's own use of Intel and AMD engines"]) == {"jellyfin": 0}
        totals = {"GPUs up": 6, "GPUs down": 0, "GPUs held by pods": 2, "GPU power": 381}
        assert {title: server.query(panels[title])[0][1] for title in totals} == totals
        assert eventually(lambda: by("alertname", "ALERTS")) == {"GPUFatalXid": 1}


def test_each_alert_fires_when_it_should_and_only_then():
    assert promtool("check", "rules", str(ALERTS))[0] == 0
    status, output = promtool("test", "rules", str(RULE_TESTS))
    assert status == 0, output
    alerts = [rule["alert"] for group in yaml.safe_load(ALERTS.read_text())["groups"] for rule in group["rules"]]
    assert [alert for alert in alerts if f'alertname="{alert}"' not in RULE_TESTS.read_text()] == []
