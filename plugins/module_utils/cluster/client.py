"""The Kubernetes API as plain dictionaries."""

from __future__ import annotations

import builtins
import json
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, urlencode

from ..errors import MetalwakeError
from .retries import Retries

if TYPE_CHECKING:
    from urllib3 import BaseHTTPResponse

    from .transport import Transport

Object = dict[str, Any]

# A last try with less time than this would hide the server's refusal behind a timeout.
_SHORTEST_TRY_SECONDS = 1
_PAGE_SIZE = 250
# A service keeps the memory that its largest page took, and 250 real Nodes take over 20 MiB.
_FOLLOW_PAGE_SIZE = 40
_WATCH_SECONDS = 240
# The server reads an apply as YAML, which refuses these characters or takes them for line ends. Escaping all that is
# not ASCII would not do: YAML cannot read JSON's escapes for emoji.
_ESCAPES = {code: f"\\u{code:04x}" for code in (*range(0x7F, 0xA0), 0x2028, 0x2029, 0xFFFE, 0xFFFF)}


class ApiError(MetalwakeError):
    """The API server answered, and the answer was no."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Unreachable(MetalwakeError):
    """The API server did not answer, or there is none to ask."""


class NoCluster(Unreachable):
    """No cluster is configured."""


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

    def __init__(self, transport: Transport, retry_seconds: float) -> None:
        self.url = transport.url
        self._transport, self._retry_seconds = transport, retry_seconds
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
            return self._decoded(response, response.data)

    def read_text(self, path: str, query: Mapping[str, object], timeout: float = 30) -> str:
        """Read something that is not an API object, such as a pod's log."""
        with self._exchange("GET", path, query, timeout=timeout) as response:
            return response.data.decode(errors="replace")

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
        """Yield every object as ADDED, then SYNCED, then each change. It ends only by raising; call it again then."""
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
                # The API server streams a watch. A reply that is empty from the start would make this loop spin.
                is_json = response.headers.get("Content-Type", "").startswith("application/json")
                if not is_json or response.headers.get("Content-Length") == "0":
                    raise self._not_the_api(response, response.read(1))
                for line in response:
                    event = self._decoded(response, line)
                    if not {"type", "object"} <= event.keys():
                        raise self._not_the_api(response, line)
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
            if not {"items", "metadata"} <= page.keys():
                raise Unreachable(f"{self.url} gave no list of {kind.plural}. Check that it is a Kubernetes API.")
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
    ) -> Iterator[BaseHTTPResponse]:
        headers = {"Accept": "application/json", "Content-Type": content_type, "User-Agent": "metalwake"}
        target = f"{path}?{urlencode({key: value for key, value in query.items() if value})}"
        payload = None if body is None else json.dumps(body, ensure_ascii=False).translate(_ESCAPES).encode()
        retries, start = Retries(method, path, body, content_type), time.monotonic()
        deadline, last_start = start + timeout, start + min(self._retry_seconds, timeout - _SHORTEST_TRY_SECONDS)
        while True:
            with self._transport.exchange(method, target, headers, payload, timeout) as response:
                if response.status < 300:
                    yield response
                    return
                content = response.data
            refusal = self._refusal(response, content)
            pause = retries.pause_after(response.status, content, response.headers.get("Retry-After", ""))
            if pause is None or (next_start := time.monotonic() + pause) > last_start:
                raise refusal
            time.sleep(pause)
            timeout = deadline - next_start

    def _refusal(self, response: BaseHTTPResponse, content: bytes) -> MetalwakeError:
        status = response.status
        message = self._transport.without_token(str(_object_in(content).get("message") or ""))
        if status == 401:
            message = f"The Kubernetes API at {self.url} rejects the credentials of {self._transport.origin}."
            return ApiError(401, message + (self._plain_http_hint or " Renew them."))
        # Callers take these statuses to mean that an object is absent, forbidden or changed. A gateway's page means no
        # such thing.
        is_page = not content.strip() or content.lstrip().startswith(b"<")
        if status < 400 or (status in (403, 404, 409) and is_page):
            return self._not_the_api(response, content)
        if not message:
            cure = " Try again later." if status == 429 or status >= 500 else self._plain_http_hint
            message = f"{self.url} answered {status} {response.reason}.{cure}"
        return ApiError(status, message)

    @property
    def _plain_http_hint(self) -> str:
        hint = " Its URL is plain HTTP, over which a kubeconfig's credentials are not sent. Try https://."
        return hint if self.url.startswith("http:") else ""

    def _decoded(self, response: BaseHTTPResponse, content: bytes) -> Object:
        if answer := _object_in(content):
            return answer
        raise self._not_the_api(response, content)

    def _not_the_api(self, response: BaseHTTPResponse, content: bytes) -> Unreachable:
        # The content is not quoted: an error page may repeat the request's headers.
        what = {b"": "an empty reply", b"<": "a web page"}.get(
            content.lstrip()[:1], "something that is not an API object"
        )
        return Unreachable(
            f"{self.url} answered {response.status} {response.reason} with {what}. A proxy, a login page or another "
            f"server may be answering in place of the Kubernetes API. Check the server of {self._transport.origin}."
        )


def _object_in(content: bytes) -> Object:
    try:
        found = json.loads(content)
    except (ValueError, RecursionError):
        return {}
    return found if isinstance(found, dict) else {}
