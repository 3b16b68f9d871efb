"""Which of a history's events an engine has had already. It goes by the state alone, so a worker's export will do."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import groupby
from operator import itemgetter

import numpy as np

from hedgerow.engine.engine import Engine
from hedgerow.engine.forecasts import Submission
from hedgerow.engine.plans import Plan
from hedgerow.engine.revising import places_of
from hedgerow.engine.rounds import Round
from hedgerow.engine.settled import PAGE_ENTRIES, VACANT, fingerprint
from hedgerow.engine.state import Horizon, Stream
from hedgerow.events.types import Advice, RejectedError
from hedgerow.history.events import Timeline, stamps_of
from hedgerow.history.read.arrays import Floats, Ints, Mask, last_up_to, position_of
from hedgerow.history.read.model import History

_NEVER = np.iinfo(np.int64).min  # Lower than any target or time.


class Seen:
    """Compares a history with an engine, before that is given any of it."""

    def __init__(self, engine: Engine, history: History) -> None:
        self._engine = engine
        self._history = history
        self._streams = [engine.streams.get(name) for name in history.streams]
        self._horizons: list[Horizon | None] = []  # Of each of the history's learners.
        for code, (_, horizon) in zip(history.stream_of.tolist(), history.learners, strict=True):
            stream = self._streams[code]
            self._horizons.append(stream and stream.horizons.get(horizon or ""))
        self._round_streams = history.streams_of_rounds()
        self.open_rounds = self._find_open_rounds()
        """By their positions in the history."""

    def the_rest(self) -> tuple[History, Mask]:
        """The history with only the outcomes that are news, and which of its events are."""
        history = self._history
        settled = _Settled(self._streams, history)
        advice = ~self._closed_rounds(settled)[history.advice.round]
        advice[self._taken_advice()] = False
        outcomes = history.outcomes.take(self._new_outcomes(settled, advice))
        outcomes.was_settled = settled.find(outcomes.stream, outcomes.target) >= 0
        return replace(history, outcomes=outcomes), np.append(advice, np.ones(len(outcomes.target), bool))

    def _find_open_rounds(self) -> dict[int, Round]:
        held = [(i, each) for i, horizon in enumerate(self._horizons) if horizon for each in horizon.rounds.values()]
        learners = np.array([learner for learner, _ in held], np.int64)
        targets = np.array([round_.target for _, round_ in held], np.int64)
        positions = position_of(self._history.rounds.learner, self._history.rounds.target, learners, targets).tolist()
        return {position: round_ for position, (_, round_) in zip(positions, held, strict=True) if position >= 0}

    def _closed_rounds(self, settled: "_Settled") -> Mask:
        """Those that were settled or dropped. One that is plainly late is not among them, so that it is refused."""
        rounds = self._history.rounds
        streams = self._round_streams
        found = settled.find(streams, rounds.target)
        last_dropped = np.array([_last_dropped(stream) for stream in self._streams], np.int64)
        closed = (found >= 0) | settled.has_forgotten(streams, rounds.target) | (rounds.target <= last_dropped[streams])
        if settled.is_kept.any():
            last_kept = np.array([_last_kept(horizon) for horizon in self._horizons], np.int64)
            closed &= ~((found >= 0) & settled.is_kept[found] & (rounds.target > last_kept[rounds.learner]))
        closed[list(self.open_rounds)] = False
        return np.asarray(closed)

    def _taken_advice(self) -> list[int]:
        """That of the open rounds."""
        if not self.open_rounds:
            return []
        rounds = self._history.advice.round
        chosen = np.flatnonzero(np.isin(rounds, list(self.open_rounds)))
        events = zip(rounds[chosen].tolist(), chosen.tolist(), Timeline(self._history).advices(chosen), strict=True)
        submission = Submission()
        taken: list[int] = []
        for position, its_events in groupby(events, itemgetter(0)):
            _, places, advice = zip(*its_events, strict=True)
            round_ = self.open_rounds[position]
            taken += places[: _count_taken(round_, advice, self._engine.plan_of(round_.stream), submission)]
        return taken

    def _new_outcomes(self, settled: "_Settled", advice: Mask) -> Mask:
        history = self._history
        outcomes = history.outcomes
        found = settled.find(outcomes.stream, outcomes.target)
        is_known = found >= 0
        is_first = ~outcomes.is_revision

        # Outcomes that have no round and lead up to known ones are a table of readings that is sent again.
        reached = np.full(len(self._streams), _NEVER)
        np.maximum.at(reached, outcomes.stream[is_known & is_first], outcomes.time[is_known & is_first])
        is_idle = ~is_known & (outcomes.time <= reached[outcomes.stream])
        if is_idle.any():
            is_idle[is_idle] = ~self._have_rounds(outcomes.stream[is_idle], outcomes.target[is_idle], advice)
        news = ~is_idle
        if not is_known.any():
            return np.asarray(news)

        # Of a known target's releases with nothing new between them, only the last counts.
        is_new = is_first & ~is_known & ~is_idle
        streams = np.append(self._round_streams[history.advice.round[advice]], outcomes.stream[is_new])
        times = np.append(history.advice.time[advice], outcomes.time[is_new])
        known = np.flatnonzero(is_known)
        order = np.lexsort([times, streams])
        before = last_up_to(streams[order], times[order], outcomes.stream[known], outcomes.time[known] - 1)
        news[known[:-1]] = is_first[known[1:]] | (before[1:] != before[:-1])

        counted = known[news[known]]
        leading = counted[np.append(True, found[counted][1:] != found[counted][:-1])]
        news[leading] = _fingerprints(history)[leading] != settled.fingerprints[found[leading]]
        if outcomes.are_dated:
            revisions = np.flatnonzero(news & is_known)
            news[revisions] = ~self._are_superseded(revisions)
        return np.asarray(news)

    def _are_superseded(self, releases: Ints) -> Mask:
        """Which are older than the value that their target has."""
        history = self._history
        outcomes = history.outcomes.take(releases)
        stamps = stamps_of(outcomes.time, history.timed).tolist()
        superseded = np.zeros(len(releases), bool)
        for i, (code, target) in enumerate(zip(outcomes.stream.tolist(), outcomes.target.tolist(), strict=True)):
            if (stream := self._streams[code]) and (place := next(places_of(stream, target), None)):
                lag_ms = history.lag // 1000 if stream.plan.leads else 0  # As the feeder stamps it.
                superseded[i] = stamps[i] + lag_ms < place.kept.stamp
        return superseded

    def _have_rounds(self, streams: Ints, targets: Ints, advice: Mask) -> Mask:
        """Which of these targets are open at some horizon, or will be opened by this advice."""
        held = [(code, each.target) for code, stream in enumerate(self._streams) if stream for each in stream.rounds()]
        rounds = self._history.advice.round[advice]
        advised = np.column_stack([self._round_streams[rounds], self._history.rounds.target[rounds]])
        pairs = np.concatenate([np.array(held, np.int64).reshape(-1, 2), advised])
        their_streams, their_targets = pairs[np.lexsort(pairs.T[::-1])].T
        return position_of(their_streams, their_targets, streams, targets) >= 0


class _Settled:
    """The settled targets of a history's streams. Those with known outcomes are in arrays, by stream and target."""

    def __init__(self, streams: list[Stream | None], history: History) -> None:
        lowest = np.full(len(streams), np.iinfo(np.int64).max)
        np.minimum.at(lowest, history.streams_of_rounds(), history.rounds.target)
        np.minimum.at(lowest, history.outcomes.stream, history.outcomes.target)
        self._streams = streams
        self._overlapping: dict[int, Stream] = {}
        known: list[tuple[int, int, float, bool]] = []
        for code, (stream, low) in enumerate(zip(streams, lowest.tolist(), strict=True)):
            if stream is not None and not stream.settled.is_beyond(low):
                self._overlapping[code] = stream
                known += sorted((code, target, *outcome) for target, outcome in _outcomes_of(stream, low).items())
        table = np.array(known, [("stream", "i8"), ("target", "i8"), ("fingerprint", "f8"), ("is_kept", "?")])
        self._codes: Ints = table["stream"]
        self._targets: Ints = table["target"]
        self.fingerprints: Floats = table["fingerprint"]
        self.is_kept: Mask = table["is_kept"]

    def find(self, streams: Ints, targets: Ints) -> Ints:
        """Where the arrays have each, or -1."""
        return position_of(self._codes, self._targets, streams, targets)

    def has_forgotten(self, streams: Ints, targets: Ints) -> Mask:
        """Which lie in a span, or have expired. They come by stream."""
        expired = np.array([_last_expired(stream) for stream in self._streams], np.int64)
        forgotten: Mask = targets <= expired[streams]
        starts = streams.searchsorted(np.arange(len(self._streams) + 1)).tolist()
        for code, stream in self._overlapping.items():
            own = slice(starts[code], starts[code + 1])
            for span in stream.settled.spans:
                step = min(span.step or 1, 2**62)
                within = (span.low <= targets[own]) & (targets[own] <= span.high)
                forgotten[own] |= within & (targets[own] % step == span.low % step)
        return forgotten


