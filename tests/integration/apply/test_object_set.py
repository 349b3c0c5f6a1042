from datetime import UTC, datetime, timedelta
from unittest.mock import Mock

import pytest

from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.client import (
    CONFIG_MAP,
    NAMESPACE,
    NODE,
    SECRET,
    ApiError,
    Unreachable,
)
from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.definitions import read_definitions
from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.node_marks import sync_node_marks
from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.records import read_records, record_object
from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.run_lease import is_running, running
from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.wait import wait_until_ready
from ansible_collections.metalwake.k8s.plugins.module_utils.errors import MetalwakeError
from lab.samples import make_node
from tests.apply_support import actions, config, definition, thing


def test_create_keep_update_prune(sync, cluster, namespace):
    assert actions(sync(config("a", k="1"), config("b"))) == [("created", "a"), ("created", "b")]
    assert actions(sync(config("a", k="1"), config("b"))) == []
    assert actions(sync(config("a", j="ü😀"))) == [("updated", "a"), ("deleted", "b")]
    assert cluster.get(CONFIG_MAP, "a", namespace)["data"] == {"j": "ü😀"}
    assert actions(sync()) == [("deleted", "a")]
    assert cluster.list(CONFIG_MAP, namespace) == []


def test_text_arrives_as_it_was_given(sync):
    text = "a \x7f \x85 \x9b \u2028 \u2029 \ufffe \uffff 😀"
    assert sync(config("a", k=text)).objects[0]["data"] == {"k": text}


def test_drift_is_mended_and_other_peoples_fields_stay(sync, cluster, namespace):
    sync(config("a", k="1"))
    cluster.patch(CONFIG_MAP, "a", {"data": {"k": "2", "theirs": "3"}}, namespace)
    assert actions(sync(config("a", k="1"))) == [("updated", "a")]
    assert cluster.get(CONFIG_MAP, "a", namespace)["data"] == {"k": "1", "theirs": "3"}


def test_it_adopts_nothing_and_then_writes_nothing(sync, cluster, namespace):
    cluster.create(CONFIG_MAP, config("theirs"), namespace)
    sync(config("other-set"), name="other")
    before = cluster.list(CONFIG_MAP, namespace)
    for taken in ("theirs", "other-set"):
        with pytest.raises(MetalwakeError, match=f"not created by the set app: ConfigMap {namespace}/{taken}"):
            sync(config("new"), config(taken))
    assert cluster.list(CONFIG_MAP, namespace) == before


def test_it_prunes_neither_a_replacement_nor_a_copy(sync, cluster, namespace):
    [ours] = sync(config("a")).objects
    cluster.create(CONFIG_MAP, {"metadata": {"name": "copy", "labels": ours["metadata"]["labels"]}}, namespace)
    cluster.delete(CONFIG_MAP, "a", namespace)
    cluster.create(CONFIG_MAP, config("a"), namespace)
    assert actions(sync()) == []
    assert [obj["metadata"]["name"] for obj in cluster.list(CONFIG_MAP, namespace)] == ["a", "copy"]


def test_a_run_that_fails_halfway_leaves_nothing_unprunable(sync):
    with pytest.raises(MetalwakeError, match=r"refuses ConfigMap .*/b.*tpyo"):
        sync(config("a"), thing("ConfigMap", "b", tpyo=1))
    assert actions(sync()) == [("deleted", "a")]


def test_check_mode_on_an_empty_cluster_says_what_the_run_does(sync, cluster, namespace):
    home, group = f"{namespace}-new", f"{namespace}.example.org"
    objects = [thing("Toy", "toy", f"{group}/v1"), config("a"), definition(group), thing("Namespace", home)]
    predicted = actions(sync(*objects, home=home, dry_run=True))
    assert cluster.get(NAMESPACE, home) is None
    assert len(predicted) == 4
    assert actions(sync(*objects, home=home)) == predicted
    assert actions(sync(*objects, home=home, dry_run=True)) == []
    assert actions(sync(home=home, dry_run=True)) == actions(sync(home=home)) != []
    assert cluster.get(NAMESPACE, home)["status"]["phase"] == "Terminating"


def test_a_namespace_or_definition_that_holds_other_peoples_objects_stays(sync, cluster, namespace):
    home, group = f"{namespace}-new", f"{namespace}.example.org"
    sync(thing("Namespace", home), definition(group), thing("Toy", "ours", f"{group}/v1"), home=home)
    cluster.create(cluster.kinds(f"{group}/v1")["Toy"], thing("Toy", "theirs", f"{group}/v1"), home)
    outcome = sync(home=home)
    assert actions(outcome) == [("deleted", "ours")]
    assert ["Toy theirs" in warning for warning in outcome.warnings] == [True, True]


