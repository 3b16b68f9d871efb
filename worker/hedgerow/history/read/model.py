"""A history that has been read and checked, in flat arrays.

A `History` has learners, each learner has `Rounds`, and each round has one or more `Advices`, which hold its forecasts.
`Outcomes` belong to a stream and a target, so the horizons of a stream share them. Streams and experts are listed once,
sorted, and the arrays hold positions in those lists.

Two fields may share one array, so none is to be written to.
"""

from bisect import bisect_left
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hedgerow.events.targets import spell
from hedgerow.history.read.arrays import Floats, Index, Ints, Mask, position_of, starts, where
from hedgerow.history.read.layout.columns import Kind


@dataclass
class Outcomes:
    """Every release of an outcome, sorted by stream, target and time. A target's later ones revise its first."""

    stream: Ints
    target: Ints
    value: Floats
    """A number, or the position of a class among the history's components."""
    time: Ints
    """When the release arrives: at its target, or at its `as_of`."""
    was_settled: Mask | bool = False
    """Which releases are for a target that an earlier instalment settled."""

    @cached_property
    def is_revision(self) -> Mask:
        return ~starts(self.stream, self.target)[1]

    @property
    def are_dated(self) -> bool:
        """Whether the releases came with an `as_of`."""
        return self.time is not self.target

    def take(self, index: Index | Mask) -> "Outcomes":
        target = self.target[index]
        time = self.time[index] if self.are_dated else target
        return Outcomes(self.stream[index], target, self.value[index], time)

    def unrevised(self) -> "Outcomes":
        """One release for each target, with the time of its first and the value of its last."""
        is_first = ~self.is_revision
        return replace(self.take(where(is_first)), value=self.value[where(np.roll(is_first, -1))])

    def last_values(self, stream: Ints, target: Ints) -> Floats:
        """The last value of each of these streams and targets, or NaN where there is none."""
        final = self.unrevised()
        if np.array_equal(final.target, target) and np.array_equal(final.stream, stream):
            return final.value
        if not len(final.target):
            return np.full(len(target), np.nan)
        found = position_of(final.stream, final.target, stream, target)
        return np.where(found >= 0, final.value[found], np.nan)


@dataclass
class Rounds:
    """The rounds that have advice, sorted by learner and target."""

    learner: Ints
    target: Ints
    outcome: Floats
    """The last value, if it was revised. NaN where the history leaves the round open."""
    row: Ints
    """The number of one of the round's rows in the source."""


@dataclass
class Advices:
    """The advice events, sorted by round and time. Event `i` has the forecasts from `start[i]` up to `start[i + 1]`."""

    round: Ints
    time: Ints
    """The advice happens just after this time, and so after any outcome at it."""
    start: Ints
    expert: NDArray[Any]
    """Each forecast's expert, in the smallest signed type that serves."""
    forecast: Floats
    """A row for each forecast, and a column for each component."""
    timestamp: Ints | None = None
    """Under a gate, the exact timestamp that it judges, and else `NO_GATE`. Other advice gets one from its order."""


@dataclass
class History:
    """Forecasts and outcomes, ready to be backtested or replayed."""

    kind: Kind
    header: list[str]
    columns: dict[str, int]
    """The positions in the header of the source's stream, its target and so on."""
    components: dict[str, str]
    """The classes or the quantile levels, each with its column's name."""
    timed: bool
    """Whether targets are microseconds since 1970, and not the user's own integers."""
    dates: bool
    """Whether targets are dates, each of which stands for its midnight in the stream's timezone."""
    streams: list[str]
    timezones: list[str]
    """Each stream's timezone."""
    experts: list[str]
    learners: list[tuple[str, str | None]]
    """Each learner's stream and horizon."""
    rounds: Rounds
    advice: Advices
    outcomes: Outcomes
    notes: list[str]
    """How the file was understood: when its advice happens, and what was left out."""
    lag: int = 0
    """The longest that `--lag` can be. Advice has been moved back by it, in place of moving the outcomes on."""
    warnings: list[str] = field(default_factory=list)
    """The notes on values that could not be used."""
    rare_levels: list[str] = field(default_factory=list)
    """The quantile levels that are used only if the policy asks for them, since most experts lack them."""
    baselines: dict[str, Floats] = field(default_factory=dict)
    """By name, predictions that are scored and not combined. Each has a row for each round, which may be NaN."""
    from_parts: Mask | None = None
    """Which advice a backtest has added for totals and periods. An engine makes that itself, and is not sent it."""

    @property
    def has_horizons(self) -> bool:
        return any(horizon is not None for _, horizon in self.learners)

    @property
    def events(self) -> int:
        return len(self.advice.time) + len(self.outcomes.target)

    def positions_of(self, experts: Iterable[str]) -> list[int]:
        """The positions of these experts. Names that the history lacks are skipped."""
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
