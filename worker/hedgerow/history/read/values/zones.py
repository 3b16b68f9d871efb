"""Timezones: what a zone's name means, and which instant a local clock shows.

A *wall* time is what a clock shows, as microseconds since 1970 with no zone. Where the clocks go back, one wall time
stands for two instants, and where they go forward, for none.
"""

import re
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

import numpy as np

from hedgerow.events.clock_changes import second_passes
from hedgerow.history.read.arrays import Ints, Mask
from hedgerow.history.read.layout.wording import words_in
from hedgerow.history.read.values.spellings import DAY_US

FIRST_US, LAST_US = np.array([datetime.min, datetime.max], "datetime64[us]").astype(np.int64).tolist()

# By hours from UTC. Those with several common meanings, such as CST and IST, are left to the stream's timezone.
_ABBREVIATIONS = {
    -10: "HST",
    -9: "AKST",
    -8: "PST AKDT",
    -7: "MST PDT",
    -6: "MDT",
    -5: "EST CDT",
    -4: "EDT",
    -3: "ADT BRT",
    0: "Z UTC GMT WET",
    1: "CET MEZ WEST BST",
    2: "CEST MESZ EET SAST",
    3: "EEST MSK",
    8: "AWST HKT SGT",
    9: "JST KST",
    9.5: "ACST",
    10: "AEST",
    10.5: "ACDT",
    11: "AEDT",
    12: "NZST",
    13: "NZDT",
}
_HOURS = {name: hours for hours, names in _ABBREVIATIONS.items() for name in names.split()}
# Names for a region's clocks, in summer and in winter.
_ZONE_NAMES = {
    "Europe/Brussels": "CET/CEST MEZ/MESZ",
    "Europe/London": "GMT/BST",
    "Europe/Lisbon": "WET/WEST",
    "Europe/Athens": "EET/EEST",
    "America/New_York": "ET EPT EST/EDT",
    "America/Chicago": "CT CPT CST/CDT",
    "America/Denver": "MT MPT MST/MDT",
    "America/Los_Angeles": "PT PPT PST/PDT",
    "America/Halifax": "AST/ADT",
    "Australia/Sydney": "AEST/AEDT",
    "Australia/Adelaide": "ACST/ACDT",
    "Pacific/Auckland": "NZST/NZDT",
}
_REGIONS = {
    spelling: zone
    for zone, names in _ZONE_NAMES.items()
    for name in names.split()
    for spelling in (name, "/".join(reversed(name.split("/"))))
}
_TIME_WORDS = "(date|time|stamp|hour|period|start|end|ts|dt)*"
_UTC_WORD = re.compile(f"{_TIME_WORDS}(utc|gmt){_TIME_WORDS}")  # Not "outcome", which has the letters too.
_UTC_OFFSET = re.compile(r"(utc|gmt) ?(?P<sign>[-+]) ?(?P<hours>1[0-4]|0?\d)(:?(?P<minutes>[0-5]\d))?(?!\d)", re.I)
_EPOCH = datetime(1970, 1, 1)
_MICROSECOND = timedelta(microseconds=1)


def zone_in(header: str) -> str:
    """The zone that a column's name gives, as in "HourUTC", "Time (GMT+1)" or "MTU (CET/CEST)". Else empty."""
    for name in re.findall(r"[A-Z]+(?:/[A-Z_]+)+", header.upper()):
        if name in _REGIONS or name in _database():
            return str(name)
    if not any(map(_UTC_WORD.fullmatch, words_in(header))):
        return ""
    offsets = list(_UTC_OFFSET.finditer(header.replace("\u2212", "-")))
    if len({offset["hours"] for offset in offsets}) > 1 or "bst" in words_in(header):
        return ""  # It describes a clock that changes in summer.
    for offset in offsets:
        return f"{offset['sign']}{offset['hours']:0>2}:{offset['minutes'] or '00'}"
    return "UTC"


@cache
def _database() -> dict[str, str]:
    """The names of the tz database, by their spelling in capitals."""
    return {name.upper(): name for name in available_timezones()}


def zone_going_back(start: int, end: int) -> str | None:
    """A well-known zone whose clocks go back between these wall times, if any does."""
    for name in _REGIONS.values():
        first = _naive(start).replace(tzinfo=ZoneInfo(name))
        last = _naive(end).replace(tzinfo=ZoneInfo(name), fold=1)
        if (first.utcoffset() or timedelta()) > (last.utcoffset() or timedelta()):
            return name
    return None


def find_zone(name: str, home: str, near: int) -> tzinfo | None:
    """What a cell's zone means in a stream whose timezone is `home`, at about the time `near`. None if unknown."""
    if not name:
        return UTC if home == "UTC" else ZoneInfo(home)
    if name[0] in "+-":
        return datetime.strptime(name, "%z").tzinfo
    if name in _REGIONS:
        return ZoneInfo(_REGIONS[name])
    if "/" in name:
        return ZoneInfo(_database()[name]) if name in _database() else None
    for month in (1, 7):
        season = datetime(_naive(near).year, month, 15, tzinfo=ZoneInfo(home))
        if season.tzname() == name:
            return timezone(season.utcoffset() or timedelta())
    return timezone(timedelta(hours=_HOURS[name])) if name in _HOURS else None


def instants(wall: Ints, zones: list[tzinfo], zone_of: Ints) -> tuple[Ints, Ints]:
    """The instants of these wall times, under the offset before any change of the clocks, and under the one after it.

    Mostly the two are equal. The second is later where a time happens twice, and earlier where it never does.
    """
    if all(zone == UTC for zone in zones):
        return wall, wall
    before = wall.copy()
    after = wall.copy()
    for code, zone in enumerate(zones):
        rows = zone_of == code
        if (offset := zone.utcoffset(None)) is not None:
            before[rows] = after[rows] = wall[rows] - offset // _MICROSECOND
            continue
        clocks, which = np.unique(wall[rows], return_inverse=True)
        moments = list(map(_naive, clocks.tolist()))
        for fold, result in enumerate((before, after)):
            offsets = [zone.utcoffset(moment.replace(fold=fold)) or timedelta() for moment in moments]
            result[rows] -= np.array([offset // _MICROSECOND for offset in offsets], np.int64)[which]
    return before, after


def second_pass(wall: Ints, twice: Mask, series: list[Ints]) -> Mask:
    """Among the rows whose time happens `twice`, those that mean the second time.

    Within one series, which is the rows that agree in all of `series`, those come after the clock has gone back.
    """
    rows = np.flatnonzero(twice)
    if np.sign(np.diff(wall)).sum() < 0:  # The newest row comes first.
        rows = rows[::-1]
    nights = zip(*(key[rows].tolist() for key in (*series, wall // DAY_US)), strict=True)
    second = np.zeros(len(wall), bool)
    second[rows] = second_passes(zip(nights, wall[rows].tolist(), strict=True))
    return second


def _naive(wall: int) -> datetime:
    return _EPOCH + min(max(wall, FIRST_US), LAST_US) * _MICROSECOND
