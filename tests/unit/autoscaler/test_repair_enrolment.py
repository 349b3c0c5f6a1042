"""From the inventory's repair group to the guard, the service's config, its pod and its rights."""

import json

import pytest

from ansible_collections.metalwake.k8s.plugins.module_utils import autoscaler_config, names
from ansible_collections.metalwake.k8s.plugins.module_utils.errors import MetalwakeError
from ansible_collections.metalwake.k8s.plugins.module_utils.history import config_maps as history
from ansible_collections.metalwake.k8s.plugins.module_utils.repair.config import RepairConsent, RepairLimits
from ansible_collections.metalwake.k8s.plugins.plugin_utils.components import autoscaler, power
from ansible_collections.metalwake.k8s.plugins.plugin_utils.components.autoscaler.groups import devices_of
from ansible_collections.metalwake.k8s.plugins.plugin_utils.site import Site
from ansible_collections.metalwake.k8s.plugins.plugin_utils.variables import misnamed_groups
from lab.samples import make_gpu
from tests.support import make_machine, make_site, role_settings

MAC = "00:00:5e:00:53:01"
KEY = {"user": "ann", "host_keys": ["ssh-ed25519 AAAA"], "armed": [MAC], "reboots": True}
REBOOT_KEY = {**KEY, "armed": [], "powers_off": False}
BMC = {"host": "bmc1", "user": "admin", "password": "s3cret"}
BAD_BMC = {"bmc": {"address": "bmc1:623", "problem": "it refuses us", "shuts_down": True, "system": ""}}
CONTAINERS = [{"name": "test", "image": "none"}]


def host(record=KEY, *, may_sleep=False, may_repair=True, ready=True, **variables):
    address = {"address": "192.0.2.11", "prefix": 24, "broadcast": "192.0.2.255"}
    nic = {"name": "eno1", "mac": MAC, "link_up": True, "addresses": [address], "wake_on_lan": {"supported": True}}
    groups = {"may_sleep": may_sleep, "may_repair": may_repair}
    facts = {"records": {"power": record}, "hardware": {"nics": [nic]}}
    return make_machine("gpu1", **groups, **facts, variables=variables, ready=ready)


def plan(machine, **settings):
    return autoscaler.plan(make_site([make_machine("base"), machine]), role_settings("autoscaler", **settings))


def power_warnings(machine):
    return " ".join(power.plan(make_site([machine]), role_settings("power")).warnings)


def of_kind(result, kind):
    return [obj for obj in result.objects if obj["kind"] == kind]


def config(result):
    (files,) = (obj["data"] for obj in of_kind(result, "ConfigMap") if obj["metadata"]["name"] == names.AUTOSCALER_APP)
    return autoscaler_config.parse(json.loads(files["config.json"]))


def pod(result):
    return of_kind(result, "Deployment")[0]["spec"]["template"]["spec"]


def rights(result):
    """Beyond those to the history's own ConfigMaps."""
    return {
        (role["metadata"].get("namespace", role["kind"]), resource, verb)
        for role in of_kind(result, "Role") + of_kind(result, "ClusterRole")
        for rule in role["rules"]
        if rule.get("resourceNames") != list(history.NAMES)
        for resource in rule["resources"]
        for verb in rule["verbs"]
    }


def test_only_the_repair_group_gets_a_reboot_and_a_bad_bmc_takes_the_power_off_away():
    assert "reboot_command" not in power.to_enrol(make_site([host(may_sleep=True, may_repair=False)]))["gpu1"]
    site = make_site([host(power_ipmi=BMC, power_reboot_command=["true"])])
    enrolment = power.to_enrol(site)["gpu1"]
    assert (enrolment["reboot_command"], enrolment["sleeps"], enrolment["may_power_off"]) == (["true"], False, True)
    assert not power.to_enrol(site, {"gpu1": BAD_BMC})["gpu1"]["may_power_off"]
    assert power.to_enrol(make_site([host(group_names=["etcd"])])) == {}


