"""Records each node's GPU faults, and can keep the GPU fault taint in step with them.

One pod does this for the whole cluster, so that the pods on GPU nodes need no right to write.
"""

from __future__ import annotations

import argparse
import logging
import signal
import sys
import threading
import time
from collections.abc import Callable, Sequence
from functools import partial

from ...plugins.module_utils.cluster.client import NODE, Cluster, Object
from ...plugins.module_utils.cluster.credentials import connect
from ...plugins.module_utils.cluster.nodes import condition, edit_node, is_ready, taints
from ...plugins.module_utils.errors import MetalwakeError
from ...plugins.module_utils.gpu_health.conditions import FAULT_TYPES
from ...plugins.module_utils.gpu_health.faults import boot_id_of
from ...plugins.module_utils.gpu_health.history import FaultHistory
from ...plugins.module_utils.gpu_health.taint import is_tainted, set_taint, should_be_tainted
from ...plugins.module_utils.names import DEFAULT_NAMESPACE

_RETRY_SECONDS = 3
_LONGEST_RETRY_SECONDS = 60
_REVISIT_SECONDS = 30

log = logging.getLogger(__name__)


class Chore:
    """Does one thing for each Node that changes, on a thread of its own.

    A failure for one Node delays no other. `work` returns whether that Node needs another look later.
    """

    def __init__(self, work: Callable[[Object], bool]) -> None:
        self._work = work
        self._changed = threading.Condition()
        self._nodes: dict[str, Object] = {}
        self._due: dict[str, float] = {}
        self._pauses: dict[str, float] = {}
        self.thread = threading.Thread(target=self._run, daemon=True)

    def offer(self, node: Object) -> None:
        name = node["metadata"]["name"]
        with self._changed:
            self._nodes[name], self._due[name] = node, time.monotonic()
            self._changed.notify()

    def forget(self, name: str) -> None:
        with self._changed:
            for known in (self._nodes, self._due, self._pauses):
                known.pop(name, None)

    def _run(self) -> None:
        while True:
            name, node = self._next()
            try:
                pause, failed = _REVISIT_SECONDS if self._work(node) else 0.0, False
            except MetalwakeError as error:
                pause, failed = min(2 * self._pauses.get(name, 0) or _RETRY_SECONDS, _LONGEST_RETRY_SECONDS), True
                log.warning("%s: %s Trying again in %g s.", name, error, pause)
            with self._changed:
                if name in self._nodes:
                    self._pauses[name] = pause if failed else 0
                    if pause:
                        self._due.setdefault(name, time.monotonic() + pause)

    def _next(self) -> tuple[str, Object]:
        with self._changed:
            while True:
                name = min(self._due, key=self._due.__getitem__, default=None)
                wait = self._due[name] - time.monotonic() if name else None
                if name and wait is not None and wait <= 0:
                    del self._due[name]
                    return name, self._nodes[name]
                self._changed.wait(wait)


def keep_taint(cluster: Cluster, node: Object) -> bool:
    if should_be_tainted(node) != is_tainted(node):
        name = node["metadata"]["name"]
        edited = edit_node(cluster, name, lambda fresh: set_taint(fresh, should_be_tainted(fresh)))
        log.info("%s is %s", name, "tainted" if is_tainted(edited) else "no longer tainted")
    return False


def keep_history(history: FaultHistory, node: Object) -> bool:
    """While a fault stands, its evidence or its Event may still be missing."""
    statuses = {condition(node, kind).get("status") for kind in FAULT_TYPES}
    if statuses != {None}:
        history.note(node, time.time())
    return "True" in statuses


def _essentials(node: Object) -> Object:
    """The Node without what every heartbeat changes, and small enough to keep for each Node."""
    kept = ("type", "status", "message", "lastTransitionTime")
    reported = filter(None, (condition(node, kind) for kind in FAULT_TYPES))
    conditions = [{key: value for key, value in one.items() if key in kept} for one in reported]
    return {
        "metadata": {"name": node["metadata"]["name"], "uid": node["metadata"]["uid"]},
        "spec": {"taints": taints(node)},
        "status": {
            "conditions": [*conditions, {"type": "Ready", "status": str(is_ready(node))}],
            "nodeInfo": {"bootID": boot_id_of(node)},
        },
    }


def _watch(cluster: Cluster, chores: Sequence[Chore]) -> None:
    known: dict[str, Object] = {}
    while True:
        try:
            listed = set()
            for change, node in cluster.follow(NODE):
                if change in ("ADDED", "MODIFIED"):
                    name, essentials = node["metadata"]["name"], _essentials(node)
                    listed.add(name)
                    if known.get(name) != essentials:
                        known[name] = essentials
                        metadata = {**essentials["metadata"], "resourceVersion": node["metadata"]["resourceVersion"]}
                        for chore in chores:
                            chore.offer({**essentials, "metadata": metadata})
                    continue
                for name in known.keys() - listed if change == "SYNCED" else [node["metadata"]["name"]]:
                    known.pop(name, None)
                    for chore in chores:
                        chore.forget(name)
        except MetalwakeError as error:
            log.warning("%s Trying again.", error)
            time.sleep(_RETRY_SECONDS)


def serve(kubeconfig: str | None, *, taint: bool, namespace: str | None) -> None:
    """With no namespace, it keeps no history."""
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    # As a container's first process, we would otherwise ignore SIGTERM.
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit())
    try:
        cluster = connect(kubeconfig, retry_seconds=0)
    except MetalwakeError as error:
        sys.exit(str(error))
    chores = [Chore(partial(keep_taint, cluster))] if taint else []
    chores += [Chore(partial(keep_history, FaultHistory(cluster, namespace)))] if namespace else []
    threads = [threading.Thread(target=_watch, args=(cluster, chores), daemon=True), *(one.thread for one in chores)]
    for thread in threads:
        thread.start()
    while all(thread.is_alive() for thread in threads):
        time.sleep(1)
    sys.exit("A thread has stopped. The lines above say why.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kubeconfig", help="default: the pod's own account")
    parser.add_argument(
        "--namespace",
        default=DEFAULT_NAMESPACE,
        help="the namespace of the health daemons and the fault history (%(default)s)",
    )
    parser.add_argument("--taint", action="store_true", help="also taint a node while it has a fault")
    arguments = parser.parse_args()
    serve(arguments.kubeconfig, taint=arguments.taint, namespace=arguments.namespace)


if __name__ == "__main__":
    main()
