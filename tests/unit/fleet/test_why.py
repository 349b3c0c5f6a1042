"""What `status` says of each machine and each pending pod."""

from dataclasses import replace
from datetime import UTC, datetime

import pytest

from ansible_collections.metalwake.k8s.plugins.module_utils import names
from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.client import ApiError
from ansible_collections.metalwake.k8s.plugins.module_utils.engine.claims import Claim, Want
from ansible_collections.metalwake.k8s.plugins.module_utils.engine.record import Cordon, Failure, Note
from ansible_collections.metalwake.k8s.plugins.plugin_utils import status as status_module
from tests.fleet_support import GPU, NOW, fleet_site, pod, sleeper
from tests.support import make_machine

AT_SIX = datetime(2026, 3, 3, 18, tzinfo=UTC).timestamp()
RESERVED = {names.RESERVATION_PREFIX + "alice": "2026-03-03T18:00Z shared a deadline"}
KEPT = {names.KEEP_AWAKE_ANNOTATION: "true"}
PINNED = {"nodeSelector": {"kubernetes.io/hostname": "a"}}


def status(*arguments, **more):
    return status_module.status(fleet_site(*arguments, **more), NOW)


def window(start, end, **sizes):
    return {"schedule": {"timeZone": "Europe/Berlin", "windows": [{"start": start, "end": end, **sizes}]}}


def said(found):
    machine = found["machines"][0]
    return f"{machine['why']} {machine['outlook']}".strip()


def unneeded_for(seconds):
    return [{"key": names.AUTOSCALER_SOFT_TAINT, "value": str(NOW - seconds), "effect": "PreferNoSchedule"}]


@pytest.mark.parametrize(
    ("machine", "more", "words"),
    [
        ({}, {}, "It is idle. It may sleep once Cluster Autoscaler has found it unneeded for 20 min."),
        ({"taints": unneeded_for(300)}, {}, "It is idle. It may sleep at 12:15 UTC, in 15 min."),
        (
            {"taints": unneeded_for(0)},
            {"group": {"unneededSeconds": 60}},
            "It is idle. It may sleep at 12:01 UTC, in 60 s.",
        ),
        (
            {"annotations": RESERVED},
            {},
            "It is reserved by alice: a deadline (until 18:00 UTC). It may sleep after 18:00 UTC.",
        ),
        (
            {"annotations": KEPT},
            {},
            "Its Node is annotated metalwake.io/keep-awake (keep-awake, no end set). "
            "It may sleep once the annotation is removed.",
        ),
        (
            {"hold": "bob runs train.py outside Kubernetes (job)", "no_sleep_before": NOW + 600},
            {},
            "The last check kept it on: bob runs train.py outside Kubernetes (job). "
            "It may sleep once a check finds nothing in the way, and not before 12:10 UTC.",
        ),
        (
            {},
            {"group": {"minSize": 1}},
            "Its group g keeps at least 1 machine on. It may sleep once its group is above that minimum.",
        ),
        (
            {},
            {"group": window("08:00", "19:00", minSize=1)},
            "Its group g keeps at least 1 machine on. It may sleep after 18:00 UTC.",
        ),
        (
            {"claims": (Claim("spare", Want.ON, "it is a spare of g", lasting=True),)},
            {},
            "It is a spare of g (spare, no end set). It may sleep once another idle machine is the spare.",
        ),
        ({}, {"dryRun": True}, "The autoscaler is in a dry run. It may sleep once the autoscaler is at work."),
    ],
)
def test_why_a_machine_is_on(machine, more, words):
    assert said(status([sleeper("a", "on", **machine)], **more)) == words


def test_an_enrolled_machine_whose_node_was_deleted_is_a_problem():
    site = fleet_site([sleeper("a", "on"), sleeper("b")])
    site = replace(site, machines=site.machines[:1], nodes=site.nodes[:1], left_out={"b": False})
    (problem,) = status_module.status(site, NOW)["problems"]
    assert (problem["subject"], "its Node has been deleted. Wake it" in problem["problem"]) == ("b", True)


