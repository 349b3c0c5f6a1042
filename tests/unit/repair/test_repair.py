"""The real engine and repair among simulated machines. m0 has no BMC, and m1 has one."""

import pytest

from ansible_collections.metalwake.k8s.plugins.module_utils import names
from ansible_collections.metalwake.k8s.plugins.module_utils.driver_faults import (
    FEWER_BOUND,
    MISMATCH,
    NOT_BOUND,
    NOT_LOADED,
)
from ansible_collections.metalwake.k8s.plugins.module_utils.engine.claims import Claim, Want, Withdrawal
from ansible_collections.metalwake.k8s.plugins.module_utils.engine.summary import summarize
from ansible_collections.metalwake.k8s.plugins.module_utils.repair.situation import Chore, Report, Verdict
from lab.simulation.box import Breakdown
from lab.simulation.world import STEP
from tests.engine_support import Scenario

LIMITS = {"unreachable": 200, "verify": 100, "settle": 30, "probation": 300}
TIMING = {"boot": 100, "devices": 30, "drain": 20, "powerOff": 80}
CUT = {"cutPower": True}
POD = {"spec": {"containers": [{"name": "test", "image": "test"}]}}
BOTH = pytest.mark.parametrize("name", ["m0", "m1"])


def fleet(count=2, *, consent=None, machine=None, on=True, config=None, **limits):
    machines = {f"m{n}": {"repair": consent or {}, **(machine or {})} for n in range(count)}
    world = Scenario(count, on=on, machines=machines, repair=LIMITS | limits, timing=TIMING, **config or {})
    world.run(60)
    return world


def broken(name="m0", kind="GPU", cure="reboot", after=0, **options):
    world = fleet(**options)
    box = world.boxes[name]
    box.breakdown = Breakdown(kind, cure, after)
    return world, box


def reach(world, box, stage):
    world.run_until(lambda: world.repair(box).stage == stage)


def switches(box):
    return box.reboots, box.power_offs


def hand_back(box):
    """As `status` says to."""
    box.annotate(*summarize(box.node).fix.split()[-1].split("="))


@BOTH
@pytest.mark.parametrize("sleeps", [True, False])
@pytest.mark.parametrize("kind", ["GPU", "kubelet"])
def test_a_reboot_cures_it_and_it_serves_again(name, sleeps, kind):
    world, box = broken(name, kind, machine={"sleeps": sleeps})
    world.api.pods[name] = "training"
    reach(world, box, "probation")
    world.run(2 * STEP)
    assert (switches(box), box.open_to_pods, box.has_gpu) == ((1, 0), True, True)
    assert "repaired by a reboot" in summarize(box.node).reason
    assert not world.problem(box)
    assert world.chores_done == [(name, Chore.SAVE_EVIDENCE), (name, Chore.RECORD_OUTCOME)]
    reach(world, box, "")
    assert (world.stored(box).claims, len(world.repair(box).attempts)) == ((), 1)
    assert bool(box.node["spec"].get("providerID")) == sleeps


def test_its_pod_gets_a_healthy_sleeper_meanwhile():
    world = fleet(on=False)
    world.autoscaler.wanted_pods = 1
    world.every_step.append(world.autoscaler.loop)
    world.run_until(lambda: world.api.pods)
    faulty, healthy = sorted(world, key=lambda box: not box.has_work)
    faulty.breakdown = Breakdown("GPU")
    world.run_until(lambda: healthy.has_work)
    assert world.repair(faulty).stage in ("rebooting", "verifying")
    world.reach(faulty, "asleep")
    assert (faulty.breakdown, faulty.reboots, healthy.has_work) == (None, 1, True)


@BOTH
def test_a_power_cycle_follows_a_reboot_that_did_not_help(name):
    world, box = broken(name, cure="power cycle")
    world.run_until(lambda: not box.on)
    off_at = world.now
    reach(world, box, "probation")
    assert (switches(box), box.breakdown) == ((1, 1), None)
    assert box.switched_at - off_at >= 10


def test_a_machine_that_cannot_be_woken_is_only_ever_rebooted():
    world, box = broken(cure="person", machine={"sleeps": False, "mac": None}, count=1)
    reach(world, box, "needs-person")
    assert switches(box) == (2, 0)


