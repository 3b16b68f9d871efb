"""Backtesting whole streams through the engine's entrance by arrays, which spares the work on each event."""

from bisect import bisect_left
from collections.abc import Callable
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from hedgerow.engine.bulk import Bulk, accepts
from hedgerow.engine.plans import Plan
from hedgerow.events import limits
from hedgerow.history.backtest.run import Collector
from hedgerow.history.read.cells import Ints
from hedgerow.history.read.model import History, spans
from hedgerow.history.read.numbers import Floats

BLOCK_NUMBERS = 40_000  # Few enough that a block's tape stays in the processor's cache.
FEWEST_ROUNDS = 16  # Arrays have a fixed cost for each learner and each note, which this many rounds repay.
NOTES_TO_START = 3  # What starting a learner costs, in notes.


class Arrays:
    """Runs the streams that it can serve exactly. Learners are noted at `moments`."""

    def __init__(self, history: History, collector: Collector, moments: Ints, advance: Callable[[int], object]) -> None:
        self._history, self._collector, self._moments, self._advance = history, collector, moments, advance
        # Where each stream's part of the history starts.
        streams = [stream for stream, _ in history.learners]
        self._learners = np.array([*(bisect_left(streams, name) for name in history.streams), len(streams)])
        self._rounds = history.rounds.learner.searchsorted(self._learners)
        self._advice = history.advice.round.searchsorted(self._rounds)
        self._outcomes = history.outcomes.stream.searchsorted(np.arange(len(history.streams) + 1))

    def run(self) -> NDArray[np.bool_]:
        """Returns which streams are left for the engine to take event by event."""
        history, left = self._history, np.ones(len(self._history.streams), bool)
        if history.kind != "numbers" or len(history.streams) > limits.STREAMS:
            return left
        learners, rounds = np.diff(self._learners), np.diff(self._rounds)
        long_enough = rounds > FEWEST_ROUNDS * (NOTES_TO_START + len(self._moments)) * learners
        unrevised = np.diff(self._advice) == rounds
        for stream in np.flatnonzero(long_enough & unrevised & (learners <= limits.HORIZONS)).tolist():
            plan = self._collector.run.plans.match(history.streams[stream])
            if self._is_plain(stream, plan):
                self._run_stream(stream, plan)
                left[stream] = False
        return left

    def _is_plain(self, stream: int, plan: Plan) -> bool:
        """Whether the engine would open every round, reject no event and reach no limit."""
        history, advice = self._history, self._history.advice
        rounds, advices = _part(self._rounds, stream), _part(self._advice, stream)
        starts = advice.start[advices.start : advices.stop + 1]
        experts, forecasts = advice.expert[starts[0] : starts[-1]], advice.forecast[starts[0] : starts[-1], 0]
        if plan.excluded:
            included = np.isin(experts, self._included(experts, plan))
            if not np.logical_or.reduceat(included, starts[:-1] - starts[0]).all():
                return False
            experts, forecasts = experts[included], forecasts[included]
        settled = history.rounds.target[rounds][~np.isnan(history.rounds.outcome[rounds])]
        return (
            accepts(plan, forecasts, history.outcomes.value[_part(self._outcomes, stream)])
            and (len(history.experts) <= limits.EXPERTS or len(np.unique(experts)) <= limits.EXPERTS)
            and _most_open(advice.time[advices], settled) <= limits.OPEN_ROUNDS
        )

    def _run_stream(self, stream: int, plan: Plan) -> None:
        history, shift = self._history, int(self._advice[stream] - self._rounds[stream])
        for learner in range(self._learners[stream], self._learners[stream + 1]):
            self._run_learner(learner, plan, shift)
        targets = history.rounds.target[_part(self._rounds, stream)]
        outcomes = history.outcomes.target[_part(self._outcomes, stream)]
        matched = np.isin(outcomes, targets, assume_unique=self._learners[stream + 1] - self._learners[stream] == 1)
        self._collector.run.tally.fates["unmatched_outcome"] += int((~matched).sum())
        self._advance(len(outcomes))

    def _run_learner(self, learner: int, plan: Plan, shift: int) -> None:
        """A round's advice is `shift` places after it."""
        history, advice, collector = self._history, self._history.advice, self._collector
        span, (stream, horizon) = history.rounds_of(learner), history.learners[learner]
        experts = self._included(
            advice.expert[advice.start[span.start + shift] : advice.start[span.stop + shift]], plan
        )
        bulk = Bulk(plan, stream, horizon or "", [history.experts[i] for i in experts], collector.run.tally)
        column_of = np.full(len(history.experts), len(experts))
        column_of[experts] = np.arange(len(experts))

        times, rounds, outcomes = self._events(span, shift)
        size = max(BLOCK_NUMBERS // len(experts), 1)
        for start, end in pairwise(np.unique([0, *times.searchsorted(self._moments, "right"), len(times)]).tolist()):
            for block in (slice(at, min(at + size, end)) for at in range(start, end, size)):
                forecasts = self._table(rounds[block] + shift, column_of, len(experts))
                predictions = bulk.take(history.rounds.target[rounds[block]], forecasts, outcomes[block])
                collector.keep_rows(rounds[block][np.isnan(outcomes[block])], predictions, plan.policy.intervals)
                self._advance(len(predictions))
            if len(self._moments) and not np.isnan(outcomes[start:end]).all():
                collector.note(bulk.learner)
        collector.finish(bulk.learner)

    def _events(self, span: slice, shift: int) -> tuple[Ints, Ints, Floats]:
        """These rounds' events in order: each one's time, its round, and its outcome, or NaN for advice."""
        history, every = self._history, np.arange(span.start, span.stop)
        settled = every[~np.isnan(history.rounds.outcome[span])]
        times = np.concatenate([history.rounds.target[settled], history.advice.time[every + shift]])
        order = times.argsort(kind="stable")  # Advice happens just after its time, so outcomes come first on a tie.
        rounds = np.concatenate([settled, every])[order]
        return times[order], rounds, np.where(order < len(settled), history.rounds.outcome[rounds], np.nan)

    def _table(self, chosen: Ints, column_of: Ints, width: int) -> Floats:
        """A row of forecasts for each chosen advice. A spare last column swallows those of excluded experts."""
        advice, table = self._history.advice, np.full((len(chosen), width + 1), np.nan)
        entries, lengths = spans(advice.start, chosen)
        cells = np.arange(0, table.size, width + 1).repeat(lengths) + column_of.take(advice.expert.take(entries))
        table.ravel()[cells] = advice.forecast[:, 0][entries]
        return table[:, :width]

    def _included(self, experts: NDArray[np.int32], plan: Plan) -> list[int]:
        """The distinct ones, less those that the policy excludes."""
        present = np.zeros(len(self._history.experts), bool)
        present[experts] = True
        return [i for i in np.flatnonzero(present).tolist() if self._history.experts[i] not in plan.excluded]


def _part(starts: Ints, stream: int) -> slice:
    return slice(starts[stream], starts[stream + 1])


def _most_open(opened: Ints, settled: Ints) -> int:
    """The most rounds that are open at once, given when they open and when some are settled."""
    return int((np.arange(1, len(opened) + 1) - np.sort(settled).searchsorted(np.sort(opened), "right")).max())
