"""Outcomes whose one round has a forecast from every expert, all of them expected."""

from collections.abc import Iterator, Sequence

from hedgerow.engine.engine import Engine
from hedgerow.engine.express.lanes import UNREADABLE, admit, read
from hedgerow.engine.plans import Plan
from hedgerow.engine.roster import NOBODY, roster_of
from hedgerow.engine.settled import remember
from hedgerow.events.types import Outcome, RejectedError


def settle(engine: Engine, events: Sequence[Outcome | None], stamps: Sequence[int], origin: int) -> Iterator[int]:
    """Take what it can. It yields the index of any other event, which must be dealt with before it goes on."""
    find, changes, now_ms = engine.streams.get, engine.changes, engine.now_ms
    spelled, plan, (target, _, lane) = object(), engine.plans.all[0], UNREADABLE
    learn, experts, reported = engine.rounds.batches[plan].learn, NOBODY.experts, NOBODY.names
    for index, outcome in enumerate(events):
        if outcome is None or (stream := find(outcome.stream)) is None:
            yield index
            continue
        if outcome.target != spelled or stream.plan is not plan:
            spelled, plan, learn = outcome.target, stream.plan, engine.rounds.batches[stream.plan].learn
            target, _, lane = read(outcome.target, plan, origin)
        if (
            (stream.lane != lane and not admit(stream, lane))
            or target <= stream.frontier
            or not isinstance(value := outcome.value, float)
            or not (plan.shape.any_outcome or _accepts(plan, value))
            or (learner := stream.sole_learner) is None
            or learner.missed
            or stream.unpublished
            or (round_ := stream.rounds.get(place := (target, learner.horizon) if learner.horizon else target)) is None
        ):
            yield index
            continue
        if round_.experts is not experts:
            experts, reported = round_.experts, roster_of(round_.experts).names
        expected = learner.expected
        if not experts or (reported is not expected and reported != expected) or not plan.expected <= reported:
            yield index
            continue

        del stream.rounds[place]
        changes.erase(round_)
        changes.written[learner] = False
        learner.scored_at = stamp = stamps[index]
        learn(learner, round_, value)
        remember(stream, target, value, stamp if stamp > now_ms else now_ms, changes)
        stream.frontier = target


def _accepts(plan: Plan, value: float) -> bool:
    try:
        plan.shape.outcome(value)
    except RejectedError:
        return False
    return True