@pytest.mark.parametrize(
    ("machine", "sleeps", "reboots", "cycles", "warning"),
    [
        (host(), False, True, True, ""),
        (host(may_sleep=True), True, True, True, ""),
        (host(REBOOT_KEY), False, True, False, ""),
        (host(REBOOT_KEY, may_sleep=True), False, True, False, "will not sleep"),
        (host({**REBOOT_KEY, **BAD_BMC}, power_ipmi=BMC), False, True, False, "not power-cycle it: it refuses us"),
        (host(REBOOT_KEY, ready=False, power_ipmi=BMC), False, True, False, "cannot power it off yet"),
        (host({**KEY, "reboots": False}, may_sleep=True, ready=False), True, False, True, "but not reboot it"),
        (host({**KEY, "missing_reboot_program": "x"}), False, False, True, "Correct power_reboot_command"),
    ],
)
def test_a_host_gets_the_ways_that_it_has(machine, sleeps, reboots, cycles, warning):
    result = plan(machine)
    (entry,) = config(result).machines
    assert (entry.sleeps, entry.power.can_reboot, entry.power.can_power_cycle) == (sleeps, reboots, cycles)
    assert (entry.power.can_power_off, entry.repair) == (cycles, RepairConsent())
    assert result.node_labels["gpu1"][names.MAY_REPAIR_LABEL] == "true"
    assert (names.GROUP_LABEL in result.node_labels["gpu1"], len(pod(result)["containers"])) == (sleeps, 1 + sleeps)
    assert names.MAY_REPAIR_LABEL in json.dumps(pod(result)["affinity"])
    assert warning in power_warnings(machine) if warning else not power_warnings(machine)


@pytest.mark.parametrize(
    ("machine", "warning"),
    [
        (host(group_names=["etcd"]), "Take it out of the repair group"),
        (host({"control_plane": "etcd"}), "Take it out of the repair group"),
        (host({}, ready=False), "Run site.yml while it is on"),
        (host(may_repair=False, ready=False), "its key can still reboot it"),
    ],
)
def test_a_host_is_left_out_with_the_cure(machine, warning):
    assert plan(machine).objects == []
    assert warning in power_warnings(machine)


def test_a_sleeper_that_left_the_group_is_not_rebooted_although_its_key_could():
    (entry,) = config(plan(host(may_sleep=True, may_repair=False, ready=False))).machines
    assert (entry.repair, entry.power.can_reboot) == (None, False)


def test_the_label_changes_no_node_group():
    machine = host(may_sleep=True)
    first = plan(machine)
    machine.labels.update(first.node_labels["gpu1"])
    assert plan(machine) == first


@pytest.mark.parametrize(
    ("left", "forget", "promised"), [(1, False, 2), (0, False, 2), (1, True, 1), (0, True, None)], ids=str
)
def test_a_closed_machine_is_owed_its_gpus_until_the_user_says_that_they_were_taken_out(left, forget, promised):
    machine = make_machine(
        "gpu1",
        may_repair=True,
        gpus=[make_gpu()] * left,
        labels={} if forget and not left else {names.gpu_label("nvidia"): "true"},
        taints=[{"key": names.AUTOSCALER_HARD_TAINT, "effect": "NoSchedule"}],
        allocatable={"nvidia.com/gpu": str(left)},
        variables={"gpu_health_forget_missing_gpus": forget},
    )
    devices = devices_of(machine, {"nvidia.com/gpu": 2, "squat.ai/tun": 1000})
    assert (devices.get("nvidia.com/gpu"), devices["squat.ai/tun"]) == (promised, 1000)


def test_the_variables_reach_the_config_and_their_defaults_are_the_services():
    assert config(plan(host())).repair == RepairLimits()
    times = {"window": 5, "unreachable_time": 6, "verify_timeout": 7, "settle_time": 8, "probation_time": 9}
    given = {"dry_run": "yes", "at_once": "3", "attempts": 4, "max_failing": "0.5", **times}
    machine = host(power_ipmi=BMC, autoscaler_repair_cut_power=True, autoscaler_repair_out_of_service_taint="true")
    parsed = config(plan(machine, **{f"repair_{name}": value for name, value in given.items()}))
    assert parsed.repair == RepairLimits(True, 3, 4, 5, 0.5, 6, 7, 8, 9)
    assert parsed.machines[0].repair == RepairConsent(cut_power=True, out_of_service_taint=True)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"repair_window": "3d"}, "Write 259200"),
        ({"repair_max_failing": "40%"}, "Write 0.4"),
        ({"repair_attempts": 0}, "from 1 to 10"),
        ({"repair_test_pod": {"containers": CONTAINERS}}, "one Pod's manifest"),
        ({"repair_test_pod": {"kind": "Job", "spec": {"containers": CONTAINERS}}}, "one Pod's manifest"),
        ({"repair_test_pod": {"metadata": {"namespace": "A B"}, "spec": {"containers": CONTAINERS}}}, "namespace"),
        ({"repair_test_pod": {"spec": {"containers": CONTAINERS, "nodeName": "a"}}}, "Remove its spec.nodeName"),
        ({"repair_test_pod": {"spec": {"containers": CONTAINERS, "restartPolicy": "Always"}}}, "restartPolicy"),
    ],
)
def test_a_bad_value_is_refused_with_the_cure(settings, message):
    with pytest.raises(MetalwakeError, match=f"autoscaler_repair_.*{message}"):
        role_settings("autoscaler", **settings)