def test_a_secret_is_never_shown_and_a_dropped_key_goes(sync, cluster, namespace):
    outcomes = [
        sync(thing("Secret", "s", stringData={"same": "hunter2", "new": "hunter3", "old": "hunter4"}), dry_run=dry_run)
        for dry_run in (True, False)
    ]
    outcomes.append(sync(thing("Secret", "s", stringData={"same": "hunter2", "new": "hunter5"})))
    assert cluster.get(SECRET, "s", namespace)["data"].keys() == {"same", "new"}
    diffs = [change.diff() for outcome in (*outcomes, sync()) for change in outcome.changes]
    assert "new: (hidden, new)\n  same: (hidden)\n" in diffs[2]["after"]
    assert "hunter" not in str(diffs)
    assert "aHVudGVy" not in str(diffs)


@pytest.mark.parametrize(
    ("objects", "words"),
    [
        ([config("a"), config("a")], "in the set twice"),
        ([{"kind": "ConfigMap"}], "Object 1 of the set needs apiVersion"),
        ([thing("ConfigMapp", "a")], "does not serve ConfigMapp"),
        ([thing("Secret", "a", stringData={"pin": 1234})], "quote the value of pin"),
        ([thing("Secret", "a", data={"pin": 1234})], "quote the value of pin.$"),
        ([thing("Secret", "a", data="hunter2")], "write its data as a mapping.$"),
        ([{**config("a"), "metadata": {"name": "a", "labels": ["x"]}}], "labels as a mapping"),
    ],
)
def test_bad_objects_are_named(sync, objects, words):
    with pytest.raises(MetalwakeError, match=words):
        sync(*objects)


@pytest.mark.parametrize("source", ["", "# nothing\n---\n", "web.yml", "a: [", 5])
def test_definitions_that_would_prune_everything_are_refused(source):
    with pytest.raises(MetalwakeError, match="definitions"):
        read_definitions(source)


def test_one_of_several_templates_may_render_nothing():
    assert read_definitions(["kind: A", "# switched off\n"]) == [{"kind": "A"}]
    with pytest.raises(MetalwakeError, match="no object"):
        read_definitions(["", "# switched off\n"])


def test_yaml_as_it_is_saved():
    text = "\ufeff---\r\nkind: List\r\nitems:\r\n- {kind: A, day: 2026-01-02}\r\n---\r\n---\r\nkind: B\r\nop: =\r\n"
    assert read_definitions(text) == [{"kind": "A", "day": "2026-01-02"}, {"kind": "B", "op": "="}]


def test_node_labels_come_and_go_and_other_peoples_stay(cluster, namespace):
    cluster.create(NODE, make_node(namespace, labels={"zone": "theirs"}))

    def mark(**labels):
        outcome = sync_node_marks(
            cluster, "test", [cluster.get(NODE, namespace)], {namespace: labels}, {}, dry_run=False
        )
        now = cluster.get(NODE, namespace)["metadata"]["labels"]
        return len(outcome.changes), len(outcome.warnings), {key: now[key] for key in now if "/" not in key}

    assert mark(gpu="1", zone="ours") == (1, 1, {"gpu": "1", "zone": "theirs"})
    assert mark(gpu="1", zone="theirs") == (0, 0, {"gpu": "1", "zone": "theirs"})
    assert mark() == (1, 0, {"zone": "theirs"})
    cluster.delete(NODE, namespace)


def test_a_stored_record_of_format_1_opens_and_a_newer_one_is_refused(sync, cluster, namespace):
    record = record_object("hardware", "a", {"host": "a"})
    record["data"] = {"record.json": '{"format": 1, "node": "a", "data": {"host": "a"}}'}
    sync(record)
    assert read_records(cluster, namespace) == {"hardware": {"a": {"host": "a"}}}
    sync({**record, "data": {"record.json": '{"format": 2}'}})
    with pytest.raises(MetalwakeError, match="newer Metalwake"):
        read_records(cluster, namespace)


def test_check_mode_warns_of_a_namespace_that_nothing_creates(sync):
    outcome = sync({**config("a"), "metadata": {"name": "a", "namespace": "tpyo"}}, dry_run=True)
    assert "The namespace tpyo does not exist" in outcome.warnings[0]


def test_a_wait_outlasts_a_short_outage(cluster, monkeypatch):
    answers = [Unreachable("down"), ApiError(429, "busy"), [make_node("a", allocatable={"x.org/y": "1k"})]]
    monkeypatch.setattr(cluster, "list", Mock(side_effect=answers))
    wait_until_ready(cluster, [], 60, {"a": {"x.org/y": 1000}})
    assert cluster.list.call_count == 3


def test_a_run_holds_its_lease_until_shortly_after_it_ends(cluster, namespace):
    def held(in_seconds):
        return is_running(cluster, namespace, datetime.now(UTC) + timedelta(seconds=in_seconds))

    assert not held(0)
    with running(cluster, namespace, 600):
        assert (held(300), held(900)) == (True, False)
    assert (held(-60), held(60)) == (True, False)