@BOTH
@pytest.mark.parametrize("attempts", [1, 2, 3])
@pytest.mark.parametrize(("kind", "after"), [("GPU", 0), ("GPU", 25), ("GPU", 120), ("missing GPU", 0)])
def test_a_fault_that_returns_at_every_boot_gets_exactly_the_allowed_attempts(name, attempts, kind, after):
    world, box = broken(name, kind, "person", after, attempts=attempts)
    box.reboot()
    reach(world, box, "needs-person")
    world.run(2000)
    assert (switches(box), box.on, box.open_to_pods) == ((1, attempts - 1), True, False)
    assert "Tried: a reboot" + " and then a power cycle" * (attempts - 1) + "." in world.problem(box)


@BOTH
@pytest.mark.parametrize("every", [1, 2, 3, 5])
def test_the_count_holds_when_the_service_is_killed_at_each_change(name, every):
    world, box = broken(name, cure="person")
    seen = []

    def kill():
        stored, repair = world.stored(box), world.repair(box)
        if (state := (repair.stage, len(repair.tried), stored.step, stored.power.state)) not in seen:
            seen.append(state)
            if len(seen) % every == 0:
                world.restart()

    world.every_step.append(kill)
    reach(world, box, "needs-person")
    assert (box.boots, len(world.repair(box).attempts)) == (2, 2)
    assert len(seen) > 8


def test_attempts_are_counted_across_repairs_until_they_leave_the_window():
    world = fleet(window=4000)
    box = world.boxes["m0"]

    def fails_and_reaches(stage):
        box.breakdown = Breakdown("GPU")
        world.run_until(lambda: world.repair(box).stage in ("probation", "needs-person"))
        assert world.repair(box).stage == stage
        world.run(400)

    fails_and_reaches("probation")
    world.run(4000)
    fails_and_reaches("probation")
    fails_and_reaches("probation")
    fails_and_reaches("needs-person")
    assert switches(box) == (3, 0)


def test_a_hardware_fault_is_drained_and_never_restarted_and_a_person_hands_it_back():
    world, box = broken(kind="hardware", cure="person")
    world.api.pods[box.name] = "training"
    world.run(200)
    assert (switches(box), box.has_work, box.open_to_pods) == ((0, 0), False, False)
    assert "no restart cures a hardware fault" in world.problem(box)
    assert world.fleet.may_disrupt(world.member(world.boxes["m1"]))

    hand_back(box)
    world.run(400)
    assert (world.repair(box).stage, box.open_to_pods) == ("needs-person", False)
    box.breakdown = None
    world.run(400)
    assert not box.open_to_pods
    hand_back(box)
    world.run_until(lambda: box.open_to_pods, 60)
    assert switches(box) == (0, 0)


def test_handing_back_works_after_a_shutdown_by_hand_and_gives_the_attempts_back():
    world, box = broken(cure="person")
    reach(world, box, "needs-person")
    world.person.shut_down(box)
    box.breakdown = None
    hand_back(box)
    world.run(1000)
    assert not box.on
    world.person.wake(box)
    world.run_until(lambda: box.open_to_pods, 200)
    assert (world.repair(box).attempts, box.reboots) == ((), 1)


@pytest.mark.parametrize("hold", ["login", "keep-awake", "budget"])
def test_a_hold_or_a_disruption_budget_costs_no_attempt_and_keeps_no_other_machine_waiting(hold):
    world, box = broken(count=5)
    other = world.boxes["m1"]
    world.api.pods[box.name] = "training"

    def keep(on):
        box.faults.login = on and hold == "login"
        box.annotate(names.KEEP_AWAKE_ANNOTATION, "true" if on and hold == "keep-awake" else None)
        world.api.protected = {box.name} if on and hold == "budget" else set()

    keep(True)
    world.run(1000)
    other.breakdown = Breakdown("GPU")
    reach(world, other, "probation")
    reach(world, box, "waiting")
    assert (switches(box), box.has_work, box.open_to_pods, world.repair(box).attempts) == ((0, 0), True, False, ())
    assert hold in world.problem(box)
    keep(False)
    reach(world, box, "probation")
    assert (switches(box), len(world.repair(box).attempts)) == ((1, 0), 1)


def test_a_held_machine_that_someone_reboots_is_verified_and_not_rebooted_again():
    world, box = broken()
    box.faults.login = True
    world.run(200)
    box.faults.login = False
    box.reboot()
    reach(world, box, "probation")
    assert (switches(box), box.boots) == ((0, 0), 1)