@pytest.mark.parametrize(
    ("opt_in", "command"), [("cut_power", {"status": ["plug"]}), ("out_of_service_taint", {"force_off": ["plug"]})]
)
def test_an_opt_in_that_cannot_work_is_refused_early_and_one_that_lapses_is_dropped(opt_in, command):
    variables = {f"autoscaler_repair_{opt_in}": True}
    for machine in (host(**variables), host(power_command=command, **variables)):
        with pytest.raises(MetalwakeError, match=f"{opt_in} is set for gpu1, but nothing can"):
            autoscaler.refuse_early(make_site([machine]), role_settings("autoscaler"))
    result = plan(host({**REBOOT_KEY, **BAD_BMC}, power_ipmi=BMC, **variables))
    assert config(result).machines[0].repair == RepairConsent()
    assert f"{opt_in} has no effect on gpu1" in result.warnings[0]


def test_rights_come_only_with_repair_and_a_service_alone_gets_none_of_cluster_autoscalers():
    sleep, both, alone = (
        rights(plan(one)) for one in (host(may_sleep=True, may_repair=False), host(may_sleep=True), host())
    )
    assert both - sleep == {
        ("Role", "configmaps", "create"),
        ("Role", "configmaps", "patch"),
        ("Role", "pods/log", "get"),
    }
    assert alone < both
    assert not {("ClusterRole", "nodes", "update"), ("ClusterRole", "services", "list")} & alone


@pytest.mark.parametrize("provider", ["aws", "externalgrpc"])
def test_beside_another_cluster_autoscaler_it_only_repairs_unless_that_may_use_our_service(monkeypatch, provider):
    monkeypatch.setattr(Site, "existing_install", lambda site, name, argument="": argument in provider and "theirs")
    result = plan(host(may_sleep=True))
    assert "the cluster already runs theirs" in result.notes[-1]
    if provider == "externalgrpc":
        assert (result.objects, "No machine is repaired" in result.warnings[0]) == ([], True)
    else:
        assert (config(result).machines[0].sleeps, len(pod(result)["containers"])) == (False, 1)


def test_the_service_needs_a_node_that_it_never_repairs():
    with pytest.raises(MetalwakeError, match="Take one host out of the sleep group and the repair group"):
        autoscaler.plan(make_site([host()]), role_settings("autoscaler"))


@pytest.mark.parametrize(
    ("group", "meant"), [("may-repair", "may_repair"), ("may_repiar", "may_repair"), ("MaySleep", "may_sleep")]
)
def test_a_group_that_is_nearly_ours_gets_a_warning(group, meant):
    (warning,) = misnamed_groups(role_settings("metalwake"), ["all", "repair", "may_reboot", group])
    assert f"{group} has no effect on Metalwake. Did you mean {meant}?" in warning
    assert misnamed_groups(role_settings("metalwake"), [group, meant]) == []


IGPU, APU = make_gpu("intel", driver="i915", integrated=True), make_gpu("amd", integrated=True)
I915, XE, AMD = "gpu.intel.com/i915", "gpu.intel.com/xe", "amd.com/gpu"


@pytest.mark.parametrize(
    ("gpus", "choice", "offered", "needed"),
    [
        ([IGPU], "auto", {I915: 4}, ["4"]),
        ([IGPU], "optional", {I915: 4}, ["0"]),
        ([IGPU, make_gpu()], "auto", {I915: 4, "nvidia.com/gpu": 1}, ["0", "1"]),
        ([IGPU, make_gpu()], "needed", {I915: 4, "nvidia.com/gpu": 1}, ["4", "1"]),
        ([IGPU, make_gpu("intel", driver="xe", integrated=False)], "auto", {I915: 4, XE: 4}, ["0", "4"]),
        ([IGPU, make_gpu("intel", driver="i915", integrated=False)], "auto", {I915: 8}, ["4"]),
        ([APU, make_gpu("amd", integrated=False)], "auto", {AMD: 2}, ["1"]),
    ],
)
def test_a_repair_does_not_insist_on_an_optional_integrated_gpu(gpus, choice, offered, needed):
    machine = make_machine(
        "gpu1",
        may_repair=True,
        gpus=gpus,
        records={"power": REBOOT_KEY},
        hardware={"nics": host().hardware["nics"]},
        allocatable={name: str(count) for name, count in offered.items()},
        variables={"gpu_health_integrated_gpu": choice},
    )
    (stored,) = config(plan(machine)).machines
    assert stored.needed_devices == dict(zip(offered, needed, strict=True))
