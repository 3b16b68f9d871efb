"""A history as the events that a worker would have received, in the order in which they happened."""

import dataclasses
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice, repeat
from os import PathLike
from typing import Any

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from hedgerow.engine import Submission
from hedgerow.engine.policy import Plan, Plans
from hedgerow.events.targets import spell_date, spell_time
from hedgerow.events.types import Advice, Outcome, RejectedError
from hedgerow.history.read.arrays import Ints
from hedgerow.history.read.gates import NO_GATE
from hedgerow.history.read.model import History, spans
from hedgerow.history.read.reader import read_history

CHUNK_EVENTS = 4096  # Few enough that they stay in the processor's cache.
CHUNK_NUMBERS = 200_000
STAMPED_INTEGERS = 10**11  # Those up to this size get stamps that are all before 1983, and so before any live event.


def read_events(path: str | PathLike[str]) -> Iterator[tuple[int, Advice | Outcome]]:
    """A history file's events in order, each with its stamp in milliseconds."""
    for chunk in Timeline(read_history(path)).chunks():
        yield from zip(chunk.stamps, chunk.events, strict=True)


@dataclass
class EventChunk:
    stamps: list[int]
    events: list[Advice | Outcome]
    positions: Ints
    """Of each event among the history's advice, followed by its outcomes."""


class Timeline:
    def __init__(self, history: History) -> None:
        self._history = history
        self._advice = len(history.advice.time)
        self._order, self._stamps = order_of(history)
        self._streams, self._experts = np.array(history.streams, object), np.array(history.experts, object)
        self._labels = np.array([label(horizon) for _, horizon in history.learners], object)

    def chunks(self) -> Iterator[EventChunk]:
        for span in chunk_spans(self._history, 0, len(self._order)):
            positions = self._order[span]
            is_advice = positions < self._advice
            kinds = self._outcomes(positions[~is_advice] - self._advice), self.advices(positions[is_advice])
            events: list[Any] = list(map(next, map(kinds.__getitem__, is_advice.tolist())))
            yield EventChunk(self._stamps[span].tolist(), events, positions)

    def advices(self, chosen: Ints) -> Iterator[Advice]:
        advice, rounds = self._history.advice, self._history.rounds
        entries, lengths = spans(advice.start, chosen)
        pairs = zip(self._experts[advice.expert[entries]].tolist(), self._values(advice.forecast[entries]), strict=True)
        forecasts = map(dict, map(islice, repeat(pairs), lengths.tolist()))
        learners = rounds.learner[advice.round[chosen]]
        streams = self._history.stream_of[learners]
        targets = self._targets(streams, rounds.target[advice.round[chosen]])
        labels = self._labels[learners].tolist()
        return map(Advice, self._streams[streams].tolist(), targets, forecasts, labels, repeat(True))

    def _outcomes(self, chosen: Ints) -> Iterator[Outcome]:
        outcomes = self._history.outcomes
        streams, values = outcomes.stream[chosen], outcomes.value[chosen]
        if self._history.kind == "classes":
            values = np.array(list(self._history.components), object)[values.astype(np.int64)]
        targets = self._targets(streams, outcomes.target[chosen])
        return map(Outcome, self._streams[streams].tolist(), targets, values.tolist())

    def _values(self, forecasts: NDArray[np.float64]) -> list[Any]:
        if self._history.kind == "numbers":
            return forecasts[:, 0].tolist()  # type: ignore[no-any-return]
        names = list(self._history.components)
        return [{name: x for name, x in zip(names, row, strict=True) if x == x} for row in forecasts.tolist()]

    def _targets(self, streams: Ints, targets: Ints) -> list[Any]:
        if not self._history.timed:
            return targets.tolist()  # type: ignore[no-any-return]
        if not self._history.dates:
            return list(map(spell_time, targets.tolist()))
        # A date stays a date, since advice for it is on time until the day ends.
        zones = map(self._history.timezones.__getitem__, streams.tolist())
        return list(map(spell_date, targets.tolist(), zones))


