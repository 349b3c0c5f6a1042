"""Refusals that pass, and replies that are not the API's."""

import json

import pytest

from ansible_collections.metalwake.k8s.plugins.module_utils.cluster import client as client_module
from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.client import (
    CONFIG_MAP,
    NODE,
    POD,
    ApiError,
    Kind,
    Unreachable,
)
from lab.host import eventually
from tests.api_support import kubeconfig

PAGE = b"<html>Please log in</html>"
NAMED = {"metadata": {"name": "a"}}


class Clock:
    def __init__(self):
        self.pauses = []
        self.sleep = self.pauses.append

    def monotonic(self):
        return sum(self.pauses)


@pytest.fixture
def pauses(monkeypatch):
    monkeypatch.setattr(client_module, "time", clock := Clock())
    return clock.pauses


def refusal(status, retry_after=None):
    return status, {"Retry-After": retry_after} if retry_after else {}, json.dumps({"message": "not now"}).encode()


def test_passing_refusals_are_waited_out(rig, client, pauses):
    rig.replies = [refusal(429, "3"), refusal(500), (502, {}, PAGE), (503, {}, b""), refusal(504, "tomorrow")]
    assert client(kubeconfig()).apply(CONFIG_MAP, NAMED, "test") == {"kind": "Answer"}
    assert pauses == [3, 0.5, 1, 2, 4]


@pytest.mark.parametrize(
    ("reply", "options", "waited"),
    [
        (refusal(429, "1"), {}, 29),
        (refusal(503), {}, 27.75),
        (refusal(429, "3600"), {}, 0),
        (refusal(500), {}, 3.75),
        (refusal(503), {"retry_seconds": 5}, 3.75),
        (refusal(429, "1"), {"retry_seconds": 0}, 0),
        (refusal(501), {}, 0),
        (refusal(403), {}, 0),
    ],
)
def test_a_lasting_refusal_is_reported_within_the_timeout(rig, client, pauses, reply, options, waited):
    rig.replies = [reply] * 50
    with pytest.raises(ApiError, match="not now") as raised:
        client(kubeconfig(), **options).get(NODE, "a")
    assert (raised.value.status, sum(pauses)) == (reply[0], waited)


@pytest.mark.parametrize(
    ("method", "path", "options", "sent_after_429"),
    [
        ("POST", "/events", {"body": {"metadata": {"generateName": "a-"}}}, 2),
        ("PATCH", "/a", {"body": [{"op": "add"}], "content_type": "application/json-patch+json"}, 2),
        ("POST", POD.path("a", "default", "eviction"), {"body": NAMED}, 1),
    ],
)
def test_a_write_that_may_have_been_taken_is_not_repeated(rig, client, pauses, method, path, options, sent_after_429):
    rig.replies = [refusal(429, "1"), refusal(504)]
    with pytest.raises(ApiError):
        client(kubeconfig()).request(method, path, **options)
    assert len(rig.seen) == sent_after_429


@pytest.mark.parametrize(
    ("status", "body", "words"),
    [
        (200, PAGE, "200 OK with a web page"),
        (200, b"", "an empty reply"),
        (200, b'{"kind": "No', "not an API object"),
        (200, b"[]", "not an API object"),
        (200, b"\xff\0", "not an API object"),
        (302, b"", "302 Found"),
        (403, PAGE, "403 Forbidden with a web page"),
        (404, PAGE, "404 Not Found with a web page"),
    ],
)
def test_another_servers_reply_is_named_and_is_no_missing_object(rig, client, status, body, words):
    rig.replies = [(status, {}, body)]
    with pytest.raises(Unreachable, match=f"{words}.*Check the server of the context c"):
        client(kubeconfig()).get(NODE, "a")


@pytest.mark.parametrize(
    "reply",
    [(200, {"Content-Type": "text/html"}, PAGE), *((200, {}, body) for body in (b"", b'{"type": "ADD', b'{"ok": 1}'))],
)
def test_a_watch_ends_with_a_clear_error(rig, client, reply):
    rig.replies = [(200, {}, b'{"items": null, "metadata": {"resourceVersion": "1"}}'), reply]
    with pytest.raises(Unreachable, match="Check the server"):
        list(client(kubeconfig()).follow(NODE))
    assert len(rig.seen) == 2


def test_the_real_servers_verdict_on_a_manifest_is_not_retried(cluster, namespace, pauses):
    wrong = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a", "namespace": namespace}, "dat": {}}
    with pytest.raises(ApiError, match="dat: field not declared"):
        cluster.apply(CONFIG_MAP, wrong, "test")
    assert pauses == []


def test_the_real_servers_dead_add_on_is_not_waited_for(cluster, pauses):
    services = Kind("apiregistration.k8s.io/v1", "APIService", "apiservices", namespaced=False)
    spec = {"group": "dead.test", "version": "v1", "groupPriorityMinimum": 1, "versionPriority": 1}
    spec["service"] = {"name": "gone", "namespace": "default"}
    cluster.create(services, {"metadata": {"name": "v1.dead.test"}, "spec": spec})
    try:
        with pytest.raises(ApiError, match="503"):
            eventually(lambda: cluster.kinds("dead.test/v1", refresh=True), 30, 0.05, what="the add-on's refusal")
    finally:
        cluster.delete(services, "v1.dead.test")
    assert sum(pauses) == 3.75
