"""A maintenance among simulated machines, with a service and without one."""

from contextlib import suppress

import pytest

from ansible_collections.metalwake.k8s.plugins.module_utils import names
from ansible_collections.metalwake.k8s.plugins.module_utils.engine.claims import Claim, Want
from ansible_collections.metalwake.k8s.plugins.module_utils.engine.maintenance import Failed, Locked, NotBegun, NotOurs
from ansible_collections.metalwake.k8s.plugins.module_utils.engine.maintenance_note import summarize_maintenance
from ansible_collections.metalwake.k8s.plugins.module_utils.engine.marks import unmanaged_marks
from ansible_collections.metalwake.k8s.plugins.module_utils.engine.node import view_of
from ansible_collections.metalwake.k8s.plugins.module_utils.errors import MetalwakeError
from ansible_collections.metalwake.k8s.services.autoscaler.groups import RequestDenied
from lab.simulation.box import GPU
from lab.simulation.maintainer import TIME_LIMIT, Maintainer
from lab.simulation.person import Killed
from tests.engine_support import Scenario

STATES = ["on", "asleep", "shut-down"]
with_and_without_service = pytest.mark.parametrize("service", [True, False])


def machine(found="on", *, service=True, cordoned=False, name="m0"):
    """m0 has no BMC, and m1 has one."""
    world = Scenario(2, on=found != "asleep", prepare=lambda world: setattr(world, "service_runs", service))
    box = world.boxes[name]
    box.edit({"spec": {"unschedulable": cordoned or None}})
    if found == "shut-down":
        world.person.shut_down(box)
    world.run(60)
    if found == "on":
        world.api.pods[box.name] = "web"
    return world, box


def state(world, box):
    """All that a maintenance must leave as it was, once the service has had its say."""
    world.run(60)
    stored = world.stored(box)
    marks = {key: box.annotations.get(key) for key in (names.SHUT_DOWN_ANNOTATION, names.MAINTENANCE_ANNOTATION)}
    record = stored and (stored.phase, stored.claims, stored.runner, stored.hold, stored.problem)
    leases = set(world.api.objects["leases"])
    return box.on, box.open_to_pods, box.node["spec"].get("unschedulable"), marks, record, leases


def summary(world, box):
    return summarize_maintenance(box.node, world.now)


def failing():
    raise MetalwakeError("the task 'Upgrade' failed")


def killed():
    raise Killed


@with_and_without_service
@pytest.mark.parametrize("name", ["m0", "m1"])
@pytest.mark.parametrize("cordoned", [False, True])
@pytest.mark.parametrize("found", STATES)
def test_a_machine_is_drained_changed_rebooted_and_left_as_it_was_found(found, cordoned, name, service):
    world, box = machine(found, service=service, cordoned=cordoned, name=name)
    before, during = state(world, box), []

    def tasks():
        world.run(300)
        during.extend([box.lets_us_in, box.has_work, box.open_to_pods, summary(world, box).state, box.boots])

    assert Maintainer(world).maintain(box, tasks) == found
    assert during == [True, False, False, "running", box.boots - 1]
    assert box.open_to_pods == (found == "on" and not cordoned)
    assert state(world, box) == before


@with_and_without_service
@pytest.mark.parametrize("found", STATES)
def test_after_a_kill_part_way_a_second_run_restores_what_the_first_found(found, service):
    for calls in range(1, 1000, 5):
        world, box = machine(found, service=service, cordoned=calls % 2 == 1)
        before, maintainer = state(world, box), Maintainer(world)
        maintainer.calls_left = calls
        with suppress(Killed):
            maintainer.maintain(box)
            break
        maintainer.calls_left = float("inf")
        world.run(calls % 3 * 100)
        maintainer.maintain(box)
        assert state(world, box) == before, calls
    assert calls > 30


@with_and_without_service
@pytest.mark.parametrize("found", STATES)
def test_a_failure_keeps_the_machine_on_and_cordoned_until_a_second_run(found, service):
    world, box = machine(found, service=service)
    before = state(world, box)
    with pytest.raises(Failed):
        Maintainer(world).maintain(box, failing)
    world.run(10 * TIME_LIMIT)
    if service:
        with suppress(RequestDenied):
            world.release(box)
        world.run(200)
    assert (box.on, box.open_to_pods) == (True, False)
    assert summary(world, box).problem == "Its maintenance failed: the task 'Upgrade' failed."
    Maintainer(world).maintain(box)
    assert state(world, box) == before


@pytest.mark.parametrize(
    ("fault", "reason"),
    [("login", "logged in"), ("kubelet_broken", "not Ready after a reboot"), ("plugin_broken", "nvidia.com/gpu")],
)
@pytest.mark.parametrize("found", ["on", "shut-down"])
def test_a_reboot_that_goes_wrong_is_a_failure_with_its_cause(fault, reason, found):
    world, box = machine(found)
    with pytest.raises(Failed, match=reason) as failure:
        Maintainer(world).maintain(box, lambda: setattr(box.faults, fault, True))
    setattr(box.faults, fault, False)
    world.run(1000)
    assert (box.open_to_pods, str(failure.value) in summary(world, box).problem) == (False, True)


def test_a_device_that_the_tasks_break_is_missed_without_a_reboot_too():
    world, box = machine()

    def tasks():
        box.faults.plugin_broken = True
        world.run(10)

    with pytest.raises(Failed, match=r"it has 0 of its 1 nvidia\.com/gpu"):
        Maintainer(world).maintain(box, tasks, reboot=False)


def test_a_sleeper_whose_plugin_ended_before_it_must_still_have_all_its_devices():
    world, box = machine("asleep")
    box.edit({"status": {"capacity": {GPU: "2"}, "allocatable": {GPU: "0"}}})
    with pytest.raises(Failed, match="it has 1 of its 2"):
        Maintainer(world).maintain(box)


