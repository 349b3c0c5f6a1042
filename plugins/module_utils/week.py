"""Weekdays, times of day and time zones as people write them. A ValueError says how to write what is refused."""

from __future__ import annotations

import difflib
import math
import re
from collections.abc import Mapping
from zoneinfo import ZoneInfo, available_timezones

DAY_MINUTES = 24 * 60
_DAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_RANGES = {"weekdays": "mon-fri", "weekend": "sat-sun", "weekends": "sat-sun", "daily": "mon-sun"}
# Someone who writes these means local time, but these zones have no daylight saving time, so they are an hour off for
# most of the year.
_WITHOUT_SUMMER_TIME = {"EST": "America/New_York", "MST": "America/Denver"}


def weekdays_in(days: object) -> frozenset[int]:
    """Monday is 0. `days` is a list of days and ranges, or the same as text with commas. `fri-mon` is four days."""
    entries = days if isinstance(days, list | tuple) else [days]
    words = [word.strip().lower() for entry in entries for word in str(entry).split(",")]
    found: set[int] = set()
    for word in filter(None, words):
        ends = [_weekday(end.strip()) for end in re.split("[-\u2013]| to ", _RANGES.get(word, word), maxsplit=1)]
        found.update((ends[0] + step) % 7 for step in range((ends[-1] - ends[0]) % 7 + 1))
    if not found:
        raise ValueError("Name at least one day, or leave out `days` to mean every day")
    return frozenset(found)


def _weekday(word: str) -> int:
    for number, day in enumerate(_DAYS):
        if len(word) >= 3 and day.startswith(word):
            return number
    raise ValueError("Write days by their English names, as in mon-fri or [sat, sun]")


def minutes_in(time: str) -> int:
    """Minutes since midnight. 24:00 is the end of the day."""
    text = time.strip()
    match = re.fullmatch(r"([0-9]{1,2}):([0-5][0-9])(:00)?", text)
    if match and (minutes := int(match[1]) * 60 + int(match[2])) <= DAY_MINUTES:
        return minutes
    # Not converted: 1200 may be YAML's reading of 20:00, or somebody's way to write noon.
    if re.fullmatch("[1-9][0-9]{1,3}", text) and 60 <= int(text) <= DAY_MINUTES:
        raise ValueError(
            f'Write the time in quotes, as in "18:00". Without them, YAML reads {int(text) // 60}:{int(text) % 60:02} '
            f"as the number {text}"
        )
    raise ValueError('Write the time by the 24-hour clock and in quotes, from "00:00" to "24:00"')


def check_window(start: str, sizes: Mapping[str, int]) -> None:
    """`sizes` are those that the window sets."""
    if minutes_in(start) == DAY_MINUTES:
        raise ValueError('A window cannot start at 24:00. Start it at "00:00" of the next day')
    if not sizes:
        raise ValueError("The window changes nothing. Give it a minimum size, a maximum size or `spare`")
    if sizes.get("min_size", 0) > sizes.get("max_size", math.inf):
        raise ValueError("The window has a minimum above its maximum. Lower the minimum, or raise the maximum")


def zone_named(name: str) -> ZoneInfo:
    """Only names that mean the same everywhere: `localtime` would be one zone here and another in the pod."""
    if name in _WITHOUT_SUMMER_TIME:
        raise ValueError(
            f"That zone does not follow daylight saving time. Name a city, such as {_WITHOUT_SUMMER_TIME[name]}"
        )
    try:
        if name not in ("localtime", "posixrules") and re.fullmatch(r"(?!posix/|right/)[-+\w/]+", name):
            return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        pass
    known = {zone.lower(): zone for zone in available_timezones() if "/" in zone or zone == "UTC"}
    known |= {zone.rpartition("/")[2]: known[zone] for zone in sorted(known) if zone.count("/") == 1}
    # Suggest only place names. A similar offset or abbreviation is hours away, and in Etc/GMT+1 even the sign is
    # reversed.
    is_a_place = not re.search("[0-9]|^[A-Z]{,5}$", name)
    close = difflib.get_close_matches(name.lower(), known, n=1, cutoff=0.8) if is_a_place else []
    cure = f"Did you mean {known[close[0]]}?" if close else "Use a name such as Europe/Berlin or UTC"
    raise ValueError(f"There is no such time zone. {cure}")
