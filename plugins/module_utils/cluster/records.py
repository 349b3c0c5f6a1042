"""What the cluster remembers of each machine, so that nothing depends on a machine being on or on a controller's disk.

One ConfigMap holds one topic for one node, as JSON under the key `record.json`.
"""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Mapping

from ..errors import MetalwakeError
from ..names import RECORD_LABEL
from .client import CONFIG_MAP, Cluster, Object

FORMAT = 1
_KEY = "record.json"


def record_object(topic: str, node_name: str, data: Mapping[str, object]) -> Object:
    record = {"format": FORMAT, "node": node_name, "data": data}
    return {
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"name": f"{topic}.{node_name}", "labels": {RECORD_LABEL: topic}},
        "data": {_KEY: json.dumps(record, indent=1, sort_keys=True) + "\n"},
    }


def read_records(cluster: Cluster, namespace: str) -> dict[str, dict[str, Object]]:
    """Every record, by topic and then by node name. A topic with no record reads as empty."""
    records: dict[str, dict[str, Object]] = defaultdict(dict)
    for config_map in cluster.list(CONFIG_MAP, namespace, labels=RECORD_LABEL):
        where = f"ConfigMap {namespace}/{config_map['metadata']['name']}"
        try:
            record = json.loads(config_map["data"][_KEY])
            if record["format"] > FORMAT:
                raise MetalwakeError(
                    f"{where} has format {record['format']}, written by a newer Metalwake. Upgrade the collection."
                )
            records[config_map["metadata"]["labels"][RECORD_LABEL]][record["node"]] = record["data"]
        except (KeyError, TypeError, ValueError) as error:
            raise MetalwakeError(
                f"{where} is damaged ({error!r}). Delete it, and run site.yml while that machine is on."
            ) from error
    return records
