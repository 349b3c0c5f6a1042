"""metalwake-exporter: NVIDIA GPU metrics for Prometheus."""

from __future__ import annotations

import logging
import os
import sys
import threading

from ..gpus.readings import DriverState
from ..gpus.sampler import Backend, Sampler
from ..nvml.backend import NvmlBackend
from ..stop_signal import StopSignal
from .options import ExporterOptions, parse_options
from .page import Page
from .server import Server
from .smi import SmiBackend

log = logging.getLogger(__name__)


def _backend(options: ExporterOptions) -> Backend:
    if options.nvidia_smi_path:
        return SmiBackend(options.nvidia_smi_path, options.interval, options.timeout)
    return NvmlBackend(options.interval, options.timeout)


def _supervise(sampler: Sampler, page: Page, stopping: StopSignal) -> str | None:
    """Waits for a signal, or returns why a new process is needed."""
    while not stopping.wait(1):
        if not sampler.alive:
            return "The sampler has stopped."
        if page.driver is DriverState.NO_ACCESS and page.ever_succeeded:
            return "Access to the GPUs was lost. Only a new container gets it back."
    return None


def main() -> None:
    options = parse_options(sys.argv[1:], os.environ)
    logging.basicConfig(level=options.log_level, format="%(asctime)s %(levelname)s %(message)s")
    stopping = StopSignal()
    page = Page(options)
    try:
        server = Server(options.host, options.port, page)
    except OSError as error:
        sys.exit(f"Cannot listen on {options.host} port {options.port}: {error.strerror}. Change --host or --port.")
    log.info("Serving /metrics on %s port %d", options.host, server.server_address[1])
    threading.Thread(target=server.serve_forever, args=(None,), name="http", daemon=True).start()
    with Sampler(_backend(options), page.update, page.count_xid, options.pause_file) as sampler:
        failure = _supervise(sampler, page, stopping)
    sys.exit(failure)


if __name__ == "__main__":
    main()
