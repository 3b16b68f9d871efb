"""Why the engine rejects an event that is sound in itself, and what to mend."""

import math

from hedgerow.engine.spans import Span
from hedgerow.engine.state import Stream
from hedgerow.events import limits
from hedgerow.events.targets import spell
from hedgerow.events.types import MissedError, RejectedError, SettledError


def too_many_streams() -> RejectedError:
    message = f"a partition may have at most {limits.STREAMS} streams: delete some, or use more partitions"
    return RejectedError("limit", message)


def mixed_targets(stream: Stream) -> RejectedError:
    kind = "times" if stream.timed else "integers"
    return RejectedError("invalid_value", f"this stream's targets are {kind}, and a stream cannot mix the two")


def already_settled(stream: Stream, target: int, has_learner: bool) -> RejectedError:
    message = f"target {spell(target, stream.timed)} already has its outcome: send advice before the outcome"
    return (SettledError if has_learner else MissedError)("late_advice", message)


def forgotten(stream: Stream, target: int, span: Span, has_learner: bool) -> RejectedError:
    if span.is_exact():
        return already_settled(stream, target, has_learner)
    message = (
        f"target {spell(target, stream.timed)} lies among settled targets that the stream no longer tells apart, so "
        "it may have been scored already: send history oldest first"
    )
    return (SettledError if has_learner else MissedError)("late_advice", message)


def past_deadline(deadline: int, stamp: int) -> RejectedError:
    message = f"it is stamped {(stamp - deadline) / 1000:g} s after the round's deadline"
    return RejectedError("late_advice", f"{message}: send it earlier, or raise the policy's `deadline`")


def conflict(stream: Stream, target: int, known: float) -> RejectedError:
    has = "another outcome" if stream.plan.policy.shape == "classes" else f"the outcome {known}"
    state = "was withdrawn" if not math.isfinite(known) else f"already has {has}"
    message = f"target {spell(target, stream.timed)} {state}, and is not kept: {_only_kept(stream.plan.keep)}"
    return RejectedError("conflicting_outcome", message)


def nothing_to_withdraw(target: int, timed: bool, keep: int) -> RejectedError:
    message = f"target {spell(target, timed)} has had no outcome, or is not kept: {_only_kept(keep)}"
    return RejectedError("conflicting_outcome", message)


def refused_then(stream: Stream, target: int, error: RejectedError) -> RejectedError:
    message = f"target {spell(target, stream.timed)} was learned under an earlier policy, which refuses the value"
    return RejectedError("conflicting_outcome", f"{message} ({error}): withdraw it instead")


def unknown_class(name: str) -> RejectedError:
    message = f"no forecast names the class {name!r}: check its spelling, or list it with probability 0"
    return RejectedError("invalid_value", message)


def discarding_import(discards: str) -> RejectedError:
    mend = "give the workers the policies that made the export, or run `hedgerow import --accept-policy-change`"
    return RejectedError("invalid_value", f"the import does not fit the workers' policies: {mend}. {discards}")


def _only_kept(keep: int) -> str:
    which = f"only the last {keep:,} outcomes" if keep else "no outcome"
    return f"the policy's `keep` lets {which} be corrected or withdrawn"
