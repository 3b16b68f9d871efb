"""Timezones: what an abbreviation means, and which instant a local clock shows."""

import re
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo

import numpy as np

from hedgerow.events.clock_changes import second_passes
from hedgerow.history.read.arrays import Ints, Mask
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
_REGIONS = {
    "ET": "America/New_York",
    "CT": "America/Chicago",
    "MT": "America/Denver",
    "PT": "America/Los_Angeles",
    "WET/WEST": "Europe/Lisbon",
    "CET/CEST": "Europe/Brussels",
    "EET/EEST": "Europe/Athens",
}
_IN_A_HEADER = re.compile(r"\((UTC|[CEW]ET/[CEW]EST)\)")
_EPOCH = datetime(1970, 1, 1)
_MICROSECOND = timedelta(microseconds=1)


def zone_in(header: str) -> str:
    """The zone that a column's name gives, as in "Time (CET/CEST)"."""
    match = _IN_A_HEADER.search(header.upper())
    return match[1] if match else ""


def find_zone(name: str, home: str, near: int) -> tzinfo | None:
    """What a cell's zone means in a stream whose timezone is `home`, about the time `near`."""
    if not name:
        return UTC if home == "UTC" else ZoneInfo(home)
    if name[0] in "+-":
        return datetime.strptime(name, "%z").tzinfo
    if name in _REGIONS:
        return ZoneInfo(_REGIONS[name])
    for month in (1, 7):
        season = datetime(_naive(near).year, month, 15, tzinfo=ZoneInfo(home))
        if season.tzname() == name:
            return timezone(season.utcoffset() or timedelta())
    return timezone(timedelta(hours=_HOURS[name])) if name in _HOURS else None


def instants(wall: Ints, zones: list[tzinfo], zone_of: Ints) -> tuple[Ints, Ints]:
    """When the clocks show these times, before and after any change of theirs.

    The second is later where a time happens twice, and earlier where it never does.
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
    """Which of the times that happen twice are the second, by the order of the rows that agree in `series`."""
    rows = np.flatnonzero(twice)
    if np.sign(np.diff(wall)).sum() < 0:  # The newest row comes first.
        rows = rows[::-1]
    nights = zip(*(key[rows].tolist() for key in (*series, wall // DAY_US)), strict=True)
    second = np.zeros(len(wall), bool)
    second[rows] = second_passes(zip(nights, wall[rows].tolist(), strict=True))
    return second


def _naive(wall: int) -> datetime:
    return _EPOCH + min(max(wall, FIRST_US), LAST_US) * _MICROSECOND
