import json

import pytest
import yaml

from ansible_collections.metalwake.k8s.plugins.module_utils import names
from ansible_collections.metalwake.k8s.plugins.module_utils.errors import MetalwakeError
from ansible_collections.metalwake.k8s.plugins.module_utils.names import GROUP_LABEL
from ansible_collections.metalwake.k8s.plugins.module_utils.power.config import PowerConfig, WakeOnLan
from ansible_collections.metalwake.k8s.plugins.plugin_utils.components import autoscaler
from ansible_collections.metalwake.k8s.plugins.plugin_utils.components.autoscaler import planning
from ansible_collections.metalwake.k8s.plugins.plugin_utils.components.autoscaler.groups import GPU_LABEL
from lab.samples import make_mac
from lab.stand_ins.cluster_autoscaler import flags
from tests.support import EmptyCluster, make_machine, make_site, role_settings

LAN = "192.0.2.255"


@pytest.fixture(autouse=True)
def enrol_those_that_may_sleep(monkeypatch):
    def enrolled(site):
        nics = {m.name: WakeOnLan(make_mac(n), LAN) for n, m in enumerate(site.machines) if m.may_sleep}
        return {name: PowerConfig([nic]) for name, nic in nics.items()}

    monkeypatch.setattr(planning, "enrolled", enrolled)


def machine(name, vendor="", resource="", *, may_sleep=True, broadcast=LAN, labels=None, **options):
    labels = {**({names.gpu_label(vendor): "true"} if vendor else {}), **(labels or {})}
    hardware = {"nics": [{"addresses": [{"broadcast": broadcast}]}]}
    devices = {resource: "1"} if resource else {}
    return make_machine(name, may_sleep=may_sleep, labels=labels, allocatable=devices, hardware=hardware, **options)


def nvidia(name, **options):
    return machine(name, "nvidia", "nvidia.com/gpu", **options)


def plan(*machines, cluster=None, minor=34, **settings):
    site = make_site([machine("base", may_sleep=False), *machines], cluster, minor)
    return autoscaler.plan(site, role_settings("autoscaler", **settings))


def find(result, kind, name=names.AUTOSCALER_APP):
    return next(obj for obj in result.objects if (obj["kind"], obj["metadata"]["name"]) == (kind, name))


def config(result):
    return json.loads(find(result, "ConfigMap")["data"]["config.json"])


def pod(result):
    return find(result, "Deployment")["spec"]["template"]["spec"]


def groups(result):
    return {name: labels[GROUP_LABEL] for name, labels in result.node_labels.items()}


def priorities(result):
    return yaml.safe_load(find(result, "ConfigMap", "cluster-autoscaler-priority-expander")["data"]["priorities"])


def put_to_sleep(sleeper):
    sleeper.labels[GROUP_LABEL] = "any"
    sleeper.node["metadata"]["annotations"][names.POWER_STATE_ANNOTATION] = '{"version": 1, "phase": "asleep"}'
    sleeper.node["spec"]["taints"] = [
        {"key": key, "effect": "NoSchedule"} for key in (names.AUTOSCALER_HARD_TAINT, "node.kubernetes.io/unreachable")
    ]
    sleeper.node["status"]["conditions"] = []


def test_like_machines_share_a_group_and_plain_ones_wake_first():
    reserved = [{"key": "reserved", "effect": "NoSchedule"}]
    result = plan(nvidia("a"), nvidia("b", labels={"csi/node": "b"}), nvidia("c", taints=reserved), machine("d"))
    assert groups(result) == {"a": "nvidia-4cpu-8gi", "b": "nvidia-4cpu-8gi", "c": "nvidia-4cpu-8gi-2", "d": "4cpu-8gi"}
    assert priorities(result)[20] == [r"^4cpu\-8gi$"]
    assert sorted(priorities(result)) == [10, 20]


@pytest.mark.parametrize("with_checksums", [False, True])
@pytest.mark.parametrize("others", ["b", "bc"])
@pytest.mark.parametrize("change", ["label", "taint"])
def test_a_change_to_one_machine_leaves_the_others_their_group_and_its_minimum(with_checksums, others, change):
    machines = [nvidia(name) for name in "a" + others]
    overrides = [{"name": "nvidia-4cpu-8gi", "min_size": 1}]
    for _run in range(3):
        result = plan(*machines, groups=overrides)
        for one in machines:
            one.labels.update(result.node_labels[one.name])
            one.node["metadata"]["annotations"].update(result.node_annotations[one.name] if with_checksums else {})
        if change == "label":
            machines[0].labels["example.com/rack"] = "1"
        else:
            machines[0].node["spec"]["taints"] = [{"key": "reserved", "effect": "NoSchedule"}]
    assert groups(result) == {"a": "nvidia-4cpu-8gi-2", **dict.fromkeys(others, "nvidia-4cpu-8gi")}
    assert [group["minSize"] for group in config(result)["nodeGroups"]] == [1, 0]


def test_the_name_stays_with_the_machine_that_did_not_change_even_if_most_did():
    machines = [nvidia(name, labels={"example.com/old": "yes"}) for name in "abc"]
    result = plan(*machines)
    for one in machines:
        one.labels.update(result.node_labels[one.name])
        one.node["metadata"]["annotations"].update(result.node_annotations[one.name])
    del machines[0].labels["example.com/old"], machines[1].labels["example.com/old"]
    assert groups(plan(*machines))["c"] == "nvidia-4cpu-8gi"