def test_a_fault_that_a_quick_reboot_left_on_the_node_starts_no_repair():
    world, box = broken()
    box.edit({"spec": {"unschedulable": True}})
    world.run(60)
    assert "cordoned" in world.problem(box)
    box.reboot()
    world.run_until(lambda: box.node["status"]["nodeInfo"]["bootID"] == box.boot_id)
    box.edit({"spec": {"unschedulable": None}})
    assert world.phases_during(box, 300) == {"on"}
    assert switches(box) == (0, 0)


@pytest.mark.parametrize("at_once", [1, 2])
def test_only_so_many_machines_are_restarted_at_once(at_once):
    world = fleet(8, atOnce=at_once)
    faulty, most = list(world)[:3], []
    for box in faulty:
        box.breakdown = Breakdown("GPU", "power cycle")
    at_work = ("rebooting", "power-cycling", "verifying")
    world.every_step.append(lambda: most.append(sum(world.repair(box).stage in at_work for box in world)))
    world.run_until(lambda: all(box.open_to_pods and not box.breakdown for box in faulty))
    assert max(most) == at_once


@pytest.mark.parametrize(
    ("awake", "asleep", "failing", "repaired"),
    [
        (1, 0, 1, True),
        (2, 0, 1, True),
        (1, 7, 1, True),
        (2, 0, 2, False),
        (2, 6, 2, False),
        (5, 0, 2, True),
        (5, 0, 3, False),
    ],
)
@pytest.mark.parametrize("kind", ["GPU", "kubelet"])
def test_nothing_is_repaired_while_many_fail_and_sleepers_do_not_count(awake, asleep, failing, repaired, kind):
    world = fleet(awake + asleep)
    for box in list(world)[awake:]:
        world.release(box)
    world.run(200)
    for box in list(world)[:failing]:
        box.breakdown = Breakdown(kind)
    world.run(1500)
    assert sum(box.reboots for box in world) == failing * repaired
    assert bool(world.repairs.paused) != repaired


def test_the_last_machine_to_come_back_from_an_outage_is_not_taken_for_hung():
    world = fleet(3, consent=CUT)
    for box in world:
        box.faults.unplugged = True
    world.run(2000)
    for name in ("m0", "m2", "m1"):
        world.boxes[name].faults.unplugged = False
        world.run(60)
    world.run(300)
    assert [(box.boots, box.open_to_pods) for box in world] == [(0, True)] * 3


def test_silence_proves_nothing_while_other_nodes_are_silent_too():
    machines = {"m1": {"repair": CUT}}
    world = Scenario(4, on=True, machines=machines, repair=LIMITS, timing=TIMING)
    for name in ("m1", "m3"):
        world.boxes[name].faults.unplugged = True
    world.run(2000)
    assert world.boxes["m1"].power_offs == 0
    world.boxes["m3"].faults.unplugged = False
    world.run_until(lambda: world.boxes["m1"].power_offs, 400)


def test_a_hung_machine_keeps_its_power_without_the_further_consent_and_returns_by_itself():
    world, box = broken("m1", "hung", "power cycle")
    reach(world, box, "needs-person")
    assert (switches(box), world.repair(box).attempts) == ((0, 0), ())
    assert "does not answer" in world.problem(box)
    box.breakdown = None
    world.run_until(lambda: box.open_to_pods, 200)


@pytest.mark.parametrize("fences", [False, True])
def test_a_hung_machine_has_its_power_cut_and_is_out_of_service_only_while_it_is_off(fences):
    world, box = broken("m1", "hung", "power cycle", consent=CUT | {"outOfServiceTaint": fences})
    fenced = []
    world.every_step.append(lambda: fenced.append(box.tainted(names.OUT_OF_SERVICE_TAINT)))
    reach(world, box, "probation")
    assert (switches(box), len(world.repair(box).attempts), fenced[-1]) == ((0, 1), 1, False)
    assert sum(fenced) * STEP >= 85 if fences else not any(fenced)


@pytest.mark.parametrize(("consent", "stage"), [(CUT, "probation"), ({}, "needs-person")])
def test_a_machine_that_obeys_no_request_to_stop(consent, stage):
    world, box = broken("m1", consent=consent)
    box.faults.will_not_stop = True
    reach(world, box, stage)
    assert (box.boots, len(world.repair(box).attempts)) == (bool(consent), 2)


@BOTH
@pytest.mark.parametrize("sleeps", [True, False])
def test_a_machine_that_went_off_by_itself_is_powered_on_only_if_it_never_sleeps(name, sleeps):
    world = fleet(machine={"sleeps": sleeps})
    box = world.boxes[name]
    box.switch(False)
    world.run(1000)
    assert (box.on, box.open_to_pods) == (not sleeps, not sleeps)


