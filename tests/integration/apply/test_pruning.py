"""Pruning takes all that is ours, and nothing else."""

from random import Random
from uuid import UUID

import pytest

from ansible_collections.metalwake.k8s.plugins.module_utils.cluster import pruning
from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.client import CONFIG_MAP, EVENT, NAMESPACE, ApiError
from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.members import Ref
from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.run_lease import LEASE, running
from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.set_index import SetIndex
from ansible_collections.metalwake.k8s.plugins.module_utils.errors import MetalwakeError
from tests.apply_support import actions, config, definition, thing


@pytest.fixture(autouse=True)
def no_garbage_collector(monkeypatch):
    monkeypatch.setattr(pruning, "_GARBAGE_COLLECTION_SECONDS", 0)


def owned_by(*owners, **more):
    references = [
        {"apiVersion": obj["apiVersion"], "kind": obj["kind"], **more}
        | {key: obj["metadata"][key] for key in ("name", "uid")}
        for obj in owners
    ]
    return {"ownerReferences": references}


def test_a_definition_stays_while_someones_resource_has_an_owner_and_goes_afterwards(sync, cluster, namespace):
    group = f"{namespace}.example.org"
    sync(definition(group), thing("Toy", "ours", f"{group}/v1"))
    toys, owner = cluster.kinds(f"{group}/v1")["Toy"], cluster.create(CONFIG_MAP, config("owner"), namespace)
    theirs = thing("Toy", "theirs", f"{group}/v1", metadata={"name": "theirs", **owned_by(owner)})
    cluster.create(toys, theirs, namespace)
    for dry_run in (True, False):
        report = sync(dry_run=dry_run)
        assert actions(report) == [("deleted", "ours")]
        assert "would also delete Toy theirs" in report.warnings[0]
    cluster.delete(toys, "theirs", namespace)
    assert actions(sync()) == [("deleted", f"toys.{group}")]
    assert cluster.get(CONFIG_MAP, "set.app", namespace) is None


@pytest.mark.parametrize("also_owned_from_outside", [False, True])
def test_a_namespace_goes_with_an_object_only_if_all_its_owners_go(sync, cluster, namespace, also_owned_from_outside):
    home = f"{namespace}-new"
    owners = [sync(thing("Namespace", home), config("a"), home=home).objects[1]]
    owners += [cluster.get(NAMESPACE, namespace)] if also_owned_from_outside else []
    child = cluster.create(CONFIG_MAP, {"metadata": {"name": "child", **owned_by(*owners)}}, home)
    cluster.create(CONFIG_MAP, {"metadata": {"name": "grandchild", **owned_by(child)}}, home)
    assert (("deleted", home) in actions(sync(home=home))) != also_owned_from_outside


def test_a_namespace_goes_with_a_controllers_lease_but_not_with_one_that_someone_declared(sync, cluster, namespace):
    other = f"{namespace}-other"
    sync(thing("Namespace", other))
    with running(cluster, other, 1):
        cluster.create(LEASE, {"metadata": {"name": "leader"}}, other)
    theirs = thing("Lease", "theirs", LEASE.api_version, metadata={"name": "theirs", "namespace": other}, spec={})
    cluster.apply(LEASE, theirs, "kubectl")
    assert "would also delete Lease theirs." in sync().warnings[0]
    cluster.delete(LEASE, "theirs", other)
    assert actions(sync()) == [("deleted", other)]


def test_a_namespace_stays_for_another_set_even_in_check_mode(sync, namespace):
    other = f"{namespace}-other"
    sync(thing("Namespace", other))
    sync(config("a"), name="neighbour", home=other)
    assert [actions(sync(dry_run=dry_run)) for dry_run in (True, False)] == [[], []]


def test_a_namespace_stays_if_it_cannot_be_looked_through(sync, cluster, namespace, monkeypatch):
    def forbidden(*arguments, **options):
        raise ApiError(403, "forbidden")

    sync(thing("Namespace", f"{namespace}-other"))
    monkeypatch.setattr(cluster, "list", forbidden)
    report = sync()
    assert actions(report) == []
    assert "cannot be listed (forbidden)" in report.warnings[0]


