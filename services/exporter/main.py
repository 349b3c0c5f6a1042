"""metalwake-exporter: GPU metrics for Prometheus."""

from __future__ import annotations

import logging
import os
import sys
import threading
import time
from collections.abc import Sequence
from contextlib import ExitStack

from ..gpus.readings import DriverState
from ..gpus.sampler import Sampler
from ..stop_signal import StopSignal
from .backends import choose
from .options import parse_options
from .page import Page
from .section import Section
from .server import Server

# How long the first scrape may wait for the first readings.
_FIRST_PAGE_SECONDS = 2

log = logging.getLogger(__name__)


def _serve(server: Server, sections: Sequence[Section]) -> None:
    deadline = time.monotonic() + _FIRST_PAGE_SECONDS
    for section in sections:
        section.started.wait(deadline - time.monotonic())
    server.serve_forever(None)  # type: ignore[arg-type]


def _supervise(samplers: Sequence[Sampler], sections: Sequence[Section], stopping: StopSignal) -> str | None:
    """Waits for a signal, or returns why a new process is needed."""
    while not stopping.wait(1):
        if not all(sampler.alive for sampler in samplers):
            return "The sampler has stopped."
        if any(one.driver is DriverState.NO_ACCESS and one.succeeded_at is not None for one in sections):
            return "Access to the GPUs was lost. Only a new container gets it back."
    return None


def main() -> None:
    options = parse_options(sys.argv[1:], os.environ)
    logging.basicConfig(level=options.log_level, format="%(asctime)s %(levelname)s %(message)s")
    stopping = StopSignal()
    chosen = choose(options)
    sections = [section for _backend, section in chosen]
    try:
        server = Server(options.host, options.port, Page(sections))
    except OSError as error:
        sys.exit(f"Cannot listen on {options.host} port {options.port}: {error.strerror}. Change --host or --port.")
    log.info("Serving /metrics on %s port %d", options.host, server.server_address[1])
    threading.Thread(target=_serve, args=(server, sections), name="http", daemon=True).start()
    with ExitStack() as stack:
        samplers = [
            stack.enter_context(Sampler(backend, section.update, section.count_event, options.pause_file))
            for backend, section in chosen
        ]
        failure = _supervise(samplers, sections, stopping)
    sys.exit(failure)


if __name__ == "__main__":
    main()
