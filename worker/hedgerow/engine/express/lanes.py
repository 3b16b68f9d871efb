"""Which streams may come the express way. A *lane* is a number for an origin and a kind of target."""

from functools import lru_cache

from hedgerow.engine.plans import Plan
from hedgerow.engine.stream import NEVER, Stream
from hedgerow.events import limits
from hedgerow.events.targets import parse_time
from hedgerow.events.types import RejectedError

UNREADABLE = (NEVER, NEVER, -1)


@lru_cache(maxsize=4096)
def read(spelled: str | int, plan: Plan, origin: int) -> tuple[int, int, int]:
    """The target, its deadline, and its lane."""
    if isinstance(spelled, int):
        return spelled, NEVER, 2 * origin
    try:
        target, deadline = parse_time(spelled, plan.timezone)
    except RejectedError:
        return UNREADABLE
    return target, deadline + plan.deadline_ms, 2 * origin + 1


def admit(stream: Stream, lane: int) -> bool:
    """Whether the stream may come this way. The answer is noted on it, until an event goes the other way."""
    head, plan = stream.head, stream.plan
    if not plan.shape.any_number or plan.excluded or plan.method.rule.random:
        return False
    if head.origin is None or lane != 2 * head.origin + head.timed:
        return False
    if stream.held or len(stream.unmatched) > limits.SETTLED_TARGETS:  # More would make the `max` below slow.
        return False
    dropped = NEVER if head.highest_dropped is None else head.highest_dropped
    stream.lane, stream.frontier = lane, max(stream.newest_settled, dropped, *stream.unmatched)
    stream.unlabelled = stream.learners.get("")
    stream.sole_learner = next(iter(stream.learners.values())) if len(stream.learners) == 1 else None
    return True