@pytest.mark.parametrize("config", [{"dryRun": True}, None])
def test_a_dry_run_says_what_it_would_do(config):
    world, box = broken(config=config, dryRun=not config)
    world.api.pods[box.name] = "training"
    world.run(1000)
    assert (switches(box), box.has_work, box.open_to_pods) == ((0, 0), True, True)
    assert world.member(box).record.notes[0].says.startswith("Dry run: it would be drained and restarted")


@pytest.mark.parametrize("reason", ["no consent", "control plane", "maintenance", "shut down"])
def test_machines_that_are_left_alone(reason):
    world = fleet(machine={"repair": None} if reason == "no consent" else {"sleeps": False})
    box = world.boxes["m1"]
    box.monitored = True
    if reason == "control plane":
        box.edit({"metadata": {"labels": {"node-role.kubernetes.io/control-plane": ""}}})
    elif reason == "maintenance":
        world.claim(box, Claim("maintenance", Want.CLOSED, "", lasting=True))
    elif reason == "shut down":
        world.person.shut_down(box)
    box.breakdown = Breakdown("GPU")
    world.run(1500)
    assert (box.boots, world.repair(box).stage) == (0, "")
    if reason == "maintenance":
        world.claim(box, Withdrawal("maintenance"))
        reach(world, box, "probation")


@pytest.mark.parametrize(
    ("verdict", "stage", "boots", "words"),
    [
        (Verdict.DONE, "probation", 1, "repaired by a reboot"),
        (Verdict.FAILED, "needs-person", 2, "the test pod failed (why)"),
        (Verdict.RUNNING, "needs-person", 2, "did not finish"),
        (Verdict.NOT_STARTED, "needs-person", 1, "could not be started (why)"),
    ],
)
def test_the_test_pod_decides(verdict, stage, boots, words):
    world, box = broken(testPod=POD)
    world.test_pod_report = Report(verdict, "why")
    world.run(2 * STEP)
    while world.repair(box).stage != stage:
        assert not box.open_to_pods
        assert world.now < 1e9 + 3000
        world.run(STEP)
    assert box.boots == boots
    assert words in (world.problem(box) or summarize(box.node).reason)


def test_leaving_the_group_releases_a_waiting_machine_but_not_one_that_needs_a_person():
    world = fleet(8)
    waiting, given_up = world.boxes["m0"], world.boxes["m1"]
    waiting.faults.login = True
    waiting.breakdown, given_up.breakdown = Breakdown("GPU"), Breakdown("hardware", "person")
    world.run(200)
    for machine in world.config.machines:
        machine.repair = None
    world.restart()
    world.run(200)
    assert (waiting.open_to_pods, given_up.open_to_pods) == (True, False)
    hand_back(given_up)
    world.run_until(lambda: given_up.open_to_pods, 60)


@pytest.mark.parametrize("how", ["slow reboot", "power button"])
def test_a_waiting_machine_that_its_user_takes_down_is_given_time_to_come_back(how):
    world, box = broken("m1", cure="person", consent=CUT)
    box.faults.login = True
    world.run(100)
    box.faults.login, box.breakdown, box.boot_seconds = False, None, 150
    if how == "power button":
        box.switch(False)
        world.run(20)
        box.switch(True)
    else:
        box.reboot()
    reach(world, box, "probation")
    assert (switches(box), box.boots) == ((0, 0), 1)


def test_a_machine_that_is_handed_back_while_it_is_off_is_powered_on():
    world, box = broken(kind="hardware", cure="person")
    reach(world, box, "needs-person")
    box.switch(False)
    world.run(1000)
    box.breakdown = None
    assert not box.on
    hand_back(box)
    world.run_until(lambda: box.open_to_pods)


@pytest.mark.parametrize("cause", [MISMATCH, NOT_BOUND, NOT_LOADED, FEWER_BOUND])
def test_a_driver_gets_time_to_be_built_before_it_is_repaired(cause):
    world = fleet()
    box = world.boxes["m0"]
    box.breakdown = Breakdown("GPU", message=f"Check the driver, or reboot. {cause}.")
    assert world.phases_during(box, LIMITS["verify"] - STEP) == {"on"}
    reach(world, box, "probation")
    assert switches(box) == (1, 0)


