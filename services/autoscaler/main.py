"""Lets Cluster Autoscaler wake and power off physical machines, as its externalgrpc cloud provider."""

from __future__ import annotations

import argparse
import logging
import os
import signal
import sys
from collections.abc import Sequence
from pathlib import Path

from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from prometheus_client import CollectorRegistry, ProcessCollector, start_http_server

from ...plugins.module_utils.autoscaler_config import describe_config, likely_mistakes, load
from ...plugins.module_utils.cluster.credentials import connect
from ...plugins.module_utils.errors import MetalwakeError
from ...plugins.module_utils.power.secrets import secrets_in
from .. import rpc
from .claimants import claimant_loops
from .controller import Controller
from .history import HistoryKeeper
from .listener import Tls, credentials_for, listen, split_address
from .metrics import FleetCollector
from .provider import SERVICE, Provider
from .reporter import Reporter
from .threads import run_forever

_log = logging.getLogger(__name__)


def _arguments(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="metalwake-autoscaler", description=__doc__)
    add = parser.add_argument
    add("--config", type=Path, default=Path("config.yaml"), help="the groups and machines (default: %(default)s)")
    add("--address", default="127.0.0.1:8086", help="HOST:PORT or unix://PATH for gRPC (default: %(default)s)")
    add("--kubeconfig", help="default: KUBECONFIG, ~/.kube/config, or the pod's own account")
    add("--secrets-dir", type=Path, help="holds the keys and passwords that the config names (default: its folder)")
    add("--metrics-address", help="HOST:PORT for Prometheus metrics (default: none)")
    add("--dry-run", action="store_true", help="say what would be woken and powered off, and do neither")
    add("--check-config", action="store_true", help="print the config's groups and machines, and stop")
    add("--tls-cert", type=Path, help="the server's certificate, for mutual TLS")
    add("--tls-key", type=Path, help="its key")
    add("--tls-client-ca", type=Path, help="the authority that signed Cluster Autoscaler's certificate")
    add("--insecure", action="store_true", help="allow plain TCP beyond loopback")
    return parser.parse_args(argv)


def _serve_metrics(address: str, collector: FleetCollector) -> None:
    registry = CollectorRegistry()
    registry.register(collector)
    ProcessCollector(registry=registry)
    host, port = split_address(address)
    try:
        start_http_server(port, host or "0.0.0.0", registry)
    except OSError as error:
        raise MetalwakeError(f"Cannot serve metrics on {address}: {error.strerror}. Choose another port.") from error


def _serve(arguments: argparse.Namespace) -> None:
    config = load(arguments.config)
    config.dry_run |= arguments.dry_run
    for mistake in likely_mistakes(config):
        _log.warning("In the config, %s.", mistake)
    if arguments.check_config:
        print(describe_config(config))
        return
    tls = Tls(arguments.tls_cert, arguments.tls_key, arguments.tls_client_ca)
    credentials = credentials_for(arguments.address, tls, insecure=arguments.insecure)
    # The engine counts only the time in which it sees the cluster, so a wait must not hide inside a request.
    cluster = connect(arguments.kubeconfig, retry_seconds=0)
    reporter = Reporter(cluster)
    secrets = secrets_in(arguments.secrets_dir or arguments.config.parent)
    controller = Controller(config, cluster, secrets, reporter)
    history = HistoryKeeper(controller.fleet, cluster)

    server = listen(arguments.address, credentials)
    rpc.add_service(server, SERVICE, Provider(controller))
    checks = health.HealthServicer()
    health_pb2_grpc.add_HealthServicer_to_server(checks, server)
    checks.set("", health_pb2.HealthCheckResponse.NOT_SERVING)
    if arguments.metrics_address:
        _serve_metrics(
            arguments.metrics_address, FleetCollector(controller.groups, controller.repairs, reporter.failures)
        )
    for stop in (signal.SIGTERM, signal.SIGINT):
        # The state is in the cluster, and every step is safe to cut short. Waiting for a dead BMC would gain nothing.
        signal.signal(stop, lambda *_arguments: os._exit(0))
    loops = (controller.watch_nodes, controller.watch_leases, controller.keep_time, reporter.publish, history.keep)
    for loop in (*loops, *claimant_loops(cluster, controller, reporter)):
        run_forever(loop)
    server.start()
    _log.info("Listening on %s%s", arguments.address, ", as a dry run" if config.dry_run else "")
    controller.synced.wait()
    for service in ("", SERVICE.full_name):
        checks.set(service, health_pb2.HealthCheckResponse.SERVING)
    server.wait_for_termination()


def main(argv: Sequence[str] | None = None) -> None:
    arguments = _arguments(argv)
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    for library in ("paramiko", "redfish"):
        logging.getLogger(library).setLevel(logging.CRITICAL)
    # More requests at once than connections kept is normal here.
    logging.getLogger("urllib3").setLevel(logging.ERROR)
    try:
        _serve(arguments)
    except MetalwakeError as error:
        sys.exit(f"metalwake-autoscaler: {error}")


if __name__ == "__main__":
    main()
