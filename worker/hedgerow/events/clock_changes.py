"""Local times on the night when the clocks go back.

One hour then happens twice, so a time in it with no UTC offset names two instants. In a list of times, such as a
curve's targets or a history's rows, the order says which one is meant.
"""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from datetime import date, datetime
from itertools import pairwise
from typing import TypeVar
from zoneinfo import ZoneInfo

from msgspec.structs import replace

from hedgerow.events.types import AdviceCurve, OutcomeCurve, RejectedError

AnyCurve = TypeVar("AnyCurve", AdviceCurve, OutcomeCurve)
Clock = TypeVar("Clock", int, datetime)


def second_passes(times: Iterable[tuple[Hashable, Clock]]) -> list[bool]:
    """Say of each time in a repeated hour whether it is in the second pass through that hour.

    Each comes with its night, oldest first. The passes may follow each other (02:00, 02:30, 02:00, 02:30), or have
    been sorted (02:00, 02:00, 02:30, 02:30).
    """
    seen: Counter[tuple[Hashable, Clock]] = Counter()
    latest: dict[Hashable, Clock] = {}
    went_back = set()
    passes = []
    for night, clock in times:
        if clock < latest.get(night, clock):
            went_back.add(night)
        latest[night] = clock
        repeats = seen[night, clock]
        passes.append(repeats % 2 == 1 if repeats else night in went_back)
        seen[night, clock] += 1
    return passes


def with_offsets(curve: AnyCurve, timezone: str) -> AnyCurve:
    """Add the UTC offset to each of a curve's local times that happens twice in `timezone`.

    Where the order cannot say which instant is meant, the time is left for the engine to refuse. Raises
    `RejectedError` if the curve repeats an hour that `timezone` does not, since two targets would become one.
    """
    if not _local_time(curve.targets[0]):  # Most curves are spared the rest.
        return curve
    clocks = [clock for target in curve.targets if (clock := _local_time(target))]
    if len(clocks) < len(curve.targets):
        return curve
    zone = ZoneInfo(timezone)
    series = _series_of(curve, clocks)
    counts = Counter(zip(series, clocks, strict=True))
    repeated = {clock for (_, clock), count in counts.items() if count > 1}
    if unexplained := {clock for clock in repeated if not _happens_twice(clock, zone)}:
        if len({clock.hour for clock in unexplained}) == 1 and len(repeated) < len(set(clocks)):
            raise _wrong_zone(min(unexplained), timezone)
        return curve  # Several runs, or corrections, in one curve: their order says nothing of the clocks.

    places = [place for place, clock in enumerate(clocks) if _happens_twice(clock, zone)]
    if sum((later > earlier) - (later < earlier) for earlier, later in pairwise(clocks)) < 0:  # The newest is first.
        places.reverse()
    passes = second_passes(((series[place], clocks[place].date()), clocks[place]) for place in places)
    starts_in_either_pass = _happens_twice(min(clocks), zone) and not any(passes)
    if not places or starts_in_either_pass or max(counts.values()) > 2:
        return curve
    targets = list(curve.targets)
    for place, is_second in zip(places, passes, strict=True):
        targets[place] = clocks[place].replace(tzinfo=zone, fold=int(is_second)).isoformat()
    return replace(curve, targets=targets)


def _local_time(target: str | int) -> datetime | None:
    """None for an integer, a date, and a time with an offset."""
    if not isinstance(target, str) or len(target) <= len(date.min.isoformat()):
        return None
    try:
        clock = datetime.fromisoformat(target.upper())
    except ValueError:  # The engine names it.
        return None
    return None if clock.tzinfo else clock


def _series_of(curve: AdviceCurve | OutcomeCurve, clocks: list[datetime]) -> Sequence[Hashable]:
    """Each horizon has its own run through the night, unless the horizons only count the steps of one run."""
    horizons = curve.horizons if isinstance(curve, AdviceCurve) else None
    if horizons is not None and len(set(zip(horizons, clocks, strict=True))) < len(clocks):
        return horizons
    return [None] * len(clocks)


def _happens_twice(clock: datetime, zone: ZoneInfo) -> bool:
    first, second = zone.utcoffset(clock), zone.utcoffset(clock.replace(fold=1))
    return first is not None and second is not None and first > second


def _wrong_zone(clock: datetime, timezone: str) -> RejectedError:
    return RejectedError(
        "invalid_value",
        f"the curve has {clock.isoformat()} twice, but the clocks do not go back then in {timezone}: add UTC offsets "
        "to the targets, or name their `timezone` in the policy",
    )