def _count_taken(round_: Round, advice: Sequence[Advice], plan: Plan, submission: Submission) -> int:
    """How much of its advice an open round has had: as much as, all together, says what the round holds."""
    taken = 0
    revisions = 0
    so_far: dict[str, object] = {}
    for count, event in enumerate(advice, 1):
        merged = so_far | {name: each for name, each in event.forecasts.items() if name not in plan.excluded}
        revisions += merged != so_far
        if revisions > max(round_.revisions, 1):
            break  # Forecasts that return to an earlier value are news.
        so_far = merged
        with suppress(RejectedError):
            plan.shape.read(so_far, submission)
            taken = taken if round_.forecasts.match(submission) else count
    return taken


def _outcomes_of(stream: Stream, low: int) -> dict[int, tuple[float, bool]]:
    """By target, from `low` up: the fingerprint of each outcome that is remembered or kept, and whether it is kept."""
    settled = stream.settled
    outcomes = {}
    for page in settled.pages:
        for ordinal, target in enumerate(page.targets(), page.number * PAGE_ENTRIES):
            if target >= low and settled.fingerprint_at(ordinal) != VACANT:
                outcomes[target] = settled.fingerprint_at(ordinal), ordinal >= settled.amendable_from
    for horizon in stream.horizons.values():
        for rounds in horizon.journal.pages:
            if rounds.high >= low and rounds.last_ordinal >= settled.kept_from:
                kept = (each for each in rounds.read() if each.ordinal >= settled.kept_from)
                outcomes.update({each.round.target: (fingerprint(each.outcome), True) for each in kept})
    return outcomes


def _fingerprints(history: History) -> Floats:
    values = history.outcomes.value
    if history.kind != "classes":
        return values
    return np.array([fingerprint(name) for name in history.components])[values.astype(np.int64)]


def _last_kept(horizon: Horizon | None) -> int:
    return max((page.high for page in horizon.journal.pages if page.count), default=_NEVER) if horizon else _NEVER


def _last_dropped(stream: Stream | None) -> int:
    return _NEVER if stream is None or stream.drops is None or stream.drops.highest is None else stream.drops.highest


def _last_expired(stream: Stream | None) -> int:
    """A stream that has expired and begun again knows nothing of its earlier life."""
    if stream is None or stream.activity is None or not stream.timed:
        return _NEVER
    passed = stream.settled.passed()
    newest = max([each.target for each in stream.rounds()], default=_NEVER) if passed is None else passed
    return max(min(1000 * (stream.activity.clock - stream.plan.expire_ms), newest), _NEVER)
