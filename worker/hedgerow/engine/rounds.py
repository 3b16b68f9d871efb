"""The life of a round: it opens, gathers advice, is published, and is scored or dropped."""

from hedgerow.engine.batch import Batch, Publish
from hedgerow.engine.changes import Changes
from hedgerow.engine.plans import Plans
from hedgerow.engine.records import Learner, Round
from hedgerow.engine.roster import roster_of, shared
from hedgerow.engine.shapes import Classes, Forecasts, Value
from hedgerow.engine.stream import NEVER, Stream
from hedgerow.engine.tally import Tally
from hedgerow.engine.timers import Timers
from hedgerow.events import limits
from hedgerow.events.types import RejectedError

EXPECTED_FOR_ROUNDS = 3


class Rounds:
    """Moves rounds from state to state. When each step is due is the engine's business."""

    def __init__(self, plans: Plans, changes: Changes, tally: Tally, publish: Publish, to_encode: bool) -> None:
        self.timers: Timers[Round] = Timers()
        self._changes, self._tally = changes, tally
        self.batches = {plan: Batch(plan, publish, to_encode, tally) for plan in plans.all}

    def open(self, stream: Stream, round_: Round) -> None:
        if len(round_.forecasts) > limits.EXPERTS or round_.passes or stream.plan.shape.__class__ is Classes:
            _check_fits(stream, {}, round_.forecasts, len(round_.forecasts) + len(round_.passes or ()))
        if round_.horizon not in stream.learners:
            self._add_learner(stream, round_.horizon)
        if len(stream.rounds) >= limits.OPEN_ROUNDS:
            self.drop(stream, next(iter(stream.rounds.values())))
        if (highest := stream.head.highest_dropped) is not None and round_.target <= highest:
            round_.revisions = stream.head.dropped_revisions  # It may have been open before.
        stream.rounds[round_.place] = round_
        self._changes.add(round_)

    def amend(self, stream: Stream, round_: Round, forecasts: Forecasts, passes: set[str] | None) -> None:
        """Add news to an open round."""
        if round_.row:
            round_.unpack()
        known = round_.forecasts
        if passes or round_.passes or len(known) + len(forecasts) > limits.EXPERTS:
            passes = {name for name in (*(passes or ()), *(round_.passes or ())) if name not in known} - set(forecasts)
            _check_fits(stream, known, forecasts, len(known) + len(forecasts.keys() - known.keys()) + len(passes))
            round_.passes = passes or None
        elif stream.plan.shape.__class__ is Classes:
            stream.plan.shape.check_together(known, forecasts)
        if round_.memo.__class__ is int and not round_.unpublished:
            round_.forecasts = known | forecasts  # A prediction on the tape still reads the old ones.
        else:
            known.update(forecasts)
        self._changes.write(round_)

    def is_complete(self, stream: Stream, round_: Round) -> bool:
        if round_.declared:
            return True
        expected, forecasts = stream.plan.expected or stream.learners[round_.horizon].expected, round_.forecasts
        if round_.row:
            reported = roster_of(round_.experts).names
            return reported is expected or (bool(expected) and reported >= expected)
        if not round_.passes:
            return forecasts.keys() >= expected if expected else False
        return 0 < len(expected) <= len(forecasts) + len(round_.passes) and expected <= forecasts.keys() | round_.passes

    def postpone(self, stream: Stream, round_: Round, now_ms: int) -> None:
        if round_.row:
            round_.unpack()
        round_.unpublished = True
        stream.unpublished[round_] = None
        self.timers.start(round_, stream.plan.wait_ms, now_ms)

    def publish(self, stream: Stream, round_: Round, complete: bool, quiet: bool = False) -> None:
        if round_.unpublished:
            self._stop_waiting(stream, round_)
        if round_.forecasts:
            learner = stream.learners[round_.horizon]
            self.batches[stream.plan].predict(learner, round_, stream.head.timed, complete, quiet)
            round_.revisions += not quiet

    def publish_waiting(self, stream: Stream, round_: Round) -> None:
        self._changes.write(round_)
        self.publish(stream, round_, self.is_complete(stream, round_))

    def publish_all(self, stream: Stream) -> None:
        for round_ in list(stream.unpublished):
            self.publish_waiting(stream, round_)

    def score(self, stream: Stream, round_: Round, outcome: Value, stamp: int) -> None:
        """Close a round, all of whose advice is published, and learn from it."""
        learner, plan = stream.learners[round_.horizon], stream.plan
        self._close(stream, round_)
        self._changes.write(learner)
        learner.scored_at = stamp
        reported = _reported(round_)
        if learner.missed or (reported is not learner.expected and reported != learner.expected):
            _expect(learner, reported)
        if not (round_.row or round_.forecasts):
            return
        if (argument := plan.shape.argument(round_.forecasts, outcome)) is None:
            self._tally.dropped["round"] += 1
        else:
            self.batches[plan].learn(learner, round_, argument)

    def drop(self, stream: Stream, round_: Round) -> None:
        if round_.unpublished:
            self.publish_waiting(stream, round_)
        self._close(stream, round_)
        head = stream.head
        self._changes.write(head)
        head.highest_dropped = (
            round_.target if head.highest_dropped is None else max(head.highest_dropped, round_.target)
        )
        head.dropped_revisions = max(head.dropped_revisions, round_.revisions)
        self._tally.dropped["round"] += 1

    def compute(self) -> None:
        """Do the arithmetic that is owed, so that every record is current."""
        for batch in self.batches.values():
            batch.run()

    def _close(self, stream: Stream, round_: Round) -> None:
        del stream.rounds[round_.place]
        self._changes.erase(round_)

    def _stop_waiting(self, stream: Stream, round_: Round) -> None:
        round_.unpublished = False
        del stream.unpublished[round_]
        if not stream.unpublished:
            stream.unpublished.clear()  # Frees its table.
        self.timers.cancel(round_, stream.plan.wait_ms)

    def _add_learner(self, stream: Stream, horizon: str) -> None:
        if len(stream.learners) >= limits.HORIZONS:
            self._drop_a_learner(stream)
        head, method = stream.head, stream.plan.method
        learner = stream.learners[horizon] = Learner(head.stream, horizon, method.signature, method.blank)
        head.horizons = shared((*head.horizons, horizon))
        self._changes.write(learner)
        self._changes.write(head)

    def _drop_a_learner(self, stream: Stream) -> None:
        """The one that has gone longest without an outcome, among those with no open round if there are any."""
        busy = {round_.horizon for round_ in stream.rounds.values()}
        learner = min(stream.learners.values(), key=lambda each: (each.horizon in busy, each.scored_at or NEVER))
        for round_ in [round_ for round_ in stream.rounds.values() if round_.horizon == learner.horizon]:
            self.drop(stream, round_)
        del stream.learners[learner.horizon]
        stream.head.horizons = tuple(stream.learners)
        self._changes.erase(learner)
        self._tally.dropped["horizon"] += 1


def is_news(round_: Round, forecasts: Forecasts, passes: set[str] | None) -> bool:
    known = round_.unpacked() if round_.row else round_.forecasts
    if not forecasts.items() <= known.items():
        return True
    return passes is not None and any(name not in known for name in passes - (round_.passes or set()))


def _check_fits(stream: Stream, known: Forecasts, new: Forecasts, experts: int) -> None:
    if experts > limits.EXPERTS:
        raise RejectedError("limit", f"a round may have at most {limits.EXPERTS} experts")
    stream.plan.shape.check_together(known, new)


def _reported(round_: Round) -> frozenset[str]:
    return roster_of(round_.experts).names if round_.row else frozenset(round_.forecasts).union(round_.passes or ())


def _expect(learner: Learner, reported: frozenset[str]) -> None:
    missed = {name: (learner.missed or {}).get(name, 0) + 1 for name in learner.expected - reported}
    learner.missed = {name: rounds for name, rounds in missed.items() if rounds < EXPECTED_FOR_ROUNDS} or None
    learner.expected = shared(reported.union(learner.missed or ()))
