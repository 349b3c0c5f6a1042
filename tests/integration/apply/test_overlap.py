"""Something else happens just before one of a run's writes. Each write gets its turn."""

import itertools
from contextlib import suppress

import pytest

from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.client import CONFIG_MAP
from ansible_collections.metalwake.k8s.plugins.module_utils.errors import MetalwakeError
from tests.apply_support import actions, config, thing


class Killed(Exception):
    pass


def kill():
    raise Killed


@pytest.fixture
def before_write(cluster, monkeypatch):
    """`before_write(n, event)` gives a list, which is emptied when the event has happened."""
    request, pending = cluster.request, []

    def interrupted(method, *arguments, **options):
        if method != "GET" and pending and (event := pending.pop(0)):
            event()
        return request(method, *arguments, **options)

    def plan(number, event):
        pending[:] = [*[None] * number, event]
        return pending

    monkeypatch.setattr(cluster, "request", interrupted)
    return plan


def names(cluster, namespace):
    return [obj["metadata"]["name"] for obj in cluster.list(CONFIG_MAP, namespace)]


@pytest.mark.parametrize(
    ("start", "first", "second"),
    [("", "a", "b"), ("", "a", "a"), ("", "a", ""), ("a", "b", "c"), ("a", "b", "a"), ("a", "a", ""), ("a", "", "ab")],
)
def test_overlapping_runs_leave_nothing_that_a_later_one_cannot_prune(
    sync, cluster, namespace, before_write, start, first, second
):
    for number in itertools.count():
        sync(*map(config, start))
        pending = before_write(number, lambda: sync(*map(config, second)))
        sync(*map(config, first))
        if pending:
            break
        assert (sync().warnings, names(cluster, namespace)) == ([], []), f"before write {number}"
    assert number > 0


def test_a_run_that_is_killed_leaves_nothing_that_a_later_one_cannot_prune(sync, cluster, namespace, before_write):
    for number in itertools.count():
        sync(config("a"))
        pending = before_write(number, kill)
        with suppress(Killed):
            sync(config("b"), config("c"))
        if pending:
            break
        assert (sync().warnings, names(cluster, namespace)) == ([], []), f"before write {number}"
    assert number > 4


def test_a_namespace_is_pruned_though_the_run_was_killed_before_it_could_list_it(sync, namespace, before_write):
    home = f"{namespace}-new"
    before_write(1, kill)
    with pytest.raises(Killed):
        sync(thing("Namespace", home), home=home)
    assert actions(sync(home=home)) == [("deleted", home)]


def test_an_object_that_someone_creates_during_the_run_is_not_adopted(sync, cluster, namespace, before_write):
    before_write(1, lambda: cluster.create(CONFIG_MAP, config("a", k="theirs"), namespace))
    with pytest.raises(MetalwakeError, match="Someone else has just created"):
        sync(config("a", k="ours"))
    assert actions(sync()) == []
    assert cluster.get(CONFIG_MAP, "a", namespace)["data"] == {"k": "theirs"}


def test_an_object_that_someone_takes_just_before_it_is_pruned_stays(sync, cluster, namespace, before_write):
    sync(config("a"))
    before_write(0, lambda: cluster.patch(CONFIG_MAP, "a", {"metadata": {"labels": None}}, namespace))
    assert actions(sync()) == []
    assert names(cluster, namespace) == ["a"]
