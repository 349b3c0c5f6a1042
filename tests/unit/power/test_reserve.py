"""What people may write in a reservation, as the module's options and as the annotation."""

from datetime import UTC, datetime

import pytest

from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.reservations import (
    clock_time,
    read_reservation,
    reservation_holds,
)
from ansible_collections.metalwake.k8s.plugins.module_utils.errors import MetalwakeError
from ansible_collections.metalwake.k8s.plugins.module_utils.names import RESERVATION_PREFIX
from ansible_collections.metalwake.k8s.plugins.plugin_utils.power.reserve import checked_owner, reservation_from

# The night after it, Berlin's clocks go forward.
NOW = datetime(2030, 3, 30, 19, 0, tzinfo=UTC).timestamp()


def from_options(**options):
    usual = {"duration": None, "until": None, "reason": None, "time_zone": "Europe/Berlin", "exclusive": False}
    return reservation_from({**usual, **options}, "ana", NOW)


@pytest.mark.parametrize(
    ("options", "end"),
    [
        ({"duration": "90m"}, "2030-03-30T20:30:00Z"),
        ({"duration": " 1h30m "}, "2030-03-30T20:30:00Z"),
        ({"duration": "2d"}, "2030-04-01T19:00:00Z"),
        ({"until": "22:00"}, "2030-03-30T21:00:00Z"),
        ({"until": "24:00"}, "2030-03-30T23:00:00Z"),
        ({"until": "18:00"}, "2030-03-31T16:00:00Z"),
        ({"until": "8:00", "time_zone": "Asia/Tokyo"}, "2030-03-30T23:00:00Z"),
        ({"until": "2030-04-02 18:00"}, "2030-04-02T16:00:00Z"),
        ({"until": "2030-04-02T18:00-04:00"}, "2030-04-02T22:00:00Z"),
        ({"until": datetime(2030, 4, 2, 18, tzinfo=UTC)}, "2030-04-02T18:00:00Z"),
    ],
)
def test_the_end(options, end):
    assert clock_time(from_options(**options).until) == end


@pytest.mark.parametrize(
    ("options", "cure"),
    [
        ({}, "Say for how long"),
        ({"duration": 3}, "with its unit"),
        ({"duration": "soon"}, "with its unit"),
        ({"duration": "0h"}, "in the future"),
        ({"duration": "400d"}, "within 366 days"),
        ({"until": 1080}, "without quotes as a number"),
        ({"until": "25:00"}, "Write it as in"),
        ({"until": "2030-04-02"}, "Write it as in"),
        ({"until": "2029-01-01 18:00"}, "in the future"),
        ({"until": "18:00", "time_zone": "Berlin"}, "Europe/Berlin"),
        ({"until": "18:00", "time_zone": "Europe"}, "Europe/Berlin"),
        ({"duration": "1h", "reason": "x" * 201}, "Shorten it"),
    ],
)
def test_bad_options_are_refused_with_the_cure(options, cure):
    with pytest.raises(MetalwakeError, match=cure):
        from_options(**options)


@pytest.mark.parametrize("owner", ["", "ana@example.org", "a/b", "-a", "a" * 64, "josé", "ana\n"])
def test_an_owner_must_fit_an_annotation(owner):
    with pytest.raises(MetalwakeError, match="Set owner"):
        checked_owner(owner)


@pytest.mark.parametrize("exclusive", [False, True])
@pytest.mark.parametrize("reason", ["", "exclusive", "shared work", 'a "quote" {{ x }} $(y)', "größe\n\x1b[2J"])
def test_the_annotation_reads_back_whatever_the_reason(reason, exclusive):
    made = from_options(duration="1h", reason=reason, exclusive=exclusive)
    assert (read_reservation("ana", made.text, NOW), made.reason.isprintable()) == (made, True)


@pytest.mark.parametrize(
    ("text", "read"),
    [
        ("3h", (3 * 3600, False, "")),
        (" 3h  Exclusive  a\tdemo\n", (3 * 3600, True, "a demo")),
        ("3h exclusive: a demo", (3 * 3600, True, "a demo")),
        ("1h 30m exclusive", (5400, True, "")),
        ("3h 2nd try", (3 * 3600, False, "2nd try")),
        ("3h exclusively mine", (3 * 3600, False, "exclusively mine")),
        ("2030-03-30T22:00+01:00 a demo", (2 * 3600, False, "a demo")),
    ],
)
def test_the_annotation_as_people_type_it(text, read):
    found = read_reservation("ana", text, NOW)
    assert (found.until - NOW, found.exclusive, found.reason) == read


@pytest.mark.parametrize("text", ["", "true", "3", "18:00", "2030-03-30T22:00", "400d", "9999-12-31T23:59-23:00"])
def test_an_annotation_with_no_usable_end_still_holds(text):
    with pytest.raises(MetalwakeError, match="no usable end"):
        read_reservation("ana", text, NOW)
    assert "cannot be read" in reservation_holds({f"{RESERVATION_PREFIX}ana": text}, NOW)[0].reason


def test_one_that_has_ended_holds_nothing_even_with_no_service_to_remove_it():
    assert reservation_holds({f"{RESERVATION_PREFIX}ana": clock_time(NOW - 1)}, NOW) == []
