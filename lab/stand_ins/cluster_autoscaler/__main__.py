"""A stand-in for Cluster Autoscaler: its flags, its protocol, and those of its habits that a provider must survive."""

from __future__ import annotations

import logging
import signal
import sys
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread

import grpc

from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.credentials import connect
from ansible_collections.metalwake.k8s.plugins.module_utils.errors import MetalwakeError
from lab.stand_ins.cluster_autoscaler.cloud import Cloud
from lab.stand_ins.cluster_autoscaler.flags import parse
from lab.stand_ins.cluster_autoscaler.scale_down import ScaleDown
from lab.stand_ins.cluster_autoscaler.scale_up import ScaleUp
from lab.stand_ins.cluster_autoscaler.snapshot import Snapshot

_log = logging.getLogger(__name__)


class _HealthCheck(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        self.send_response_only(200 if self.path == "/health-check" else 404)
        self.end_headers()


def main() -> None:
    flags = parse()
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")
    _log.info("This is a stand-in for Cluster Autoscaler")
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    host, _, port = flags.address.rpartition(":")
    Thread(target=ThreadingHTTPServer((host, int(port)), _HealthCheck).serve_forever, daemon=True).start()
    cluster, cloud = connect(flags.kubeconfig), Cloud.from_config(Path(flags.cloud_config))
    up, down = ScaleUp(flags, cluster, cloud), ScaleDown(flags, cluster, cloud)
    started = False
    while True:
        try:
            if not started:
                down.strip_taints()
                started = True
            seen = Snapshot(cluster, cloud)
            unready = sum(not seen.is_ready(node) for node in seen.present)
            if unready > max(flags.ok_total_unready_count, len(seen.nodes) * flags.max_total_unready_percentage / 100):
                _log.warning("Cluster is not ready for autoscaling")
            elif not up.give_up(seen) and not up.run(seen):
                down.run(seen, up.last_at)
        except (grpc.RpcError, MetalwakeError) as error:
            _log.warning("The loop was cut short: %s", error.details() if isinstance(error, grpc.RpcError) else error)
        time.sleep(flags.scan_interval)


if __name__ == "__main__":
    main()
