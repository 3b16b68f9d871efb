"""Which of a stream's settled targets are still kept, so that their outcomes can be corrected.

Targets stop being kept in the order in which they were settled. So one number says it all: the lowest *ordinal* that
is kept. Only targets that had a round get an ordinal, or a flood of other readings would push those out.

Where `keep` is a duration, we must also know the time of the oldest kept target, without unpacking a journal. Evenly
spaced targets make one `Stretch`, however many they are, so a few of those in the stream's head are enough.
"""

from typing import Final, final

from mypy_extensions import i64, mypyc_attr

from hedgerow.engine.policy.plan import Keep
from hedgerow.engine.records import Reach, StretchFields
from hedgerow.engine.stored.changes import require
from hedgerow.events import limits

_MOST_STRETCHES: Final = 8
_UNEVEN: Final = -1
_DAY_US: Final = 86_400_000_000


def days_back(target: int, newest: int) -> Reach:
    """The `keep` that covers a time, in a stream that has settled the newest."""
    return Reach(max(-((target - newest) // _DAY_US), 1), True)


@final
@mypyc_attr(acyclic=True)
class Stretch:
    """Some targets that were settled one after another. If it is even, they are `low`, `low + step` and so on."""

    def __init__(self, low: int, high: int, step: int, targets: i64, rounds: i64) -> None:
        self.low = low
        self.high = high
        self.step = step
        self.targets = targets
        self.rounds = rounds  # Over all of its targets.

    def extend(self, target: int, rounds: i64) -> bool:
        """Take the next target, if the stretch stays even with it. Returns whether it did."""
        step = target - self.high
        if step <= 0 or (self.targets > 1 and step != self.step) or rounds * self.targets != self.rounds:
            return False
        self.high = target
        self.step = step
        self.targets += 1
        self.rounds += rounds
        return True

    def join(self, later: "Stretch") -> None:
        self.low = min(self.low, later.low)
        self.high = max(self.high, later.high)
        self.step = _UNEVEN
        self.targets += later.targets
        self.rounds += later.rounds

    def is_oldest_within(self, span_us: int, newest: int) -> bool:
        """An uneven stretch goes by its highest target, so that nothing leaves too early."""
        if self.targets == 1 and self.low > newest + span_us:
            return False  # A stray target in the future would otherwise hold back all that follow it.
        return (self.high if self.step == _UNEVEN else self.low) >= newest - span_us

    def drop_oldest(self) -> i64:
        """Returns how many rounds that target had. In an uneven stretch, that is an average."""
        rounds = self.rounds // self.targets
        self.rounds -= rounds
        self.targets -= 1
        if self.step != _UNEVEN:
            self.low += self.step
        return rounds

    def fields(self) -> StretchFields:
        return self.low, self.high, self.step, self.targets, self.rounds


@final
@mypyc_attr(acyclic=True)
class Retention:
    """Part of a stream's head."""

    def __init__(self, keep: Keep) -> None:
        self.settled: i64 = 0  # How many targets with rounds have been settled. It is the next one's ordinal.
        self.kept_from: i64 = 0
        self.keep = keep
        self._stretches: list[Stretch] | None = None  # The kept targets, oldest first, where their times matter.
        self._rounds: i64 = 0  # In those stretches.

    def add(self, target: int, rounds: i64, timed: bool) -> None:
        """Keep a target that was settled with so many rounds. Older ones make way for it."""
        self.settled += 1
        if timed and self.keep.span_us:
            self._note_time(target, rounds)
        self.trim()

    def trim(self) -> bool:
        """Stop keeping what lies beyond `keep`. Returns whether there was any. A larger `keep` brings nothing back."""
        before = self.kept_from
        stretches = self._stretches
        if stretches is None:
            self.kept_from = max(before, self.settled - self.keep.targets)
            return self.kept_from > before
        while self.settled - self.kept_from > self.keep.least_timed and not self._is_oldest_wanted(stretches):
            self.kept_from += 1
            self._rounds -= stretches[0].drop_oldest()
            if not stretches[0].targets:
                del stretches[0]
        return self.kept_from > before

    def copy(self) -> "Retention":
        twin = Retention(self.keep)
        twin.settled = self.settled
        twin.kept_from = self.kept_from
        twin._set_stretches(self.stretch_fields())
        return twin

    def stretch_fields(self) -> tuple[StretchFields, ...]:
        return () if self._stretches is None else tuple([stretch.fields() for stretch in self._stretches])

    def load(self, settled: i64, kept_from: i64, stretches: tuple[StretchFields, ...]) -> None:
        """Raises `ValueError`."""
        kept = settled - kept_from
        require(
            0 <= kept <= limits.MOST_KEPT_TARGETS and len(stretches) <= _MOST_STRETCHES,
            "its kept targets are impossible",
        )
        require(not stretches or sum([each[3] for each in stretches]) == kept, "its kept targets are impossible")
        self.settled = settled
        self.kept_from = kept_from
        self._set_stretches(stretches if self.keep.span_us else ())

    def counts_time(self) -> bool:
        return self._stretches is not None

    def lacks_times(self) -> bool:
        """Whether it was stored under a `keep` that was a count, and now has one that is a duration."""
        return self.keep.span_us > 0 and self._stretches is None and self.settled > self.kept_from

    def assume_times(self, newest: int, rounds: i64) -> None:
        """Take all the kept targets to be as recent as the newest, so that none leaves too early."""
        targets = self.settled - self.kept_from
        self._set_stretches(((newest, newest, _UNEVEN, targets, max(rounds, targets)),))

    def take_times(self, kept: dict[int, tuple[int, int]]) -> None:
        """Take the kept targets, each with its number of rounds, by ordinal. A dropped horizon may have left gaps."""
        entry = kept[min(kept)] if kept else (0, 1)
        for ordinal in range(self.kept_from, self.settled):
            entry = kept.get(ordinal, entry)
            self._note_time(entry[0], entry[1])

    def _note_time(self, target: int, rounds: i64) -> None:
        stretches = self._stretches = self._stretches or []
        self._rounds += rounds
        if not stretches or not stretches[-1].extend(target, rounds):
            _make_room(stretches, target, self.keep.span_us)
            stretches.append(Stretch(target, target, 0, 1, rounds))

    def _set_stretches(self, fields: tuple[StretchFields, ...]) -> None:
        if fields:
            self._stretches = [Stretch(low, high, step, targets, rounds) for low, high, step, targets, rounds in fields]
            self._rounds = sum([each[4] for each in fields])

    def _is_oldest_wanted(self, stretches: list[Stretch]) -> bool:
        has_room = self._rounds <= self.keep.most_rounds and self.settled - self.kept_from <= limits.MOST_KEPT_TARGETS
        return has_room and stretches[0].is_oldest_within(self.keep.span_us, _newest(stretches, self.keep.span_us))


def _newest(stretches: list[Stretch], span_us: int) -> int:
    """The time from which `keep` counts back. One target that leaps far ahead may be mistyped, so it takes a second."""
    last = stretches[-1]
    if last.targets > 1:
        previous = last.high - last.step
    elif len(stretches) > 1:
        previous = stretches[-2].high
    else:
        return last.high
    return previous if last.high - previous > span_us else last.high


def _make_room(stretches: list[Stretch], newest: int, span_us: int) -> None:
    """If there are as many stretches as may be, join the two neighbours that have the fewest targets."""
    if len(stretches) == _MOST_STRETCHES:
        sizes = [stretches[index].targets + stretches[index + 1].targets for index in range(len(stretches) - 1)]
        index = sizes.index(min(sizes))
        for stretch in stretches[index : index + 2]:
            if stretch.targets <= 2 and stretch.high > newest + span_us:
                stretch.high = newest  # A stray in the future would keep the joined stretch for ever.
        stretches[index].join(stretches.pop(index + 1))
