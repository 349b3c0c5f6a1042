"""A group's limits at any moment, and what people may write for them."""

import os
import subprocess
import sys
import time
from datetime import datetime
from random import Random

import pytest

from ansible_collections.metalwake.k8s.plugins.module_utils.autoscaler_config import likely_mistakes, load, parse
from ansible_collections.metalwake.k8s.plugins.module_utils.errors import MetalwakeError
from ansible_collections.metalwake.k8s.plugins.module_utils.week import weekdays_in
from tests.support import role_settings

DAYS = ["mon", "tue", "wed", "thu", "fri", "sat", "sun"]
QUARTER, DAY = 900, 86400
# Each zone's rule is also given in the form that the C library works out by itself, with no zone files.
CLOCK_CHANGES = [
    ("Europe/Berlin", "CET-1CEST,M3.5.0,M10.5.0/3", ["2026-03-29", "2026-10-25"]),
    ("America/New_York", "EST5EDT,M3.2.0,M11.1.0", ["2026-03-08", "2026-11-01"]),
    # At midnight, so that a day lacks its first hour or has its last one twice.
    ("America/Santiago", "<-04>4<-03>,M9.1.6/24,M4.1.6/24", ["2024-04-07", "2024-09-08"]),
    # By half an hour.
    ("Australia/Lord_Howe", "<+1030>-10:30<+11>-11,M10.1.0,M4.1.0", ["2026-04-05", "2026-10-04"]),
    ("Asia/Kathmandu", "<+0545>-5:45", ["2026-12-31"]),
]


def group(*windows, zone="Europe/Berlin", **more):
    entry = {"id": "g", "maxSize": 9, "schedule": {"timeZone": zone, "windows": list(windows)}, **more}
    return parse({"nodeGroup": entry, "nodes": []}).groups[0]


def at(text):
    return datetime.fromisoformat(text).timestamp()


@pytest.fixture
def local_clock(monkeypatch):
    def set_to(rule):
        monkeypatch.setenv("TZ", rule)
        time.tzset()

    yield set_to
    monkeypatch.undo()
    time.tzset()


def by_watching_the_clock(windows, usual, first, last):
    """Like a caretaker who works through a weekly list of switches, each once, as the clock on the wall gets there."""
    is_open, done_until, found = [0] * len(windows), None, {}
    for moment in range(first, last, QUARTER):
        shown = moment + time.localtime(moment).tm_gmtoff
        for tick in range((done_until or shown) + QUARTER, shown + 1, QUARTER):
            clock = time.gmtime(tick)
            for number, window in enumerate(windows):
                if time.strftime("%H:%M", clock) == window["end"].replace("24:", "00:"):
                    is_open[number] = False
                if time.strftime("%H:%M", clock) == window["start"] and DAYS[clock.tm_wday] in window["days"]:
                    is_open[number] = True
        done_until = max(done_until or shown, shown)
        sizes = dict(usual)
        for window, opened in zip(windows, is_open, strict=True):
            sizes |= window if opened else {}
        found[moment] = tuple(min(sizes[key], sizes["maxSize"]) for key in ("minSize", "maxSize", "spare"))
    return found


def random_window(random):
    def clock(*more):
        return random.choice([*more, *(f"{hour:02}:{minute:02}" for hour in hours for minute in (0, 15, 30))])

    hours = random.choice([(0, 1, 2, 3, 23), (1, 2), range(24)])
    days = random.sample(DAYS, random.randint(1, 7))
    key = random.choice(["minSize", "maxSize", "spare"])
    return {"days": days, "start": clock(), "end": clock("24:00"), key: random.randint(0, 5)}


@pytest.mark.parametrize(("zone", "rule", "day"), [(*one[:2], day) for one in CLOCK_CHANGES for day in one[2]])
def test_limits_and_their_ends_agree_with_someone_who_watches_the_clock(local_clock, zone, rule, day):
    local_clock(rule)
    random, change, changes_seen = Random(zone + day), int(at(f"{day}T00:00Z")), 0
    for _schedule in range(12):
        windows = [random_window(random) for _window in range(random.randint(1, 4))]
        usual = {"minSize": random.randint(0, 2), "maxSize": 4, "spare": random.randint(0, 1)}
        expected = by_watching_the_clock(windows, usual, change - 4 * DAY, change + 10 * DAY)
        tested = group(*windows, zone=zone, **usual)
        for moment in range(change - DAY, change + DAY, QUARTER):
            later = (one for one in range(moment, change + 10 * DAY, QUARTER) if expected[one] != expected[moment])
            limits, until = tested.period_at(moment + random.choice((0, QUARTER - 0.001)))
            assert (limits, until if until < change + 10 * DAY else 0) == (expected[moment], next(later, 0)), windows
            changes_seen += until == moment + QUARTER
    assert changes_seen > 10


