"""A curve's columns are paired by position. This refuses pandas series whose indexes say that they should not be.

An index of times claims that its values belong to those times, so it must agree with the targets, and with every
other such index. Any other index, such as the row numbers that a filter left, claims only an order.
"""

import sys
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, date, datetime
from itertools import combinations
from typing import Any

from hedgerow.events.targets import parse_time
from hedgerow.events.types import RejectedError

_TARGETS = "`targets`"


def check_pairing(targets: Sequence[str | int], given_targets: Any, columns: Mapping[str, Any]) -> None:
    """Raise `RejectedError` if a column's index disagrees with the targets, or with another column's.

    `given_targets` is what the caller passed for `targets`. The columns are by their names in messages, and have an
    item for each target.
    """
    if (pd := sys.modules.get("pandas")) is None:
        return
    indexes: dict[str, Any] = {}  # Only distinct ones, since a frame's columns share theirs.
    for name, column in {_TARGETS: given_targets, **columns}.items():
        if isinstance(column, pd.Series) and not any(map(column.index.equals, indexes.values())):
            indexes[name] = column.index
    if indexes:
        times = {name: claims for name, index in indexes.items() if (claims := _times_in(index))}
        _check_times(_times_of(targets), times)
        _check_order(targets, {name: index.tolist() for name, index in indexes.items() if name not in times})


def _check_times(expected: list[datetime], indexes: dict[str, list[list[datetime]]]) -> None:
    """Where the targets are integers, the first index of times stands in for them."""
    reference = _TARGETS
    for name, levels in indexes.items():
        if not expected:
            reference, expected = name, levels[-1]
        elif name != _TARGETS and not any(all(map(_is_same_time, times, expected)) for times in levels):
            found, wanted = next(pair for pair in zip(levels[-1], expected, strict=True) if not _is_same_time(*pair))
            raise _disagreement(name, reference, f"has {found.isoformat()} in the place of {wanted.isoformat()}")


def _check_order(targets: Sequence[str | int], indexes: dict[str, list[Any]]) -> None:
    row_numbers = list(range(len(targets)))  # What a series has by default, which says nothing of integer targets.
    pairs = list(combinations(indexes.items(), 2))
    if _TARGETS not in indexes:
        pairs += [((_TARGETS, list(targets)), each) for each in indexes.items() if each[1] != row_numbers]
    for (reference, expected), (name, labels) in pairs:
        if labels != expected and set(labels) == set(expected):
            raise _disagreement(name, reference, "has the same labels in another order")


def _times_in(index: Any) -> list[list[datetime]]:
    """The levels of an index that may be its targets. One time that stands for several rows is their cutoff."""
    levels = (_times_of(index.get_level_values(level)) for level in range(index.nlevels))
    return [times for times in levels if len(times) == 1 or len(set(times)) > 1]


def _times_of(labels: Iterable[Any]) -> list[datetime]:
    """Empty unless every label is a time, a date, a period, or the ISO 8601 text of one."""
    times = []
    for label in labels:
        start = getattr(label, "start_time", label)
        text = start.isoformat() if isinstance(start, date) else start
        try:
            parse_time(text[:65] if isinstance(text, str) else "", "UTC")  # Only for its error.
        except RejectedError:
            return []
        times.append(datetime.fromisoformat(text.upper()))
    return times


def _is_same_time(one: datetime, other: datetime) -> bool:
    """A time with no offset may be the other's local time, or its time in UTC."""
    if bool(one.tzinfo) == bool(other.tzinfo):
        return one == other
    aware, naive = (one, other) if one.tzinfo else (other, one)
    return naive in (aware.replace(tzinfo=None), aware.astimezone(UTC).replace(tzinfo=None))


def _disagreement(name: str, reference: str, how: str) -> RejectedError:
    return RejectedError(
        "malformed",
        f"the index of {name} disagrees with {reference}, since it {how}: "
        "align the series with .reindex(), or pass .to_numpy() to pair by position",
    )