def test_the_pods_of_a_machine_are_named_but_not_those_of_a_daemon_set():
    daemon = pod("daemon", "a")
    daemon["metadata"]["ownerReferences"] = [{"kind": "DaemonSet", "controller": True}]
    found = status([sleeper("a", "on")], daemon, pod("train", "a"))
    assert said(found) == "It runs ml/train. It may sleep once its pods have ended or can be moved."
    assert found["machines"][0]["pods"] == ["ml/train"]


@pytest.mark.parametrize(
    ("machine", "more", "words"),
    [
        ({}, {}, "It sleeps because nothing needed it. It is woken when a pod needs it."),
        ({"cordon": Cordon.ADMIN}, {}, "It is cordoned, so no pod wakes it."),
        ({}, {"group": window("12:00", "07:00", maxSize=0)}, "may have no machine on until 2026-03-04 06:00 UTC."),
        ({}, {"group": window("19:00", "20:00", spare=1)}, "schedule keeps more machines on from 18:00 UTC."),
        ({"annotations": KEPT}, {}, "(keep-awake, no end set). It is about to be woken."),
        ({"annotations": KEPT}, {"runs": False}, "no end set). It is not woken while the autoscaler is not running."),
        ({"annotations": KEPT}, {"dryRun": True}, "It is not woken while the autoscaler is in a dry run."),
        (
            {"annotations": KEPT, "state": "shut-down"},
            {},
            "It was shut down by hand. Only the wake playbook brings it back, although its Node is annotated "
            "metalwake.io/keep-awake (keep-awake, no end set).",
        ),
        (
            {"annotations": KEPT, "failure": Failure.WAKE, "problem": "It did not boot", "no_wake_before": NOW + 3600},
            {},
            "(keep-awake, no end set). It is not woken again before 13:00 UTC.",
        ),
    ],
)
def test_why_a_machine_is_off(machine, more, words):
    assert said(status([sleeper("a", **machine)], **more)).endswith(words)


@pytest.mark.parametrize("owner", ["schedule", "spare", "rollout", "certificate"])
@pytest.mark.parametrize("state", ["on", "waking", "asleep"])
def test_each_claim_shows_its_owner_and_end(owner, state):
    found = status([sleeper("a", state, claims=(Claim(owner, Want.ON, "it is needed", lasting=True, until=AT_SIX),))])
    assert f"- a: It is needed ({owner}, until 18:00 UTC)." in found["report"]
    assert found["machines"][0]["claims"] == [
        {"owner": owner, "want": "on", "reason": "it is needed", "until": "2026-03-03T18:00:00Z"}
    ]


@pytest.mark.parametrize(
    ("group", "lines"),
    [
        ({}, []),
        ({"maxSize": 1, "spare": 1}, ["- g: 1 of 2 on for pods. It has a maximum of 1 and 1 spare."]),
        (
            {"minSize": 1, **window("12:00", "19:00", maxSize=0)},
            [
                "- g: 1 of 2 on for pods. By its schedule it has a maximum of 0 until 18:00 UTC, then a minimum of 1 "
                "until 2026-03-04 11:00 UTC, then a maximum of 0 until 2026-03-04 18:00 UTC."
            ],
        ),
    ],
)
def test_a_group_shows_its_limits_and_when_they_change(group, lines):
    report = status([sleeper("a", "on"), sleeper("b")], group=group)["report"]
    assert [line for line in report.splitlines() if line.startswith("- g:")] == lines


def test_reservations_are_read_from_the_node_even_if_the_record_is_behind():
    texts = {"bob": "2026-03-03T18:00Z exclusive", "carol": "2026-03-03T11:00Z", "dave": "soon"}
    ended = Claim("reservation/carol", Want.ON, "it is reserved by carol", lasting=True, until=NOW - 3600)
    annotations = {names.RESERVATION_PREFIX + owner: text for owner, text in texts.items()}
    found = status([sleeper("a", "on", annotations=annotations, claims=(ended,), standing_hold=ended.reason)])
    assert found["reservations"] == [
        {"node": "a", "owner": "bob", "until": "2026-03-03T18:00:00Z", "exclusive": True, "reason": ""}
    ]
    assert "Reservations:\n- a: bob, until 18:00 UTC, exclusive" in found["report"]
    assert "carol" not in found["report"]
    [problem] = found["problems"]
    assert "dave has no usable end" in problem["problem"]


