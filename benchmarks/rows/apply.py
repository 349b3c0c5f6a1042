"""Applying all that site.yml installs for four hosts, beside kubernetes.core.k8s. All use server-side apply."""

from __future__ import annotations

import json
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.client import CONFIG_MAP, Cluster, Object
from ansible_collections.metalwake.k8s.plugins.module_utils.names import DEFAULT_NAMESPACE, SET_LABEL
from benchmarks.figure import Figure
from benchmarks.probes import medians, timed
from lab.cache import cached
from lab.host import CHECKOUT, run
from lab.simulated_site import simulated_site

_PINS = Path(__file__).parent.parent / "requirements.txt"


def _install_baseline(folder: Path) -> None:
    options = ("--no-deps", "--no-compile", "--require-hashes", f"--target={folder}")
    run(sys.executable, "-m", "pip", "install", *options, f"--requirement={_PINS}")


def _installed_sets(cluster: Cluster) -> Iterator[tuple[str, list[Object]]]:
    for index in cluster.list(CONFIG_MAP, DEFAULT_NAMESPACE, labels=SET_LABEL):
        if index["metadata"]["name"].startswith("set."):
            members = map(json.loads, index["data"]["members"].splitlines())
            yield index["metadata"]["labels"][SET_LABEL], [_definition(cluster, *member) for member in members]


def _definition(cluster: Cluster, group: str, kind: str, namespace: str, name: str) -> Object:
    served = cluster.find_kind(group, kind)
    assert served, f"The cluster does not serve {kind}."
    live = cluster.request("GET", served.path(name, namespace))
    live.pop("status", None)
    written = ("name", "namespace", "labels", "annotations")
    return {**live, "metadata": {key: value for key, value in live["metadata"].items() if key in written}}


def measure() -> Iterator[Figure]:
    baseline = cached("ansible-package", [_PINS], _install_baseline)
    with simulated_site(4) as site:
        site.environment["ANSIBLE_COLLECTIONS_PATH"] = f"{CHECKOUT / 'collections'}:{baseline}"
        site.environment["PYTHONPATH"] = str(baseline)

        def save(name: str, *documents: object) -> str:
            (site.folder / name).write_text("\n---\n".join(map(json.dumps, documents)))
            return str(site.folder / name)

        def playbook(name: str, tasks: list[Object]) -> Callable[[], str]:
            return partial(site.play, save(name, [{"hosts": "localhost", "gather_facts": False, "tasks": tasks}]))

        def k8s(src: str) -> Object:
            server_side = {"field_manager": "metalwake", "force_conflicts": True}
            return {"kubernetes.core.k8s": {"src": src, "apply": True, "server_side_apply": server_side}}

        def apply(name: str, src: str) -> Object:
            return {"metalwake.k8s.apply": {"name": name, "namespace": DEFAULT_NAMESPACE, "src": src, "wait": False}}

        sets = dict(_installed_sets(site.cluster))
        batches = {name: save(f"{name}.yml", *members) for name, members in sets.items()}
        objects = [member for members in sets.values() for member in members]
        singles = [save(f"object-{number}.yml", member) for number, member in enumerate(objects)]
        ours, batched = medians(
            3,
            playbook("ours.yml", [apply(name, src) for name, src in batches.items()]),
            playbook("batched.yml", [k8s(src) for src in batches.values()]),
        )
        one_by_one = timed(playbook("one-by-one.yml", [k8s(src) for src in singles]))
    yield Figure(f"apply {len(objects)} objects / k8s, a task an object", ours, "s", one_by_one, max_ratio=1 / 5)
    yield Figure(f"the same / k8s, in the same {len(sets)} tasks", ours, "s", batched, max_ratio=1)
