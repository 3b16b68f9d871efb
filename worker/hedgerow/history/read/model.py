"""A history that has been read and checked, in flat arrays. Names are sorted, and arrays hold their positions.

Arrays that are equal may be one array, so none is to be written to.
"""

from bisect import bisect_left
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hedgerow.events.targets import spell
from hedgerow.history.read.arrays import Floats, Index, Ints, Mask, position_of, starts, where
from hedgerow.history.read.layout.columns import Kind


@dataclass
class Outcomes:
    """Every release, by stream, target and time. Each differs from its target's previous one, which it revises."""

    stream: Ints
    target: Ints
    value: Floats
    """A number, or the position of a class among the history's components."""
    time: Ints
    """When it arrives: at its target, or at its `as_of`."""
    was_settled: Mask | bool = False
    """Which are of a target that an earlier instalment settled."""

    @cached_property
    def is_revision(self) -> Mask:
        return ~starts(self.stream, self.target)[1]

    @property
    def are_dated(self) -> bool:
        """Whether they came with an `as_of`."""
        return self.time is not self.target

    def take(self, index: Index | Mask) -> "Outcomes":
        target = self.target[index]
        time = self.time[index] if self.are_dated else target
        return Outcomes(self.stream[index], target, self.value[index], time)

    def unrevised(self) -> "Outcomes":
        """As they would be if each first release had carried the last value."""
        is_first = ~self.is_revision
        return replace(self.take(where(is_first)), value=self.value[where(np.roll(is_first, -1))])

    def last_values(self, stream: Ints, target: Ints) -> Floats:
        """NaN where there is none."""
        final = self.unrevised()
        if np.array_equal(final.target, target) and np.array_equal(final.stream, stream):
            return final.value
        if not len(final.target):
            return np.full(len(target), np.nan)
        found = position_of(final.stream, final.target, stream, target)
        return np.where(found >= 0, final.value[found], np.nan)


@dataclass
class Rounds:
    """Those that have advice, by learner and target."""

    learner: Ints
    target: Ints
    outcome: Floats
    """The last value, if it was revised. NaN where the history leaves the round open."""
    row: Ints
    """One of its rows in the source."""


@dataclass
class Advices:
    """By round and time. The forecasts of number `i` are those from `start[i]` up to `start[i + 1]`."""

    round: Ints
    time: Ints
    """It happens just after this."""
    start: Ints
    expert: NDArray[Any]
    """Of the smallest signed type that serves, since there is one for each forecast."""
    forecast: Floats
    """A row for each forecast, and a column for each component."""


@dataclass
class History:
    kind: Kind
    header: list[str]
    columns: dict[str, int]
    """Where the source has its stream, its target and so on."""
    components: dict[str, str]
    """The classes or the quantile levels, each with its column's name."""
    timed: bool
    """Whether targets are microseconds since 1970, and not the user's own integers."""
    dates: bool
    """Whether targets are dates, each of which stands for its midnight in the stream's timezone."""
    streams: list[str]
    timezones: list[str]
    """Of each stream."""
    experts: list[str]
    learners: list[tuple[str, str | None]]
    """Each one's stream and horizon."""
    rounds: Rounds
    advice: Advices
    outcomes: Outcomes
    notes: list[str]
    """How the file was understood: when its advice happens, and what was left out."""
    lag: int = 0
    """The longest that `--lag` can be. Advice has been moved back by it, in place of moving the outcomes on."""

    @property
    def has_horizons(self) -> bool:
        return any(horizon is not None for _, horizon in self.learners)

    @property
    def events(self) -> int:
        return len(self.advice.time) + len(self.outcomes.target)

    def positions_of(self, experts: Iterable[str]) -> list[int]:
        """Of those among these experts that it has."""
        found = ((bisect_left(self.experts, name), name) for name in experts)
        return [i for i, name in found if self.experts[i : i + 1] == [name]]

    def rounds_of(self, learner: int) -> slice:
        return slice(*np.searchsorted(self.rounds.learner, [learner, learner + 1]).tolist())

    @cached_property
    def stream_of(self) -> Ints:
        """Each learner's stream."""
        positions = {name: i for i, name in enumerate(self.streams)}
        return np.array([positions[stream] for stream, _ in self.learners], np.int64)

    def streams_of_rounds(self) -> Ints:
        return self.stream_of[self.rounds.learner]

    def forecasts_of(self, rounds: slice) -> tuple[slice, Ints]:
        """Where these rounds' forecasts are among the advice's, and each one's round."""
        first, end = np.searchsorted(self.advice.round, [rounds.start, rounds.stop])
        start = self.advice.start[first : end + 1]
        return slice(start[0], start[-1]), self.advice.round[first:end].repeat(np.diff(start))

    def spell_target(self, round_: int) -> str:
        return str(spell(int(self.rounds.target[round_]), self.timed))


def spans(start: Ints, chosen: Ints) -> tuple[Ints, Ints]:
    """The positions that the chosen spans cover, one span after another, and each one's length."""
    lengths = start[chosen + 1] - start[chosen]
    ends = np.cumsum(lengths)
    return np.arange(lengths.sum()) + np.repeat(start[chosen] - ends + lengths, lengths), lengths
