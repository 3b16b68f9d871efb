"""A quick way through the engine for the usual event, since a Python call costs as much as learning from an expert.

It takes plain numbers, in time and in order, for a stream in which nothing unusual is under way. It yields every other
event, untouched, for `Engine.advise` or `Engine.settle`, which define what an event does. A property test holds the two
ways to the same records and predictions.
"""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any

from hedgerow.engine import limits
from hedgerow.engine.engine import Engine
from hedgerow.engine.events import Advice, Outcome, RejectedError
from hedgerow.engine.plans import Plan
from hedgerow.engine.records import LEARNER, ROUND, Round
from hedgerow.engine.settled import remember
from hedgerow.engine.stream import NEVER, Stream, as_set
from hedgerow.engine.targets import parse_time

_UNREADABLE = (NEVER, NEVER, -1)


def advise(
    engine: Engine, events: Iterable[Advice | None], stamps: list[int], origin: int
) -> Iterator[tuple[int, Advice | None]]:
    """Take what it can. The rest is yielded with its index, and must be dealt with before the next is asked for."""
    streams, changes, rounds, most_experts = engine.streams, engine.changes, engine.rounds, limits.EXPERTS
    spelled, plan, (target, deadline, lane) = object(), engine.plans.all[0], _UNREADABLE
    for index, advice in enumerate(events):
        if advice is None or (stream := streams.get(advice.stream)) is None:
            yield index, advice
            continue
        if advice.target != spelled or stream.plan is not plan:
            spelled, plan = advice.target, stream.plan
            target, deadline, lane = _read(advice.target, plan, origin)
        forecasts: dict[str, Any] = advice.forecasts
        try:
            sum(forecasts.values())  # The quickest proof that all are numbers.
        except TypeError:
            yield index, advice
            continue
        if (stream.lane != lane and not _admit(stream, lane)) or target <= stream.frontier or not forecasts:
            yield index, advice
            continue
        label, learner, stamp = advice.horizon, stream.first_learner, stamps[index]
        horizon = "" if label is None else str(label)
        if learner is None or (learner.horizon != horizon and (learner := stream.learners.get(horizon)) is None):
            yield index, advice
            continue

        key, in_time = (ROUND, learner.stream, target, horizon), deadline if NEVER < deadline >= stamp else None
        round_ = stream.rounds.get(key)
        if round_ is None:
            if len(stream.rounds) >= limits.OPEN_ROUNDS or len(forecasts) > most_experts or key in changes:
                yield index, advice
                continue
            stream.serial = serial = stream.serial + 1
            round_ = Round(learner.stream, target, horizon, label, serial, stamp, forecasts, None, in_time)
            stream.rounds[key], known = round_, forecasts
            rounds.unstored.add(round_)
        elif (
            round_.unpublished
            and round_.deadline == in_time
            and not round_.passes
            and len(known := round_.forecasts) + len(forecasts) <= most_experts
            and known.keys().isdisjoint(forecasts)
        ):
            known.update(forecasts)
        else:
            yield index, advice
            continue

        changes[key] = round_
        expected = plan.expected or learner.expected
        if advice.complete:
            round_.declared = True
        if round_.declared or (0 < len(expected) <= len(known) and known.keys() >= expected):
            rounds.publish(stream, round_, True, False, learner)
        elif not round_.unpublished:
            rounds.postpone(stream, round_, engine.now_ms)


def settle(
    engine: Engine, events: Iterable[Outcome | None], stamps: list[int], origin: int
) -> Iterator[tuple[int, Outcome | None]]:
    """Like `advise`. It takes an outcome whose one round has a forecast from every expert, all of them expected."""
    streams, changes, unstored, now_ms = engine.streams, engine.changes, engine.rounds.unstored, engine.now_ms
    spelled, plan, (target, _, lane) = object(), engine.plans.all[0], _UNREADABLE
    learn, experts, reported = engine.rounds.batches[plan].learn, tuple[str, ...](), frozenset[str]()
    for index, outcome in enumerate(events):
        if outcome is None or (stream := streams.get(outcome.stream)) is None:
            yield index, outcome
            continue
        if outcome.target != spelled or stream.plan is not plan:
            spelled, plan, learn = outcome.target, stream.plan, engine.rounds.batches[stream.plan].learn
            target, _, lane = _read(outcome.target, plan, origin)
        if (
            (stream.lane != lane and not _admit(stream, lane))
            or target <= stream.frontier
            or not isinstance(value := outcome.value, float)
            or not (plan.shape.any_outcome or _accepts(plan, value))
            or (learner := stream.first_learner) is None
            or learner.missed
            or not stream.one_horizon
            or stream.unpublished
            or (round_ := stream.rounds.get(key := (ROUND, learner.stream, target, learner.horizon))) is None
        ):
            yield index, outcome
            continue
        if round_.experts is not experts:
            experts, reported = round_.experts, as_set(round_.experts)
        if not experts or reported is not learner.expected or (plan.expected and not plan.expected <= reported):
            yield index, outcome
            continue

        del stream.rounds[key]
        if round_ in unstored:
            unstored.remove(round_)
            del changes[key]
        else:
            changes[key] = None
        changes[LEARNER, learner.stream, learner.horizon] = learner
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
    stream.first_learner, stream.one_horizon = next(iter(stream.learners.values()), None), len(stream.learners) == 1
    return True


def _accepts(plan: Plan, value: float) -> bool:
    try:
        plan.shape.outcome(value)
    except RejectedError:
        return False
    return True