def test_the_namespace_of_the_index_stays_while_the_set_has_other_members(sync, namespace):
    home, elsewhere = f"{namespace}-new", config("a") | {"metadata": {"name": "a", "namespace": namespace}}
    sync(thing("Namespace", home), elsewhere, home=home)
    assert "holds the list of the set" in sync(elsewhere, home=home).warnings[0]
    assert actions(sync(home=home)) == [("deleted", "a"), ("deleted", home)]


def test_a_copy_that_replaced_ours_stays_though_it_has_our_labels(sync, cluster, namespace):
    [ours] = sync(config("a")).objects
    cluster.delete(CONFIG_MAP, "a", namespace)
    cluster.create(CONFIG_MAP, {"metadata": {"name": "a", "labels": ours["metadata"]["labels"]}}, namespace)
    assert "created it anew" in sync().warnings[0]
    assert [obj["metadata"]["name"] for obj in cluster.list(CONFIG_MAP, namespace)] == ["a"]


@pytest.mark.parametrize("options", [[], ["--server-side", "--force-conflicts"]])
def test_what_kubectl_has_taken_over_stays(sync, control_plane, namespace, options):
    sync(config("a", k="1"))
    manifest = "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {k: theirs}}"
    control_plane.kubectl(["apply", "--validate=false", f"--namespace={namespace}", "-f-", *options], manifest)
    report = sync()
    assert actions(report) == []
    assert "kubectl" in report.warnings[0]


def test_what_helm_or_a_controller_has_adopted_stays_and_what_was_edited_goes(sync, cluster, namespace):
    sync(config("helm"), config("controlled"), config("edited"))
    for name, patch in {
        "helm": {"metadata": {"annotations": {"meta.helm.sh/release-name": "theirs"}}},
        "controlled": {"metadata": owned_by(cluster.get(NAMESPACE, namespace), controller=True)},
        "edited": {"data": {"k": "v"}},
    }.items():
        cluster.patch(CONFIG_MAP, name, patch, namespace)
    assert actions(sync()) == [("deleted", "edited")]


def test_an_object_that_moves_to_another_api_group_stays(sync, cluster, namespace):
    about = {"kind": "Pod", "namespace": namespace, "name": "p"}
    sync(thing("Event", "e", involvedObject=about))
    assert ("deleted", "e") not in actions(sync(thing("Event", "e", "events.k8s.io/v1", regarding=about)))
    assert cluster.get(EVENT, "e", namespace)
    assert actions(sync()) == [("deleted", "e")]


def test_an_export_from_kubectl_is_applied_and_pruned(sync, cluster, namespace):
    annotations = {"kubectl.kubernetes.io/last-applied-configuration": "{}"}
    original = cluster.create(CONFIG_MAP, {"metadata": {"name": "a", "annotations": annotations}}, namespace)
    cluster.delete(CONFIG_MAP, "a", namespace)
    assert [actions(sync(*objects)) for objects in ([original], [original], [])] == [
        [("created", "a")],
        [],
        [("deleted", "a")],
    ]


def test_an_index_too_large_for_text_is_compressed_until_it_shrinks(cluster, namespace):
    def index():
        opened = SetIndex(cluster, "app", namespace, {}, dry_run=False)
        opened.read()
        return opened

    random = Random(0)
    refs = [Ref("", "ConfigMap", namespace, f"hardware.node-{number:06}") for number in range(30_000)]
    uids = {ref: str(UUID(int=random.getrandbits(128))) for ref in refs}
    index().announce(uids)
    assert {ref: entry.uid for ref, entry in index().entries.items()} == uids
    index().forget(set(list(index().entries.items())[1:]))
    stored = cluster.get(CONFIG_MAP, "set.app", namespace)
    assert (list(index().entries), stored["data"]["format"], "binaryData" in stored) == (refs[:1], "1", False)


@pytest.mark.parametrize(("data", "words"), [({"members": "[1"}, "is damaged"), ({"format": "3"}, "newer Metalwake")])
def test_an_index_that_cannot_be_read_stops_the_run(sync, cluster, namespace, data, words):
    sync(config("a"))
    cluster.patch(CONFIG_MAP, "set.app", {"data": data}, namespace)
    with pytest.raises(MetalwakeError, match=words):
        sync(config("b"))
    assert [obj["metadata"]["name"] for obj in cluster.list(CONFIG_MAP, namespace)] == ["a", "set.app"]