def test_one_problem_of_a_machine_hides_no_other():
    notes = (Note("certificate", says="It may expire.", fix="Wake it."), Note("repair", says="It failed.", fix="Look."))
    found = status([sleeper("a", notes=notes, failure=Failure.WAKE, problem="It did not boot")])
    assert [one["problem"].partition(".")[0] for one in found["problems"]] == [
        "It may expire",
        "It failed",
        "It did not boot",
    ]


def test_a_pod_whose_only_machine_was_shut_down_is_a_problem():
    machine = sleeper("a", "shut-down")
    machine.host = "192.0.2.7"
    assert status([machine], pod("train"))["problems"] == [
        {
            "subject": "ml/train",
            "problem": "No machine will wake for it: a is shut down by hand. "
            "Run the wake playbook with -e target=192.0.2.7.",
        }
    ]


def test_the_oldest_pod_gets_the_machine_that_is_waking():
    machines = [sleeper("a"), sleeper("b", "waking", since=NOW - 30, boot_seconds=90)]
    found = status(machines, pod("third", age=1), pod("first", age=30), pod("second", age=20))
    assert [(one["pod"], one["machine"], one["wait_seconds"], one["why"]) for one in found["pending"]] == [
        ("ml/first", "b", 60, "b is waking for it: it should be ready in about 60 s."),
        (
            "ml/second",
            "",
            None,
            "A sleeping machine fits it, and should be woken shortly. A boot then takes about 90 s.",
        ),
        ("ml/third", "", None, "No machine will wake for it: b and a are needed for pods that have waited longer."),
    ]
    assert found["problems"] == []


PRIVATE = Claim("reservation/bob", Want.PRIVATE, "it is reserved by bob", lasting=True, until=AT_SIX)


@pytest.mark.parametrize(
    ("machine", "wants", "more", "words", "needs_person"),
    [
        ({}, {"requests": {GPU: "2"}}, {}, f"none that it may run on has enough {GPU}", True),
        ({}, {"nodeSelector": {"zone": "b"}}, {}, "none matches its node selector", True),
        ({"taints": [{"key": "team", "effect": "NoSchedule"}]}, {}, {}, "does not tolerate the taint team", True),
        ({}, {}, {"runs": False}, "a is asleep, and the autoscaler is not running", True),
        ({}, {}, {"group": window("12:00", "19:00", maxSize=0)}, "may have no machine on until 18:00 UTC", False),
        ({"state": "on", "claims": (PRIVATE,)}, {}, {}, "reserved by bob (until 18:00 UTC)", False),
        ({"no_wake_before": NOW + 60}, PINNED, {}, "left off until 12:01 UTC after a failed boot", True),
        (
            {"state": "waking", "boot_seconds": 60},
            PINNED,
            {},
            "10 min so far, and one like it took 60 s",
            False,
        ),
        ({"state": "waking"}, {"node": "a", "running": False}, {}, "no boot of it has been timed yet", False),
        ({}, {"age": 500}, {}, "a seems to fit it, but has not been woken. The scheduler says: 0/2 nodes.", True),
    ],
)
def test_why_a_pod_waits(machine, wants, more, words, needs_person):
    found = status([sleeper("a", **machine)], pod("train", **wants), **more)
    [pending] = found["pending"]
    assert words in pending["why"]
    assert ("ml/train" in [one["subject"] for one in found["problems"]]) == needs_person


def test_a_full_fleet_is_no_problem():
    found = status([sleeper("a", "on")], pod("running", "a"), pod("next"))
    assert ([one["why"] for one in found["pending"]], found["problems"]) == (
        ["No machine will wake for it: a is on and full."],
        [],
    )


def test_a_local_volume_ties_a_pod_to_its_machine():
    rule = {"key": "kubernetes.io/hostname", "operator": "In", "values": ["a"]}
    place = {"required": {"nodeSelectorTerms": [{"matchExpressions": [rule]}]}}
    spec = {"claimRef": {"namespace": "ml", "name": "data"}, "nodeAffinity": place}
    volume = {"kind": "PersistentVolume", "metadata": {"name": "v"}, "spec": spec}
    waiting = pod("train", volumes=[{"persistentVolumeClaim": {"claimName": "data"}}])
    [pending] = status([sleeper("a", "shut-down"), sleeper("b")], volume, waiting)["pending"]
    assert pending["why"] == "No machine will wake for it: a is shut down by hand."