def sift(advice: Advice, plan: Plan) -> list[Advice]:
    """The advice with each bad forecast in an event of its own, so that it costs no other."""
    if _fits(advice.forecasts, plan):
        return [advice]
    bad = {expert: forecast for expert, forecast in advice.forecasts.items() if not _fits({expert: forecast}, plan)}
    good = {expert: forecast for expert, forecast in advice.forecasts.items() if expert not in bad}
    return [replace(advice, forecasts=part) for part in (good, *({expert: bad[expert]} for expert in bad)) if part]


def _fits(forecasts: dict[str, Any], plan: Plan) -> bool:
    try:
        plan.shape.read(forecasts, Submission())
    except RejectedError:
        return False
    return True


def label(horizon: str | None) -> str | int | None:
    """A horizon as advice gives it."""
    return int(horizon) if horizon and re.fullmatch(r"0|-?[1-9][0-9]{0,17}", horizon) else horizon


def order_of(history: History, only: NDArray[np.bool_] | None = None) -> tuple[Ints, Ints]:
    """The events' positions in the order in which they happen, and their stamps. `only` picks some positions."""
    outcomes = len(history.outcomes.target)
    times = np.concatenate([history.outcomes.time, history.advice.time])
    revises = history.outcomes.is_revision | history.outcomes.was_settled
    is_revised = revises.any()
    # Advice happens just after its time, so outcomes win a tie. Revisions go before the rest, so they share a replay.
    ties = [np.append(~revises, np.ones(len(history.advice.time), bool))] if is_revised else []
    order: Ints = np.lexsort([*ties, times])
    if only is not None:
        order = order[np.roll(only, outcomes)[order]]
    stamps = stamps_of(times[order], history.timed)
    is_advice = order >= outcomes
    # A worker takes advice first where stamps tie, so advice must be stamped later than the outcome before it.
    is_later = is_advice[1:] & ~is_advice[:-1]
    if is_revised:
        is_later |= ~is_advice[1:] & (np.diff(times[order]) != 0)  # A release that is resent must not undo a revision.
    del times  # These arrays set a backtest's peak memory, so they are also updated in place.
    order += len(history.advice.time)
    order %= outcomes + len(history.advice.time)
    steps = np.cumsum(np.append(False, is_later), dtype=np.int32)
    stamps -= steps
    np.maximum.accumulate(stamps, out=stamps)
    stamps += steps
    if history.advice.timestamp is not None:  # Advice at its gate must not be made late by a step, nor early by a lag.
        exact = history.advice.timestamp[order[is_advice]]
        stamps[is_advice] = np.where(exact == NO_GATE, stamps[is_advice], exact)
    return order, stamps


def with_periods_ended(history: History, plans: Plans) -> History:
    """A period's target is its start, and yet its own outcome is not known before its last step's is."""
    if plans.recipes is None or not history.timed:
        return history
    outcomes = history.outcomes
    times = outcomes.time.copy()
    for position, name in enumerate(history.streams):
        if (recipe := plans.recipes.recipe_of(name)) is not None and recipe.calendar is not None:
            for release in range(*outcomes.stream.searchsorted([position, position + 1])):
                if window := recipe.calendar.window_at(int(outcomes.target[release])):
                    times[release] = max(times[release], window.start + window.offsets[-1])
    return dataclasses.replace(history, outcomes=dataclasses.replace(outcomes, time=times))


def stamps_of(times: Ints, timed: bool) -> Ints:
    """The same in every file, so that a later one can correct an earlier. Between integers, advice takes odd stamps."""
    if timed:
        return times // 1000
    return np.asarray(2 * (times.clip(-STAMPED_INTEGERS, STAMPED_INTEGERS) + STAMPED_INTEGERS + 1))


def outcome_lag_ms(lag_us: int, plan: Plan) -> int:
    """What to add to an outcome's timestamp, given the history's `lag`.

    Only `refresh` needs it: an outcome that comes after a round's deadline cannot refresh that round.
    """
    return lag_us // 1000 if plan.leads else 0


def chunk_spans(history: History, first: int, end: int) -> Iterator[slice]:
    """These places in the order of events, in pieces of a bounded size."""
    advice = len(history.advice.time) or 1
    numbers = history.advice.forecast.size or 1
    size = max(1, min(CHUNK_EVENTS, CHUNK_NUMBERS * advice // numbers))
    return (slice(start, min(start + size, end)) for start in range(first, end, size))
