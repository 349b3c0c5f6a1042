"""Keeps the GPU fault taint in step with the Node conditions.

One pod does this for the whole cluster, so that the pods on GPU nodes need no right to edit Nodes.
"""

from __future__ import annotations

import argparse
import logging
import signal
import sys
import time

from ...plugins.module_utils.cluster.client import NODE, Cluster, Object
from ...plugins.module_utils.cluster.credentials import connect
from ...plugins.module_utils.cluster.nodes import edit_node
from ...plugins.module_utils.errors import MetalwakeError
from ...plugins.module_utils.gpu_health.taint import is_tainted, set_taint, should_be_tainted

_RETRY_SECONDS = 3

log = logging.getLogger(__name__)


def _reconcile(cluster: Cluster, node: Object) -> None:
    if should_be_tainted(node) != is_tainted(node):
        name = node["metadata"]["name"]
        edited = edit_node(cluster, name, lambda fresh: set_taint(fresh, should_be_tainted(fresh)))
        log.info("%s is %s", name, "tainted" if is_tainted(edited) else "no longer tainted")


def run(cluster: Cluster) -> None:
    while True:
        try:
            for change, node in cluster.follow(NODE):
                if change in ("ADDED", "MODIFIED"):
                    _reconcile(cluster, node)
        except MetalwakeError as error:
            log.warning("%s Trying again.", error)
            time.sleep(_RETRY_SECONDS)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kubeconfig", help="default: the pod's own account")
    arguments = parser.parse_args()
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    # As a container's first process, we would otherwise ignore it.
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit())
    try:
        run(connect(arguments.kubeconfig, retry_seconds=0))
    except MetalwakeError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
