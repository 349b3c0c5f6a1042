"""The history, kept beside the real engine in a simulated world."""

import base64
from random import Random

import pytest

from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.client import ApiError
from ansible_collections.metalwake.k8s.plugins.module_utils.engine.claims import Claim, Want, Withdrawal
from ansible_collections.metalwake.k8s.plugins.module_utils.history import config_maps, period
from ansible_collections.metalwake.k8s.plugins.module_utils.history.timeline import NOT_WATCHED, read_history
from ansible_collections.metalwake.k8s.services.autoscaler import history
from tests.engine_support import Scenario


class ConfigMaps:
    def __init__(self):
        self.stored, self.writes, self.denied = {}, 0, False

    def get(self, kind, name, namespace):
        return self.stored.get(name)

    def list(self, kind, namespace, labels):
        return list(self.stored.values())

    def apply(self, kind, body, manager):
        if self.denied:
            raise ApiError(403, "forbidden")
        self.stored[body["metadata"]["name"]] = body
        self.writes += 1


class Kept(Scenario):
    def __init__(self, count=1, **options):
        self.maps = ConfigMaps()
        super().__init__(count, machines={"m0": {"watts": 100}}, **options)
        self.box = self.boxes["m0"]
        self.run(60)

    def restart(self):
        super().restart()
        self.keeper = history.HistoryKeeper(self.fleet, self.maps)

    def serve(self):
        super().serve()
        if self.service_runs:
            self.keeper.turn(self.now)

    def rest(self, seconds):
        """Quicker than `run`, while nothing happens."""
        for _minute in range(seconds // 60):
            self.now += 60
            self.keeper.turn(self.now)

    def wake(self):
        self.increase()
        self.reach(self.box, "on")
        self.run(60)

    @property
    def history(self):
        return read_history(self.maps, "", self.now)

    def told(self, name="m0"):
        spells = self.history.timelines[name]
        return [(one.activity, one.reason) for one in spells if one.activity != "unknown" or one is not spells[0]]


def test_a_cycle_has_one_entry_for_each_change_with_its_cause():
    world = Kept()
    world.wake()
    world.claim(world.box, Claim("reserve", Want.ON, "Ada has reserved it", lasting=True))
    world.run(60)
    world.claim(world.box, Withdrawal("reserve"))
    world.run(60)
    world.release(world.box)
    world.reach(world.box, "asleep")
    world.run(70)
    assert world.told()[1:] == [
        ("waking", "Cluster Autoscaler asked for a machine"),
        ("on", "It is ready"),
        ("on", "It stays on: Ada has reserved it"),
        ("on", "Nothing holds it on any more"),
        ("asleep", "Cluster Autoscaler no longer needs it"),
    ]
    before = world.told()
    world.restart()
    world.run(70)
    world.rest(config_maps.PERIOD_SECONDS)
    assert world.told() == [*before, ("unknown", NOT_WATCHED), before[-1]]


@pytest.mark.parametrize("want", [Want.ON, Want.PRIVATE])
def test_a_change_shows_within_seconds(want):
    world = Kept(on=True)
    world.run(20)
    world.claim(world.box, Claim("reserve", want, "Ada has reserved it", lasting=True))
    world.run(12)
    assert world.told()[-1] == ("on", "It stays on: Ada has reserved it")


@pytest.mark.parametrize(("owner", "activity"), [("maintenance", "maintenance"), ("repair", "repair"), ("other", "on")])
def test_a_closed_machine_counts_for_whoever_closed_it(owner, activity):
    world = Kept(on=True)
    world.claim(world.box, Claim(owner, Want.CLOSED, "it is closed", lasting=True))
    world.run(70)
    assert world.told()[-1][0] == activity


@pytest.mark.parametrize("cause", ["service", "API server"])
def test_time_that_nobody_observed_is_not_counted_as_sleep(cause):
    world = Kept()
    world.run(600)
    world.service_runs, world.api.up = cause != "service", cause == "service"
    world.run(1800)
    assert (world.told()[-1], world.history.end) == (("unknown", NOT_WATCHED), world.now)
    world.service_runs = world.api.up = True
    if cause == "service":
        world.restart()
    world.run(600)
    *_earlier, before, gap, after = world.history.timelines["m0"]
    assert (before.activity, gap.reason, after.activity) == ("asleep", NOT_WATCHED, "asleep")
    assert 1800 <= gap.seconds < 1900


def test_only_seven_days_are_kept_and_periods_join_without_a_seam():
    world = Kept()
    world.rest(9 * 86400)
    [spell] = world.history.timelines["m0"]
    assert (spell.activity, spell.watts) == ("asleep", 100)
    assert spell.seconds == pytest.approx(7 * 86400, abs=60)
    assert sorted(world.maps.stored) == sorted(config_maps.NAMES)


def test_a_machine_that_left_the_config_is_not_taken_to_sleep_on():
    world = Kept(2)
    world.run(120)
    world.config.machines.pop()
    del world.boxes["m1"]
    world.restart()
    world.run(120)
    assert world.told("m1")[-1] == ("unknown", "The service no longer looks after it")


def test_what_does_not_fit_becomes_unknown(monkeypatch):
    monkeypatch.setattr(history, "MOST_BYTES", 1500)
    world, chance = Kept(2, on=True), Random(1)
    for _change in range(30):
        world.claim(world.box, Claim("reserve", Want.ON, chance.randbytes(100).hex(), lasting=True))
        world.run(10)
    sizes = [len(base64.b64decode(one["binaryData"][period.KEY])) for one in world.maps.stored.values()]
    assert max(sizes) <= 1500
    assert ("unknown", period.TOO_OFTEN) in world.told()
    assert [activity for activity, _reason in world.told("m1")] == ["on"]


def test_a_refused_write_is_told_once_and_made_up_for(caplog):
    world = Kept()
    world.maps.denied = True
    world.wake()
    world.run(300)
    world.maps.denied = False
    world.run(70)
    assert [activity for activity, _reason in world.told()] == ["asleep", "waking", "on"]
    assert caplog.text.count("cannot be stored") == 1


@pytest.mark.parametrize(("version", "words", "kept"), [("2", "newer Metalwake", True), ("1", "is damaged", False)])
def test_a_newer_format_is_left_alone_and_a_damaged_period_is_replaced(version, words, kept):
    world = Kept()
    [stored] = world.maps.stored.values()
    stored["data"]["format"], stored["binaryData"][period.KEY] = version, "AAAA"
    assert words in world.history.unreadable[0]
    world.restart()
    world.run(70)
    assert bool(world.history.unreadable) == kept


def test_a_fleet_at_rest_takes_one_write_a_minute_and_a_dry_run_none():
    world, dry = Kept(20), Kept(dryRun=True)
    before = world.maps.writes
    world.run(600)
    assert (world.maps.writes - before, dry.maps.writes) == (10, 0)
