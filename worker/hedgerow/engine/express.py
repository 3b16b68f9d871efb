"""A quick way through the engine for the usual event, since a Python call costs as much as learning from an expert.

It takes plain numbers from known experts, in time and in order, for a stream in which nothing unusual is under way. It
leaves every other event, untouched, to `Engine.advise` or `Engine.settle`, which define what an event does. A property
test holds the two ways to the same records and predictions.
"""

from collections.abc import Iterator, Sequence
from functools import lru_cache

from hedgerow.engine import limits
from hedgerow.engine.engine import Engine
from hedgerow.engine.events import Outcome, PlainAdvice, RejectedError
from hedgerow.engine.plans import Plan
from hedgerow.engine.records import Place, Round
from hedgerow.engine.roster import roster_of
from hedgerow.engine.settled import remember
from hedgerow.engine.stream import NEVER, Stream
from hedgerow.engine.targets import parse_time

_UNREADABLE = (NEVER, NEVER, -1)


def advise(engine: Engine, events: Sequence[PlainAdvice | None], stamps: Sequence[int], origin: int) -> Iterator[int]:
    """Take what it can. It yields the index of any other event, which must be dealt with before it goes on."""
    streams, written, rounds = engine.streams, engine.changes.written, engine.rounds
    spelled, plan, (target, deadline, lane) = object(), engine.plans.all[0], _UNREADABLE
    roster, most_rounds, most_experts = roster_of(()), limits.OPEN_ROUNDS, limits.EXPERTS
    for index, advice in enumerate(events):
        if advice is None or (stream := streams.get(advice.stream)) is None:
            yield index
            continue
        if advice.target != spelled or stream.plan is not plan:
            spelled, plan = advice.target, stream.plan
            target, deadline, lane = _read(advice.target, plan, origin)
        if (stream.lane != lane and not _admit(stream, lane)) or target <= stream.frontier:
            yield index
            continue
        place: Place = target
        if (label := advice.horizon) is None:
            learner = stream.unlabelled
        else:
            learner, place = stream.learners.get(str(label)), (target, str(label))
        if learner is not None and learner.experts is not roster.experts:
            roster = roster_of(learner.experts)
        if learner is None or not (forecasts := advice.forecasts) or not roster.names.issuperset(forecasts):
            yield index
            continue

        stamp, open_rounds = stamps[index], stream.rounds
        in_time, round_ = deadline if NEVER < deadline >= stamp else None, open_rounds.get(place)
        if round_ is None and len(open_rounds) < most_rounds:
            stream.serial = serial = stream.serial + 1
            round_ = Round(learner.stream, target, learner.horizon, label, serial, stamp, forecasts, None, in_time)
            open_rounds[place], written[round_], known = round_, True, forecasts
        elif (
            round_ is not None
            and round_.unpublished
            and round_.deadline == in_time
            and not round_.passes
            and len(known := round_.forecasts) + len(forecasts) <= most_experts
            and known.keys().isdisjoint(forecasts)
        ):
            known.update(forecasts)
            written.setdefault(round_, False)
        else:
            yield index
            continue

        if advice.complete:
            round_.declared = True
        expected = plan.expected or learner.expected
        if round_.declared or (
            0 < len(expected) <= len(known)
            and ((known is forecasts and expected is roster.names) or known.keys() >= expected)
        ):
            rounds.publish(stream, round_, True, False, learner)
        elif not round_.unpublished:
            rounds.postpone(stream, round_, engine.now_ms)


def settle(engine: Engine, events: Sequence[Outcome | None], stamps: Sequence[int], origin: int) -> Iterator[int]:
    """Like `advise`. It takes an outcome whose one round has a forecast from every expert, all of them expected."""
    streams, changes, now_ms = engine.streams, engine.changes, engine.now_ms
    spelled, plan, (target, _, lane) = object(), engine.plans.all[0], _UNREADABLE
    learn, roster, written = engine.rounds.batches[plan].learn, roster_of(()), changes.written
    for index, outcome in enumerate(events):
        if outcome is None or (stream := streams.get(outcome.stream)) is None:
            yield index
            continue
        if outcome.target != spelled or stream.plan is not plan:
            spelled, plan, learn = outcome.target, stream.plan, engine.rounds.batches[stream.plan].learn
            target, _, lane = _read(outcome.target, plan, origin)
        if (
            (stream.lane != lane and not _admit(stream, lane))
            or target <= stream.frontier
            or not isinstance(value := outcome.value, float)
            or not (plan.shape.any_outcome or _accepts(plan, value))
            or (learner := stream.sole_learner) is None
            or learner.missed
            or stream.unpublished
            or (round_ := stream.rounds.get(place := (target, learner.horizon) if learner.horizon else target)) is None
            or not round_.row
        ):
            yield index
            continue
        if round_.experts is not roster.experts:
            roster = roster_of(round_.experts)
        reported, expected = roster.names, learner.expected
        if (reported is not expected and reported != expected) or (plan.expected and not plan.expected <= reported):
            yield index
            continue

        del stream.rounds[place]
        changes.erase(round_)
        written[learner] = False
        learner.scored_at = stamp = stamps[index]
        learn(learner, round_, value)
        remember(stream, target, value, stamp if stamp > now_ms else now_ms, changes)
        stream.frontier = target


@lru_cache(maxsize=4096)
def _read(spelled: str | int, plan: Plan, origin: int) -> tuple[int, int, int]:
    """The target, its deadline, and a number for this origin and kind of target."""
    if isinstance(spelled, int):
        return spelled, NEVER, 2 * origin
    try:
        target, deadline = parse_time(spelled, plan.timezone)
    except RejectedError:
        return _UNREADABLE
    return target, deadline + plan.deadline_ms, 2 * origin + 1


def _admit(stream: Stream, lane: int) -> bool:
    """Whether the stream may come this way. The answer is noted on it, until an event goes the other way."""
    head, plan = stream.head, stream.plan
    if not plan.shape.any_number or plan.excluded or head.origin is None or lane != 2 * head.origin + head.timed:
        return False
    if stream.held or len(stream.unmatched) > limits.SETTLED_TARGETS:
        return False
    dropped = NEVER if head.highest_dropped is None else head.highest_dropped
    stream.lane, stream.frontier = lane, max(stream.newest_settled, dropped, *stream.unmatched)
    stream.unlabelled = stream.learners.get("")
    stream.sole_learner = next(iter(stream.learners.values())) if len(stream.learners) == 1 else None
    return True


def _accepts(plan: Plan, value: float) -> bool:
    try:
        plan.shape.outcome(value)
    except RejectedError:
        return False
    return True