def test_the_energy_saved_includes_the_present_sleep():
    found = status([sleeper("a", asleep_seconds=3000), sleeper("b", "on", asleep_seconds=3600), make_machine("c")])
    assert found["saved"] == {"hours_asleep": 2, "kwh": 0.24}
    assert found["report"].endswith("Saved so far: 0.24 kWh in 2 h of sleep, estimated from the idle watts.")
    assert "Set autoscaler_idle_watts" in status([sleeper("a")], watts=0)["report"]


def test_a_reason_cannot_add_a_line_or_steer_the_terminal():
    report = status([sleeper("a", "on", hold="bob runs \x1b[2Jx\nNo problems.")])["report"]
    assert ("\x1b" in report, report.splitlines().count("No problems.")) == (False, 1)


def test_machines_with_the_same_reason_share_a_line():
    report = status([sleeper(f"m{number:02}") for number in range(50)])["report"]
    assert "Why:\n- m00, m01, m02, m03, m04, m05, m06, m07 and 42 more: It sleeps because" in report


def test_an_autoscaler_whose_deployment_was_deleted_is_a_problem():
    site = fleet_site([sleeper("a")])
    site.cluster.objects = [one for one in site.cluster.objects if one["kind"] == "ConfigMap"]
    [problem] = status_module.status(site, NOW)["problems"]
    assert problem["problem"].startswith("It is not running, so no machine is woken")


@pytest.mark.parametrize(("wants", "machine"), [({}, ""), ({"node": "a", "running": False}, "a")])
def test_a_cordoned_machine_wakes_only_for_a_pod_that_is_bound_to_it(wants, machine):
    waking = sleeper("a", "waking", cordon=Cordon.ADMIN)
    waking.node.setdefault("spec", {})["unschedulable"] = True
    found = status([waking], pod("train", **wants))
    assert found["pending"][0]["machine"] == machine
    assert ("kubectl uncordon a" in found["report"]) == (not machine)


def step(gpus, **more):
    return {"name": "step", "resources": {"requests": {GPU: gpus}}, **more}


@pytest.mark.parametrize(
    ("wants", "fits"),
    [
        ({"initContainers": [step("1"), step("1")]}, True),
        ({"initContainers": [step("2")]}, False),
        ({"initContainers": [step("1", restartPolicy="Always")]}, False),
        ({"requests": {}, "initContainers": [step("1"), step("1", restartPolicy="Always")]}, True),
        ({"requests": {}, "initContainers": [step("1", restartPolicy="Always"), step("1")]}, False),
        ({"resources": {"requests": {"cpu": "9000"}}}, False),
        ({"overhead": {"cpu": "9000"}}, False),
    ],
)
def test_all_that_a_pod_requests_counts_as_it_does_for_the_scheduler(wants, fits):
    [pending] = status([sleeper("a")], pod("train", **wants))["pending"]
    assert pending["why"].startswith("A sleeping machine fits it" if fits else "No machine fits it")


def test_status_needs_no_right_to_list_volumes(monkeypatch):
    site = fleet_site([sleeper("a")], pod("train", volumes=[{"persistentVolumeClaim": {"claimName": "data"}}]))
    list_any = site.cluster.list

    def list_as_viewer(kind, *arguments, **selectors):
        if kind.name == "PersistentVolume":
            raise ApiError(403, "persistentvolumes is forbidden")
        return list_any(kind, *arguments, **selectors)

    monkeypatch.setattr(site.cluster, "list", list_as_viewer)
    assert [one["pod"] for one in status_module.status(site, NOW)["pending"]] == ["ml/train"]


def test_a_warning_may_lack_its_message():
    ours = pod("plugin", "a", running=False, age=10**8, requests={})
    ours["metadata"]["labels"] = {"app.kubernetes.io/part-of": "metalwake"}
    event = {"kind": "Event", "metadata": {"name": "e"}, "involvedObject": {"uid": "plugin"}, "reason": "Denied"}
    assert "pod plugin on a: Denied (see:" in status([sleeper("a", "on")], ours, event)["report"]