def test_groups_sizes_and_order_can_be_overridden():
    overrides = [{"name": "mixed", "hosts": ["a", "c"], "priority": 99}, {"name": "nvidia-4cpu-8gi", "min_size": 1}]
    result = plan(nvidia("a"), nvidia("b"), machine("c"), groups=overrides)
    assert [tuple(group.values()) for group in config(result)["nodeGroups"]] == [
        ("mixed", 0, 2),
        ("nvidia-4cpu-8gi", 1, 1),
    ]
    assert priorities(result)[99] == ["^mixed$"]
    assert "mixed differ" in result.warnings[0]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"groups": [{"name": "typo", "min_size": 1}]}, "automatic group: 4cpu-8gi"),
        ({"groups": [{"name": "x", "hosts": ["nobody"]}]}, "nobody, which is not a host"),
        ({"groups": [{"name": "x", "hosts": ["a"]}, {"name": "y", "hosts": ["a"]}]}, "in both x and y"),
        ({"groups": [{"name": "4cpu-8gi", "min_size": 2}]}, "minSize 2 is above maxSize 1"),
        ({"groups": [{"name": "no spaces", "hosts": ["a"]}]}, "letters, digits"),
        ({"boot_timeout": 1500}, "autoscaler_provision_time"),
        ({"scan_interval": 0}, "autoscaler_scan_interval"),
    ],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(MetalwakeError, match=message):
        plan(machine("a"), **settings)


@pytest.mark.parametrize(
    ("options", "labelled"),
    [
        ({"minor": 33}, {"n"}),
        ({"minor": 34}, {"n", "a"}),
        ({"minor": 35}, {"n", "a", "xe"}),
        ({"minor": 36, "image": "example.com:5000/cluster-autoscaler:v1.34.0"}, {"n"}),
    ],
)
def test_the_gpu_label_goes_only_where_that_version_knows_the_resource(options, labelled):
    intel = [machine(driver, "intel", f"gpu.intel.com/{driver}") for driver in ("i915", "xe")]
    result = plan(nvidia("n"), machine("a", "amd", "amd.com/gpu"), machine("no-plugin", "nvidia"), *intel, **options)
    assert {name for name, labels in result.node_labels.items() if GPU_LABEL in labels} == labelled


def test_sleeping_and_booting_change_nothing():
    sleeper = nvidia("a")
    first = plan(sleeper, nvidia("b"))
    put_to_sleep(sleeper)
    sleeper.node["status"]["capacity"]["nvidia.com/gpu"] = "0"
    assert plan(sleeper, nvidia("b"), cluster=EmptyCluster(find(first, "ConfigMap"))) == first


def test_a_device_that_was_just_withdrawn_is_not_awaited():
    box = nvidia("a")
    box.node["status"]["capacity"]["squat.ai/fuse"], box.node["status"]["allocatable"]["squat.ai/fuse"] = "10", "0"
    first = plan(box)
    assert config(first)["nodes"][0]["resources"] == {"nvidia.com/gpu": 1}
    put_to_sleep(box)
    assert plan(box, cluster=EmptyCluster(find(first, "ConfigMap"))) == first


def test_a_sleeping_machine_is_never_dropped():
    sleeper = nvidia("a", may_sleep=False)
    put_to_sleep(sleeper)
    for others in ([], [nvidia("b")]):
        planned = plan(sleeper, *others)
        with pytest.raises(MetalwakeError, match=r"take a out .* metalwake_wake_sleepers=true"):
            autoscaler.before_apply(make_site([sleeper, *others], EmptyCluster(sleeper.node)), planned)


def test_more_machines_than_the_service_takes_are_refused():
    with pytest.raises(MetalwakeError, match="5001 hosts may sleep or be repaired, and the autoscaler takes 5000"):
        plan(*(machine(f"m{number}") for number in range(5001)))


def test_it_is_left_out_with_a_note():
    containers = [{"image": "registry.k8s.io/autoscaling/cluster-autoscaler:v1.34.0"}]
    metadata = {"name": "theirs", "namespace": "kube-system"}
    existing = {"kind": "Deployment", "metadata": metadata, "spec": {"template": {"spec": {"containers": containers}}}}
    for result, why in ((plan(), "no host"), (plan(nvidia("a"), cluster=EmptyCluster(existing)), "kube-system/theirs")):
        assert (result.objects, why in result.notes[0]) == ([], True)


def test_the_pod_runs_on_an_always_on_node_of_the_sleepers_subnet():
    result = plan(nvidia("a"), machine("far", may_sleep=False, broadcast="198.51.100.255"))
    (term,) = pod(result)["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"][
        "nodeSelectorTerms"
    ]
    assert term["matchFields"][0]["values"] == ["base"]
    with pytest.raises(MetalwakeError, match="a node that stays on"):
        autoscaler.plan(make_site([nvidia("a")]), role_settings("autoscaler"))


def test_cluster_autoscaler_gets_flags_fit_for_bare_metal_and_no_secret():
    provider, cluster_autoscaler = pod(plan(nvidia("a"), unneeded_time=7))["containers"]
    parsed = flags.parse(cluster_autoscaler["args"])
    assert (parsed.scale_down_unready_enabled, parsed.scale_down_unneeded_time) == (False, 7)
    holders = [one["name"] for one in (provider, cluster_autoscaler) if "power" in json.dumps(one["volumeMounts"])]
    assert holders == ["provider"]
    with pytest.raises(SystemExit):
        flags.parse([*cluster_autoscaler["args"], "--max-empty-bulk-delete=1"])
