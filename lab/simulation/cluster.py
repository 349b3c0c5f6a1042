"""Stands in for the API server, in memory: Nodes, Leases and pods, with versions, preconditions and a watch."""

from __future__ import annotations

import builtins
import itertools
from collections.abc import Callable, Mapping

from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.client import (
    POD,
    ApiError,
    Cluster,
    Kind,
    Object,
    Unreachable,
)


def merged(base: Object, patch: Object) -> Object:
    """A JSON merge patch. Nothing is changed in place, so an object that was read stays as it was."""
    result = dict(base)
    for key, value in patch.items():
        if value is None:
            result.pop(key, None)
        else:
            result[key] = merged(base.get(key, {}), value) if isinstance(value, dict) else value
    return result


class SimulatedApi:
    def __init__(self) -> None:
        self.up = True
        self.objects: dict[str, dict[str, Object]] = {"nodes": {}, "leases": {}}
        self.pods: dict[str, str] = {}
        """The name of the one pod that a Node can hold, by Node."""
        self.protected: set[str] = set()
        """The Nodes whose pod may not be evicted."""
        self.events: list[tuple[str, str, Object]] = []
        self.unwritable: set[str] = set()
        self._versions = itertools.count(1)

    def put(self, plural: str, obj: Object) -> Object:
        version = str(next(self._versions))
        obj = {**obj, "metadata": {"uid": version, "namespace": "", **obj["metadata"], "resourceVersion": version}}
        self.objects[plural][obj["metadata"]["name"]] = obj
        self.events.append(("MODIFIED", plural, obj))
        return obj

    def delete(self, plural: str, name: str) -> None:
        self.events.append(("DELETED", plural, self.put(plural, self.objects[plural][name])))
        del self.events[-2], self.objects[plural][name]

    def answer(self, method: str, path: str, body: Object) -> Object:
        parts = path.split("/")
        if parts[-1] == "eviction":
            if any(self.pods.get(node) == parts[-2] for node in self.protected):
                raise ApiError(429, "its disruption budget forbids it")
            self.pods = {node: pod for node, pod in self.pods.items() if pod != parts[-2]}
            return {}
        plural = "nodes" if "nodes" in parts else "leases"
        name = body["metadata"]["name"] if method == "POST" else parts[parts.index(plural) + 1]
        found = self.objects[plural].get(name)
        if method != "GET" and name in self.unwritable:
            raise ApiError(403, "a webhook denies it")
        if method == "POST":
            if found:
                raise ApiError(409, "it exists")
            return self.put(plural, body)
        if found is None:
            raise ApiError(404, "not found")
        expected = (body.get("metadata") or body.get("preconditions") or {}).get("resourceVersion")
        if expected not in (None, found["metadata"]["resourceVersion"]):
            raise ApiError(409, "it has changed")
        if method == "DELETE":
            self.delete(plural, name)
        return self.put(plural, merged(found, body)) if method == "PATCH" else found


class SimulatedClient(Cluster):
    def __init__(self, api: SimulatedApi, before_each_call: Callable[[], None] = lambda: None) -> None:
        self._api, self._before_each_call = api, before_each_call
        self.loses_replies = False

    def request(
        self,
        method: str,
        path: str,
        *,
        query: Mapping[str, object] | None = None,
        body: object = None,
        content_type: str = "",
        timeout: float = 0,
    ) -> Object:
        self._reach()
        answer = self._api.answer(method, path, body if isinstance(body, dict) else {})
        if self.loses_replies and method != "GET":
            raise Unreachable("the reply was lost")
        return answer

    def list(
        self, kind: Kind, namespace: str | None = None, *, labels: str = "", fields: str = ""
    ) -> builtins.list[Object]:
        self._reach()
        pod = self._api.pods.get(fields.partition("=")[2]) if kind is POD else None
        return [{"metadata": {"name": pod, "namespace": "default", "uid": pod}}] if pod else []

    def _reach(self) -> None:
        self._before_each_call()
        if not self._api.up:
            raise Unreachable("no API")
