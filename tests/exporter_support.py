"""A real Prometheus on loopback, and the queries that the dashboard and the manual send to it."""

import json
import re
import subprocess
import urllib.parse
import urllib.request
from contextlib import contextmanager
from dataclasses import dataclass

from prometheus_client.parser import text_string_to_metric_families

from ansible_collections.metalwake.k8s.plugins.plugin_utils.components.gpu_exporter import ALERTS
from ansible_collections.metalwake.k8s.plugins.plugin_utils.components.gpu_exporter.dashboard import build_dashboard
from ansible_collections.metalwake.k8s.plugins.plugin_utils.components.gpu_exporter.fleet_panels import FLEET_SECTIONS
from lab import packages
from lab.host import CHECKOUT, eventually

_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))
_GRAFANA_VARIABLES = {"$machine": ".*", "$__range": "1h", "$__rate_interval": "1m"}


def get(url):
    with _DIRECT.open(url, timeout=30) as response:
        return response.read().decode()


class Metrics:
    def __init__(self, text):
        self.text = text
        self.samples = [sample for family in text_string_to_metric_families(text) for sample in family.samples]

    def series(self, name, **labels):
        return [sample for sample in self.samples if sample.name == name and labels.items() <= sample.labels.items()]

    def values(self, name, **labels):
        return [sample.value for sample in self.series(name, **labels)]


def _queries(*, of_fleet):
    fleet = {panel.title for rows in FLEET_SECTIONS.values() for row in rows for panel in row}
    dashboard = build_dashboard()
    typed = {f"${one['name']}": one["query"] for one in dashboard["templating"]["list"] if one["type"] == "textbox"}
    variables = _GRAFANA_VARIABLES | typed
    return {
        panel["title"]: re.sub(r"\$\w+", lambda name: variables[name[0]], target["expr"])
        for panel in dashboard["panels"]
        for target in panel.get("targets", ())
        if (panel["title"] in fleet) == of_fleet
    }


def dashboard_queries():
    """Those of the GPU panels, by title."""
    return _queries(of_fleet=False)


def fleet_queries():
    return _queries(of_fleet=True)


def manual_queries():
    blocks = re.findall(r"```promql\n(.*?)```", (CHECKOUT / "docs/gpu-metrics.md").read_text(), re.DOTALL)
    return [query for block in blocks for query in block.split("\n\n")]


def promtool(*arguments, stdin=""):
    packages.require("prometheus")
    done = subprocess.run(["promtool", *arguments], input=stdin, capture_output=True, text=True, check=False)
    return done.returncode, done.stdout + done.stderr


@dataclass
class Prometheus:
    url: str

    def api(self, path, **query):
        return json.loads(get(f"{self.url}/api/v1/{path}?{urllib.parse.urlencode(query)}"))["data"]

    def query(self, expression):
        """Pairs of labels and value."""
        return [(row["metric"], float(row["value"][1])) for row in self.api("query", query=expression)["result"]]


@contextmanager
def prometheus(directory, jobs):
    """`jobs` maps a job's name to its targets, each a `host:port` with the labels that a ServiceMonitor adds."""
    packages.require("prometheus")
    scrapes = [
        {
            "job_name": job,
            "honor_labels": True,
            "static_configs": [{"targets": [address], "labels": labels} for address, labels in targets.items()],
        }
        for job, targets in jobs.items()
    ]
    timing = {"scrape_interval": "1s", "evaluation_interval": "1s"}
    config, log = directory / "prometheus.yml", directory / "prometheus.log"
    config.write_text(json.dumps({"global": timing, "rule_files": [str(ALERTS)], "scrape_configs": scrapes}))
    flags = [f"--config.file={config}", f"--storage.tsdb.path={directory}/data", "--web.listen-address=127.0.0.1:0"]
    with log.open("w") as output, subprocess.Popen(["prometheus", *flags], stderr=output) as process:
        try:
            eventually(lambda: "Server is ready" in log.read_text())
            yield Prometheus("http://" + re.search(r'"Listening on" address=(\S+)', log.read_text())[1])
        finally:
            process.kill()
