"""How figures, times and horizons are written for people. The terminal, the summary and the report all use this."""

import math
import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime
from itertools import pairwise
from zoneinfo import ZoneInfo

from hedgerow.events.targets import spell_time

USUAL_DIGITS = 5
MOST_DIGITS = 15  # A float holds no more.
TIE = 1e-9  # Two scores that differ by less than this share differ only by rounding.

_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86_400, "w": 604_800, "mo": 2.63e6, "y": 3.16e7}
_QUANTITY = re.compile(rf"((?:^-)?[0-9]+(?:\.[0-9]+)?)(?: ?({'|'.join(_SECONDS)})(?![a-z]))?")


def number(value: float, digits: int = USUAL_DIGITS) -> str:
    """A figure with at least this many significant digits. No digit before the decimal point is rounded away."""
    if not value:
        return "0"
    if 10 ** (digits - 1) <= abs(value) < 10**MOST_DIGITS:
        return f"{value:,.0f}"
    commas = "," if abs(value) >= 10_000 else ""
    return f"{value:#{commas}.{digits}g}".removesuffix(".")


def digits_to_tell_apart(groups: Iterable[Iterable[float]]) -> int:
    """The fewest significant digits at which no two figures of a group look alike, unless they tie."""
    pairs = [pair for group in groups for pair in pairwise(sorted(group)) if not ties(*pair)]
    enough = (n for n in range(USUAL_DIGITS, MOST_DIGITS) if all(number(a, n) != number(b, n) for a, b in pairs))
    return next(enough, MOST_DIGITS)


def side_by_side(*values: float) -> list[str]:
    """Figures that are to be compared, with enough digits to show which is the larger."""
    digits = digits_to_tell_apart([values])
    return [number(value, digits) for value in values]


def ties(first: float, second: float) -> bool:
    return math.isclose(first, second, rel_tol=TIE)


def change(before: float, after: float) -> str:
    """From one score to another, in percent. However small a change is, it is not rounded to zero."""
    if ties(before, after):
        return "0.0%" if before else "n/a"
    if after >= 11 * before:  # Against a rival with almost no loss, the exact percentage is only noise.
        return ">+999%"
    share = after / before - 1
    decimals = max(1, -math.floor(math.log10(abs(100 * share))))
    return f"{share:+.{decimals}%}"


def local_time(target: int, timezone: str, is_date: bool) -> str:
    """A target as the clocks of its stream show it: a date, or a time with its offset from UTC."""
    in_utc = spell_time(target)
    with suppress(OverflowError):  # In the first and last hours that Python has dates for.
        local = datetime.fromisoformat(in_utc).astimezone(ZoneInfo(timezone))
        if is_date:
            return local.date().isoformat()
        if local.utcoffset():
            return local.isoformat()
    return in_utc


def horizon_order(horizon: str | None) -> list[str | float]:
    """A key that sorts horizons as people do: none first, -1 before 2 before 10, and 90m before 12h before 2d."""
    start, *parts = _QUANTITY.split((horizon or "").lower())
    key: list[str | float] = [start]
    for amount, unit, text in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
        key += [float(amount) * _SECONDS.get(unit, 1), text]
    return key
