"""Picks out the part of a history that an engine has not had yet.

A daily job's frames overlap. Sending a row twice would do no harm, but it would be reported as late, and an old reading
could undo its own correction. So the engine is asked what it knows of each target, and only the rest is sent. That
goes by the engine's state alone, so it works on a worker's export too.

The last value of each forgotten target is always sent, since only the engine can tell whether it is a late correction.
"""

from dataclasses import replace
from itertools import groupby, pairwise
from operator import itemgetter

import numpy as np

from hedgerow.engine import Engine, Known, Round
from hedgerow.history.events import Timeline, outcome_lag_ms, stamps_of
from hedgerow.history.read.arrays import Ints, Mask, group_of, last_up_to, position_of, starts
from hedgerow.history.read.model import History

_NEVER = np.iinfo(np.int64).min  # Earlier than any time.


class Seen:
    """Compares a history with an engine. Make it before the engine is given any of that history."""

    def __init__(self, engine: Engine, history: History) -> None:
        self._history = history
        self._views = [engine.view(name) for name in history.streams]
        self._round_streams = history.streams_of_rounds()
        known = self._ask(
            np.append(self._round_streams, history.outcomes.stream),
            np.append(history.rounds.target, history.outcomes.target),
        )
        self._round_known = known[: len(self._round_streams)]
        self._outcome_known = known[len(self._round_streams) :]
        self._is_forgotten = np.array([bool(each and each.stage == "forgotten") for each in self._outcome_known], bool)
        self.open_rounds = self._find_open_rounds()
        """The history's rounds that the engine has open, by their positions in the history."""

    def the_rest(self) -> tuple[History, Mask]:
        """The history with only its new outcomes, and a mask of its new events: the advice, then those outcomes."""
        history = self._history
        is_new_advice = ~self._closed_rounds()[history.advice.round]
        is_new_advice[self._taken_advice()] = False
        is_known = np.array([each is not None and each.has_learned_value() for each in self._outcome_known], bool)
        is_new_outcome = self._new_outcomes(is_known, is_new_advice)
        if self._is_forgotten.any():
            is_new_outcome = (is_new_outcome & ~self._is_forgotten) | self._outcomes_to_check(is_known)
        outcomes = history.outcomes.take(is_new_outcome)
        outcomes.was_settled = is_known[is_new_outcome]
        return replace(history, outcomes=outcomes), np.append(is_new_advice, np.ones(len(outcomes.target), bool))

    def streams_with_forgotten_targets(self) -> list[str]:
        codes = np.unique(self._history.outcomes.stream[self._is_forgotten])
        return [self._history.streams[code] for code in codes.tolist()]

    def _ask(self, streams: Ints, targets: Ints) -> list[Known | None]:
        """What the engine knows of each target, or None where it lacks the stream. It is asked once for each."""
        if not any(self._views):
            return [None] * len(targets)
        order = np.lexsort([targets, streams])
        is_first = starts(streams[order], targets[order])[1]
        distinct = order[is_first]
        bounds = streams[distinct].searchsorted(np.arange(len(self._views) + 1)).tolist()
        asked = targets[distinct].tolist()
        found: list[Known | None] = []
        for view, (start, end) in zip(self._views, pairwise(bounds), strict=True):
            found += [None] * (end - start) if view is None else view.find(asked[start:end])
        places = np.empty(len(order), np.int64)
        places[order] = group_of(is_first)
        return [found[place] for place in places.tolist()]

    # Advice.

    def _find_open_rounds(self) -> dict[int, Round]:
        history = self._history
        learners = {(stream, horizon or ""): index for index, (stream, horizon) in enumerate(history.learners)}
        rounds = [each for view in self._views if view for each in view.rounds()]
        rounds = [each for each in rounds if (each.stream, each.horizon) in learners]
        their_learners = np.array([learners[each.stream, each.horizon] for each in rounds], np.int64)
        their_targets = np.array([each.target for each in rounds], np.int64)
        positions = position_of(history.rounds.learner, history.rounds.target, their_learners, their_targets)
        return {position: each for position, each in zip(positions.tolist(), rounds, strict=True) if position >= 0}

    def _closed_rounds(self) -> Mask:
        history = self._history
        closed = np.zeros(len(history.rounds.target), bool)
        for learner, (_, horizon) in enumerate(history.learners):
            if view := self._views[history.stream_of[learner]]:
                span = history.rounds_of(learner)
                known = [each for each in self._round_known[span] if each is not None]
                closed[span] = view.has_closed(horizon or "", history.rounds.target[span].tolist(), known)
        return closed

    def _taken_advice(self) -> list[int]:
        """The positions of the advice that the open rounds have had."""
        if not self.open_rounds:
            return []
        rounds = self._history.advice.round
        chosen = np.flatnonzero(np.isin(rounds, list(self.open_rounds)))
        events = zip(rounds[chosen].tolist(), chosen.tolist(), Timeline(self._history).advices(chosen), strict=True)
        taken: list[int] = []
        for position, its_events in groupby(events, itemgetter(0)):
            _, places, advice = zip(*its_events, strict=True)
            if view := self._views[self._round_streams[position]]:
                taken += places[: view.count_taken(self.open_rounds[position], [each.forecasts for each in advice])]
        return taken

    # Outcomes. A target's releases lie together, oldest first.

    def _new_outcomes(self, is_known: Mask, is_new_advice: Mask) -> Mask:
        is_new = ~self._idle_outcomes(is_known, is_new_advice)
        known = np.flatnonzero(is_known)
        if not len(known):
            return is_new
        is_new[known[:-1]] = self._count_for_something(known, is_new & ~is_known, is_new_advice)

        # Of a target's releases that count, the first may just be the value that the engine has.
        outcomes = self._history.outcomes
        counted = known[is_new[known]]
        is_first_counted = np.append(True, (np.diff(outcomes.stream[counted]) | np.diff(outcomes.target[counted])) != 0)
        firsts = counted[is_first_counted]
        repeats = firsts[self._are_repeats(firsts)]
        is_new[repeats] = False
        if outcomes.are_dated:
            timestamps = stamps_of(outcomes.time, self._history.timed)
            is_new[repeats] = [self._renews(release, int(timestamps[release])) for release in repeats.tolist()]
            for release in np.flatnonzero(is_new & is_known).tolist():
                is_new[release] = not self._is_superseded(release, int(timestamps[release]))
        return is_new

    def _outcomes_to_check(self, is_known: Mask) -> Mask:
        """The forgotten targets' last values, and for each of their streams one repeat, which shows where they lead."""
        outcomes = self._history.outcomes
        is_last = ~np.roll(outcomes.is_revision, -1)
        chosen: Mask = is_last & self._is_forgotten
        candidates = np.flatnonzero(is_last & is_known & np.isin(outcomes.stream, outcomes.stream[chosen]))
        latest_first = candidates[self._are_repeats(candidates)][::-1]
        chosen[latest_first[starts(outcomes.stream[latest_first])[0]]] = True
        return chosen

    def _idle_outcomes(self, is_known: Mask, is_new_advice: Mask) -> Mask:
        """The outcomes that have no round, and lead up to known ones. They are a table of readings, sent again."""
        outcomes = self._history.outcomes
        is_known_first = is_known & ~outcomes.is_revision
        reached = np.full(len(self._views), _NEVER)
        np.maximum.at(reached, outcomes.stream[is_known_first], outcomes.time[is_known_first])
        is_idle: Mask = ~is_known & (outcomes.time <= reached[outcomes.stream])
        if is_idle.any():
            is_idle[is_idle] = ~self._have_rounds(outcomes.stream[is_idle], outcomes.target[is_idle], is_new_advice)
        return is_idle

    def _have_rounds(self, streams: Ints, targets: Ints, is_new_advice: Mask) -> Mask:
        """Which of these targets are open at some horizon, or will be opened by the new advice."""
        open_ = [(code, each.target) for code, view in enumerate(self._views) if view for each in view.rounds()]
        rounds = self._history.advice.round[is_new_advice]
        advised = np.column_stack([self._round_streams[rounds], self._history.rounds.target[rounds]])
        pairs = np.concatenate([np.array(open_, np.int64).reshape(-1, 2), advised])
        their_streams, their_targets = pairs[np.lexsort(pairs.T[::-1])].T
        return position_of(their_streams, their_targets, streams, targets) >= 0

    def _count_for_something(self, known: Ints, is_unknown: Mask, is_new_advice: Mask) -> Mask:
        """For all but the last of these releases, whether it is its target's last, or a new event follows it.

        A release that the next replaces before anything else happens has no effect.
        """
        history = self._history
        outcomes = history.outcomes
        is_first = ~outcomes.is_revision
        is_new = is_first & is_unknown
        streams = np.append(self._round_streams[history.advice.round[is_new_advice]], outcomes.stream[is_new])
        times = np.append(history.advice.time[is_new_advice], outcomes.time[is_new])
        order = np.lexsort([times, streams])
        last_event = last_up_to(streams[order], times[order], outcomes.stream[known], outcomes.time[known] - 1)
        return np.asarray(is_first[known[1:]] | (last_event[1:] != last_event[:-1]))

    def _are_repeats(self, releases: Ints) -> Mask:
        """Which of these releases have the value that the engine has."""
        history = self._history
        values = history.outcomes.value[releases].tolist()
        if history.kind == "classes":
            classes = list(history.components)
            values = [classes[int(position)] for position in values]
        pairs = zip(map(self._outcome_known.__getitem__, releases.tolist()), values, strict=True)
        return np.array([known is not None and known.has_value(value) for known, value in pairs], bool)

    def _renews(self, release: int, timestamp: int) -> bool:
        """Whether a repeat is dated later than the value that the engine has."""
        known = self._outcome_known[release]
        return known is not None and known.valued_at is not None and timestamp + self._lag_ms(release) > known.valued_at

    def _is_superseded(self, release: int, timestamp: int) -> bool:
        known = self._outcome_known[release]
        return known is not None and known.is_newer_than(timestamp + self._lag_ms(release))

    def _lag_ms(self, release: int) -> int:
        view = self._views[self._history.outcomes.stream[release]]
        return 0 if view is None else outcome_lag_ms(self._history.lag, view.plan)