@pytest.mark.parametrize("when", ["drain", "reboot"])
def test_a_hardware_fault_that_follows_another_is_not_rebooted_away(when):
    world, box = broken()
    world.api.pods[box.name], world.api.protected = "training", {box.name} if when == "drain" else set()
    world.run_until(lambda: world.stored(box).step == when)
    box.breakdown = Breakdown("hardware", "reboot")
    world.run(STEP)
    world.api.protected = set()
    reach(world, box, "needs-person")
    assert (box.reboots, box.power_offs) == (when == "reboot", 0)


def test_faults_that_come_one_after_the_other_do_not_close_the_whole_fleet():
    world = fleet(6)
    for box in world:
        box.breakdown = Breakdown("GPU", "person")
        world.run(900)
    assert [box.open_to_pods for box in world] == [False] * 3 + [True] * 3
    assert "3 of 6 machines need a person" in world.problem(box)


@pytest.mark.parametrize("how", ["cordon", "shutdown"])
def test_a_machine_that_is_taken_while_it_is_verified_gives_up_its_turn(how):
    world, box = broken(count=5)
    other = world.boxes["m1"]
    reach(world, box, "rebooting")
    other.breakdown = Breakdown("GPU")
    reach(world, box, "verifying")
    assert "the turn of m0" in summarize(other.node).reason
    if how == "cordon":
        box.edit({"spec": {"unschedulable": True}})
    else:
        world.person.shut_down(box)
    reach(world, other, "probation")
    assert "Its repair waits" in world.problem(box)


def test_a_machine_can_be_handed_back_with_fewer_gpus():
    world, box = broken(machine={"resources": {"nvidia.com/gpu": 2}})
    reach(world, box, "needs-person")
    assert "1 of 2 nvidia.com/gpu" in world.problem(box)
    hand_back(box)
    world.run_until(lambda: box.open_to_pods, 60)


def test_gpus_that_show_under_a_new_name_are_not_missing():
    world = fleet(machine={"resources": {"nvidia.com/gpu": None, "nvidia.com/mig-1g.10gb": 7}})
    box = world.boxes["m0"]
    box.reboot()
    world.run(1000)
    assert (switches(box), world.repair(box).stage) == ((0, 0), "")


def test_a_fault_that_has_passed_gets_no_second_attempt():
    world, box = broken()
    reach(world, box, "probation")
    box.faults.login, box.breakdown = True, Breakdown("GPU")
    world.run(100)
    box.breakdown = None
    world.run_until(lambda: box.open_to_pods, 200)
    box.faults.login = False
    world.run(1000)
    assert switches(box) == (1, 0)


def test_a_held_machine_is_tried_less_and_less_often_and_always_shows_why():
    world, box = broken()
    box.faults.login = True
    world.run(60)
    problems = set()
    world.every_step.append(lambda: problems.add(world.problem(box)))
    world.run(3600)
    assert ["(login)" in problem for problem in problems] == [True]
    assert len(world.chores_done) < 15


def test_no_power_is_cut_once_an_admin_has_cordoned_the_machine():
    world, box = broken("m1", consent=CUT)
    box.faults.will_not_stop = True
    world.run_until(lambda: box.power_offs)
    box.edit({"spec": {"unschedulable": True}})
    world.run(1000)
    assert (box.boots, box.on) == (0, True)


def test_a_gpu_that_is_missing_after_a_boot_is_repaired_also_after_a_restart_of_the_service():
    world, box = broken(kind="missing GPU", cure="power cycle")
    box.reboot()
    world.run(60)
    world.restart()
    reach(world, box, "probation")
    assert box.has_gpu


def test_a_sleeper_that_was_switched_off_long_ago_does_not_explain_a_hang():
    world = fleet(3, consent=CUT)
    world.boxes["m0"].switch(False)
    world.run(1000)
    world.boxes["m1"].breakdown = Breakdown("hung", "power cycle")
    world.run(100)
    world.restart()
    reach(world, world.boxes["m1"], "probation")


@pytest.mark.parametrize(("optional", "reboots"), [({}, 1), ({"nvidia.com/gpu": 1}, 0)])
def test_an_optional_gpu_that_does_not_come_up_starts_no_repair(optional, reboots):
    world, box = broken(kind="missing GPU", cure="person", consent={"optionalDevices": optional} if optional else {})
    box.reboot()
    world.run(1000)
    assert (box.reboots, box.open_to_pods) == (reboots, bool(optional))


def test_a_repair_does_not_wait_for_an_optional_gpu():
    world, box = broken(
        machine={"resources": {"nvidia.com/gpu": 2}}, consent={"optionalDevices": {"nvidia.com/gpu": 1}}
    )
    reach(world, box, "probation")
    assert switches(box) == (1, 0)