@pytest.mark.parametrize(
    ("window", "opens", "closes"),
    [
        ({"days": "fri", "start": "22:00", "end": "6:00"}, "2026-01-02T22:00+01:00", "2026-01-03T06:00+01:00"),
        ({"days": "sat-sun"}, "2026-01-03T00:00+01:00", "2026-01-05T00:00+01:00"),
        ({"days": "mon", "start": "08:00", "end": "08:00"}, "2026-01-05T08:00+01:00", "2026-01-06T08:00+01:00"),
        ({"days": "sun", "start": "02:30", "end": "04:00"}, "2026-03-29T03:00+02:00", "2026-03-29T04:00+02:00"),
        ({"days": "sun", "start": "02:15", "end": "02:45"}, "2026-10-25T02:15+02:00", "2026-10-25T02:45+02:00"),
    ],
)
def test_when_a_window_opens_and_closes(window, opens, closes):
    tested = group({**window, "maxSize": 0})
    assert tested.period_at(at(opens) - 1) == ((0, 9, 0), at(opens))
    assert tested.period_at(at(opens)) == ((0, 0, 0), at(closes))
    assert tested.period_at(at(closes)).until > at(closes) + 4 * DAY


def test_limits_that_never_change_have_no_end():
    assert group({"minSize": 2}, spare=1).period_at(1e9) == ((2, 9, 1), 0)
    assert group(schedule=None, minSize=1).period_at(1e9) == ((1, 9, 0), 0)


@pytest.mark.parametrize(
    ("days", "numbers"),
    [("Fri-Mon", {4, 5, 6, 0}), (["Tuesday", "thurs"], {1, 3}), ("mon, wed - thu", {0, 2, 3}), ("weekends", {5, 6})],
)
def test_ways_to_write_days(days, numbers):
    assert weekdays_in(days) == numbers


def test_a_config_file_needs_no_quotes_and_the_system_no_zone_files(tmp_path):
    (tmp_path / "config.yaml").write_text(
        "nodes: []\nnodeGroup:\n  id: g\n  schedule:\n    timeZone: Europe/Oslo\n"
        "    windows: [{days: mon-fri, start: 18:00, end: 24:00, maxSize: 0}, {days: [sat], start: 8:30, spare: 7}]\n"
    )
    config = load(tmp_path / "config.yaml")
    assert config.groups[0].period_at(at("2026-01-05T18:00+01:00")) == ((0, 0, 0), at("2026-01-06T00:00+01:00"))
    assert "`spare` of window 2 is 7, but at most 0" in likely_mistakes(config)[0]
    check = f"import pathlib, {load.__module__} as config; config.load(pathlib.Path('config.yaml'))"
    subprocess.run([sys.executable, "-c", check], cwd=tmp_path, env={**os.environ, "PYTHONTZPATH": ""}, check=True)


@pytest.mark.parametrize(
    ("window", "zone", "words"),
    [
        ({"start": "24:00", "spare": 1}, "UTC", "cannot start at 24:00"),
        ({"days": [], "spare": 1}, "UTC", "at least one day"),
        ({"start": "08:00"}, "UTC", "changes nothing"),
        ({"minSize": 2, "maxSize": 1}, "UTC", "has a minimum above its maximum"),
        ({"spare": 1}, "localtime", "no such time zone"),
        ({"spare": 1}, "../etc/passwd", "no such time zone"),
        ({"spare": 1}, "Europe", "no such time zone"),
    ],
)
def test_a_schedule_that_is_refused(window, zone, words):
    with pytest.raises(MetalwakeError, match=f"group g: .*{words}"):
        group(window, zone=zone)


@pytest.mark.parametrize(
    ("window", "zone", "words"),
    [
        ({"end": 1080}, "UTC", r"windows\[1\].end is 1080. .*YAML reads 18:00 as the number 1080"),
        ({"end": "6pm"}, "UTC", "24-hour clock"),
        ({"end": "24:30"}, "UTC", "24-hour clock"),
        ({"start": 8}, "UTC", "24-hour clock"),
        ({"days": [1]}, "UTC", "English names"),
        ({True: ["mon"]}, "UTC", "unknown key .*It takes days, start, end"),
        ({}, "berlin", r"Did you mean Europe/Berlin\?"),
        ({}, "UTC+1", "Use a name such as"),
        ({}, "CEST", "Use a name such as"),
        ({}, "EST", "not follow daylight saving time. .* America/New_York"),
        ({}, "UTC", "Entry 1: The window changes nothing"),
        ({"start": None, "spare": 1}, "UTC", "start or end is empty"),
        ({"min_size": "10", "max_size": 9}, "UTC", "minimum above its maximum"),
    ],
)
def test_variables_that_are_refused(window, zone, words):
    with pytest.raises(MetalwakeError, match=words):
        role_settings("autoscaler", groups=[{"name": "g", "schedule": {"time_zone": zone, "windows": [window]}}])
