"""The Kubernetes API as plain dictionaries.

The `kubernetes` library finds credentials and keeps the TLS connections. Its generated models are left out: they are
slow, and they drop fields that they do not know.
"""

from __future__ import annotations

import builtins
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote, urlencode

from ..errors import MetalwakeError

Object = dict[str, Any]

_CONNECT_SECONDS = 5
_PAGE_SIZE = 250
# A service keeps the memory that its largest page took, and 250 real Nodes take over 20 MiB.
_FOLLOW_PAGE_SIZE = 40
_WATCH_SECONDS = 240


class ApiError(MetalwakeError):
    """The API server answered, and the answer was no."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Unreachable(MetalwakeError):
    """The API server did not answer, or there is none to ask."""


class NoCluster(Unreachable):
    """There is none to ask."""


@dataclass(frozen=True)
class Kind:
    api_version: str
    name: str
    plural: str
    namespaced: bool

    def path(self, name: str | None = None, namespace: str | None = None, subresource: str = "") -> str:
        scope = ["namespaces", namespace] if self.namespaced and namespace else []
        parts = [quote(part, safe="") for part in (*scope, self.plural, name, subresource) if part]
        return "/".join([_group_path(self.api_version), *parts])


NODE = Kind("v1", "Node", "nodes", namespaced=False)
NAMESPACE = Kind("v1", "Namespace", "namespaces", namespaced=False)
POD = Kind("v1", "Pod", "pods", namespaced=True)
EVENT = Kind("v1", "Event", "events", namespaced=True)
CONFIG_MAP = Kind("v1", "ConfigMap", "configmaps", namespaced=True)
SECRET = Kind("v1", "Secret", "secrets", namespaced=True)
DAEMON_SET = Kind("apps/v1", "DaemonSet", "daemonsets", namespaced=True)
DEPLOYMENT = Kind("apps/v1", "Deployment", "deployments", namespaced=True)


def _group_path(api_version: str) -> str:
    return f"/apis/{api_version}" if "/" in api_version else f"/api/{api_version}"


class Cluster:
    """One API server. Safe to share between threads."""

    def __init__(self, configuration: Any) -> None:
        from kubernetes.client.rest import RESTClientObject

        self.url: str = configuration.host.rstrip("/")
        self._configuration = configuration
        self._pool = RESTClientObject(configuration).pool_manager
        self._kinds: dict[str, dict[str, Kind]] = {}

    def request(
        self,
        method: str,
        path: str,
        *,
        query: Mapping[str, object] | None = None,
        body: object = None,
        content_type: str = "application/json",
        timeout: float = 30,
    ) -> Object:
        with self._exchange(method, path, query or {}, body, content_type, timeout) as response:
            answer: Object = json.loads(response.data)
            return answer

    def get(self, kind: Kind, name: str, namespace: str | None = None) -> Object | None:
        try:
            return self.request("GET", kind.path(name, namespace))
        except ApiError as error:
            if error.status == 404:
                return None
            raise

    def list(
        self, kind: Kind, namespace: str | None = None, *, labels: str = "", fields: str = ""
    ) -> builtins.list[Object]:
        return [item for page in self._pages(kind, namespace, labels, fields, _PAGE_SIZE) for item in page["items"]]

    def create(self, kind: Kind, body: Object, namespace: str | None = None) -> Object:
        return self.request("POST", kind.path(namespace=namespace), body=body)

    def patch(
        self, kind: Kind, name: str, merge_patch: Object, namespace: str | None = None, *, subresource: str = ""
    ) -> Object:
        path = kind.path(name, namespace, subresource)
        return self.request("PATCH", path, body=merge_patch, content_type="application/merge-patch+json")

    def apply(self, kind: Kind, body: Object, manager: str, *, dry_run: bool = False) -> Object:
        """Server-side apply, taking back any of our fields that someone else changed."""
        path = kind.path(body["metadata"]["name"], body["metadata"].get("namespace"))
        query = {"fieldManager": manager, "force": "true", "fieldValidation": "Strict", "dryRun": dry_run and "All"}
        return self.request("PATCH", path, query=query, body=body, content_type="application/apply-patch+yaml")

    def delete(self, kind: Kind, name: str, namespace: str | None = None, *, uid: str | None = None) -> None:
        """Delete the object and what it owns. With `uid`, a newer object of the same name is left alone."""
        options = {"propagationPolicy": "Background", "preconditions": {"uid": uid} if uid else {}}
        try:
            self.request("DELETE", kind.path(name, namespace), body=options)
        except ApiError as error:
            if error.status not in (404, 409):
                raise

    def follow(
        self, kind: Kind, namespace: str | None = None, *, labels: str = "", fields: str = ""
    ) -> Iterator[tuple[str, Object]]:
        """Every object as ADDED, then SYNCED, then each change. It ends only by raising; call it again then."""
        version = ""
        for page in self._pages(kind, namespace, labels, fields, _FOLLOW_PAGE_SIZE):
            version = page["metadata"]["resourceVersion"]
            for item in page["items"]:
                yield "ADDED", item
        yield "SYNCED", {}
        query = {"labelSelector": labels, "fieldSelector": fields, "watch": "true", "allowWatchBookmarks": "true"}
        while True:
            window = {**query, "resourceVersion": version, "timeoutSeconds": _WATCH_SECONDS}
            with self._exchange("GET", kind.path(namespace=namespace), window, timeout=_WATCH_SECONDS + 15) as response:
                for line in response:
                    event = json.loads(line)
                    if event["type"] == "ERROR":
                        raise ApiError(event["object"]["code"], event["object"]["message"])
                    version = event["object"]["metadata"]["resourceVersion"]
                    if event["type"] != "BOOKMARK":
                        yield event["type"], event["object"]

    def kinds(self, api_version: str, *, refresh: bool = False) -> Mapping[str, Kind]:
        """The listable kinds that the cluster serves in one API version, by name."""
        if refresh or api_version not in self._kinds:
            try:
                resources = self.request("GET", _group_path(api_version)).get("resources", [])
            except ApiError as error:
                if error.status != 404:
                    raise
                resources = []
            self._kinds[api_version] = {
                resource["kind"]: Kind(api_version, resource["kind"], resource["name"], resource["namespaced"])
                for resource in resources
                if "list" in resource["verbs"]
            }
        return self._kinds[api_version]

    def find_kind(self, group: str, name: str) -> Kind | None:
        """A kind in whichever version of its group serves it."""
        groups = self.request("GET", "/apis")["groups"] if group else []
        versions = [v["groupVersion"] for served in groups if served["name"] == group for v in served["versions"]]
        found = (self.kinds(version).get(name) for version in (versions if group else ["v1"]))
        return next(filter(None, found), None)

    def _pages(self, kind: Kind, namespace: str | None, labels: str, fields: str, size: int) -> Iterator[Object]:
        query = {"labelSelector": labels, "fieldSelector": fields, "limit": size}
        while True:
            page = self.request("GET", kind.path(namespace=namespace), query=query)
            page["items"] = [
                {"apiVersion": kind.api_version, "kind": kind.name, **item} for item in page["items"] or []
            ]
            yield page
            query["continue"] = page["metadata"].get("continue")
            if not query["continue"]:
                return

    @contextmanager
    def _exchange(
        self,
        method: str,
        path: str,
        query: Mapping[str, object],
        body: object = None,
        content_type: str = "application/json",
        timeout: float = 30,
    ) -> Iterator[Any]:
        import urllib3

        headers = {"Accept": "application/json", "Content-Type": content_type, "User-Agent": "metalwake"}
        headers.update((auth["key"], auth["value"]) for auth in self._configuration.auth_settings().values())
        try:
            response = self._pool.request(
                method,
                f"{self.url}{path}?{urlencode({key: value for key, value in query.items() if value})}",
                body=None if body is None else json.dumps(body, ensure_ascii=False).encode(),
                headers=headers,
                timeout=urllib3.Timeout(connect=min(_CONNECT_SECONDS, timeout), read=timeout),
                retries=False,
                preload_content=False,
            )
            with response:
                if response.status >= 300:
                    raise self._refusal(response)
                yield response
        except urllib3.exceptions.SSLError as error:
            raise Unreachable(
                f"No secure connection to the Kubernetes API at {self.url} ({error}). "
                "Check the certificates in the kubeconfig, or K8S_AUTH_SSL_CA_CERT."
            ) from error
        except urllib3.exceptions.HTTPError as error:
            raise Unreachable(
                f"The Kubernetes API at {self.url} does not answer ({error}). "
                "Check that the cluster is up, and that the kubeconfig and context name the right one."
            ) from error

    def _refusal(self, response: Any) -> ApiError:
        if response.status == 401:
            return ApiError(401, f"The Kubernetes API at {self.url} rejects the credentials. Renew them.")
        is_status = response.headers.get("Content-Type", "").startswith("application/json")
        message = json.loads(response.data).get("message") if is_status else None
        return ApiError(response.status, message or f"{self.url} answered {response.status} {response.reason}")