def test_a_sleeper_that_does_not_boot_can_be_tried_again_at_once():
    world, box = machine("asleep")
    before, box.faults.will_not_boot = state(world, box), True
    with pytest.raises(Failed, match="did not become Ready"):
        Maintainer(world).maintain(box)
    box.faults.will_not_boot = False
    Maintainer(world).maintain(box)
    assert state(world, box) == before


@with_and_without_service
@pytest.mark.parametrize("cordoned", [False, True])
def test_handing_back_lifts_only_our_cordon(cordoned, service):
    world, box = machine(service=service, cordoned=cordoned)
    before = state(world, box)
    with pytest.raises(Failed):
        Maintainer(world).maintain(box, failing)
    assert [Maintainer(world).hand_back(box) for _ in range(2)] == [True, False]
    assert (state(world, box), box.boots) == (before, 0)


def test_the_lock_of_a_killed_run_runs_out_and_its_cordon_stays():
    world, box = machine()
    with pytest.raises(Killed):
        Maintainer(world).maintain(box, killed)
    with pytest.raises(Locked):
        Maintainer(world).maintain(box)
    world.run(TIME_LIMIT + 10)
    assert (world.stored(box).claims, box.open_to_pods, summary(world, box).state) == ((), False, "stopped")
    Maintainer(world).maintain(box)
    assert box.open_to_pods


def test_a_cordon_that_was_cluster_autoscalers_outlasts_a_killed_run_and_no_finished_one():
    world, box = machine()
    del world.api.pods[box.name]
    box.taint(cordon=True)
    world.release(box)
    world.reach(box, "asleep")
    with pytest.raises(Killed):
        Maintainer(world).maintain(box, killed)
    assert unmanaged_marks(view_of(box.node)).cordoned, "uninstall would open it"
    world.run(TIME_LIMIT + 60)
    assert (box.on, box.open_to_pods) == (True, False)
    assert (Maintainer(world).maintain(box), box.node["spec"].get("unschedulable")) == ("asleep", None)


def test_a_run_that_was_taken_over_goes_no_further():
    world, box = machine()
    second = Maintainer(world)
    second.take_over = True

    def meanwhile():
        with suppress(Killed):
            second.maintain(box, killed)

    with pytest.raises(NotOurs):
        Maintainer(world).maintain(box, meanwhile)
    assert (box.boots, summary(world, box).state) == (0, "running")


def test_a_shutdown_by_hand_in_the_middle_is_not_undone():
    world, box = machine()
    with pytest.raises(Failed, match="shut it down by hand"):
        Maintainer(world).maintain(box, lambda: world.person.shut_down(box))
    Maintainer(world).hand_back(box)
    assert (box.on, world.phase(box), box.node["spec"]["unschedulable"]) == (False, "shut-down", True)
    world.person.wake(box)
    world.run_until(lambda: box.open_to_pods, limit=100)


def test_a_second_shutdown_stops_the_maintenance_that_is_waking_the_machine():
    world, box = machine("shut-down", name="m1")
    box.faults.plugin_broken = True

    def cut_the_power_and_shut_down():
        if box.on and world.stored(box).step == "verify":
            box.switch(False)
            world.person.shut_down(box)

    with pytest.raises(MetalwakeError):
        Maintainer(world, meanwhile=cut_the_power_and_shut_down).maintain(box)
    world.run(600)
    assert (box.on, box.boots, world.phase(box)) == (False, 1, "shut-down")


@with_and_without_service
def test_a_wake_by_hand_in_the_middle_opens_nothing(service):
    world, box = machine("shut-down", service=service)
    before = state(world, box)

    def tasks():
        world.person.wake(box)
        world.run(60)
        assert not box.open_to_pods

    Maintainer(world).maintain(box, tasks)
    assert state(world, box) == before


def test_the_service_and_the_api_server_may_go_down_with_the_machine():
    world, box = machine()

    def follow_the_machine():
        world.api.up = box.on_the_network

    def tasks():
        world.service_runs = False
        world.every_step.append(follow_the_machine)

    Maintainer(world).maintain(box, tasks)
    assert (box.boots, box.open_to_pods) == (1, True)


@pytest.mark.parametrize("cause", ["login", "firewall", "repair"])
def test_a_refusal_writes_nothing(cause):
    world, box = machine()
    box.faults.login, box.firewalled = cause == "login", cause == "firewall"
    if cause == "repair":
        world.service_runs = False
        world.claim(box, Claim("repair-step", Want.EXCLUSIVE, "it is being repaired", lasting=True))
        world.write()
    before = box.node
    with pytest.raises(MetalwakeError if cause == "login" else NotBegun):
        Maintainer(world).maintain(box)
    assert box.node == before


def test_a_machine_that_repair_gave_up_on_stays_closed():
    world, box = machine()
    world.claim(box, Claim("repair", Want.CLOSED, "it needs a person", lasting=True))
    world.run(10)
    before = state(world, box)
    Maintainer(world).maintain(box)
    assert (box.boots, box.open_to_pods, state(world, box)) == (1, False, before)


@pytest.mark.parametrize("text", ["in repair", "[]", '{"version": 1}', '{"version": 2}'])
def test_a_note_that_cannot_be_read_is_reported_and_kept(text):
    world, box = machine()
    box.annotate(names.MAINTENANCE_ANNOTATION, text)
    with pytest.raises(MetalwakeError, match=r"Remove it|newer Metalwake"):
        Maintainer(world).maintain(box)
    assert (summary(world, box).state, box.annotations[names.MAINTENANCE_ANNOTATION]) == ("unreadable", text)
