"""The engine's reasons for rejecting an event that is well formed. Each message says how to fix the cause."""

import math

from hedgerow.engine.policy.plan import Plan
from hedgerow.engine.records import Reach
from hedgerow.events import limits
from hedgerow.events.targets import spell, spell_timestamp
from hedgerow.events.types import MissedError, RejectedError, SettledError


def too_many_streams() -> RejectedError:
    message = f"a partition may have at most {limits.STREAMS} streams: delete some, or use more partitions"
    return RejectedError("limit", message)


def mixed_targets(timed: bool) -> RejectedError:
    kind = "times" if timed else "integers"
    return RejectedError("invalid_value", f"this stream's targets are {kind}, and a stream cannot mix the two")


def after_outcome(target: int, timed: bool, has_track: bool, is_presumed: bool = False) -> RejectedError:
    """Advice has come after its target's outcome.

    If the horizon has a track, this may be history that is sent again, which a replay lets pass: a `SettledError`.
    """
    problem = "already has its outcome: send advice before the outcome"
    if is_presumed:
        problem = (
            "lies among settled targets that the stream no longer tells apart, so it may have been scored already: "
            "send history oldest first"
        )
    return (SettledError if has_track else MissedError)("late_advice", f"target {spell(target, timed)} {problem}")


def past_deadline(deadline: int, timestamp: int) -> RejectedError:
    message = f"its timestamp is {_spell_delay(timestamp - deadline)} after the round's deadline"
    return RejectedError("late_advice", f"{message}: send it earlier, or raise the policy's `deadline`")


def past_gate(gate: int, timestamp: int) -> RejectedError:
    message = f"its timestamp is {_spell_delay(timestamp - gate)} after the round's gate, {spell_timestamp(gate)}"
    return RejectedError("late_advice", f"{message}: send it earlier, or change the policy's `gate`")


def _spell_delay(delay_ms: int) -> str:
    seconds = delay_ms / 1000
    return f"{seconds:g} s" if seconds < 86_400 else f"{seconds / 86_400:,.1f} days"


def nothing_to_override(target: str | int, label: str | int | None) -> RejectedError:
    where = "" if label is None else f" at the horizon {label!r}"
    message = f"target {target} has no open round with a forecast{where}: an override replaces a prediction"
    return RejectedError("invalid_value", message)


def unfit_part() -> RejectedError:
    return RejectedError("invalid_value", "this does not fit the parts of the total or the period")


def too_many_exclusions() -> RejectedError:
    message = f"at most {limits.EXCLUSIONS:,} exclusions may be in force: use wider patterns, or include some experts"
    return RejectedError("limit", message)


def older_value(target: int, timed: bool, timestamp: int, valued_at: int) -> RejectedError:
    later_s = (valued_at - timestamp) / 1000
    message = f"target {spell(target, timed)} has another value, whose timestamp is {later_s:g} s later"
    return RejectedError("conflicting_outcome", f"{message}: check the clocks, and send this again if it is right")


def not_kept(target: int, timed: bool, plan: Plan, fingerprint: float, reach: Reach) -> RejectedError:
    has = "another outcome" if plan.policy.shape == "classes" else f"the outcome {fingerprint}"
    state = "was withdrawn" if not math.isfinite(fingerprint) else f"already has {has}"
    message = f"target {spell(target, timed)} {state}, and is not kept: {_only_kept(plan, timed)}"
    return RejectedError("conflicting_outcome", f"{message}, and this needed `{reach.setting()}`")


def nothing_to_withdraw(target: int, timed: bool, plan: Plan) -> RejectedError:
    message = f"target {spell(target, timed)} has had no outcome, or is not kept: {_only_kept(plan, timed)}"
    return RejectedError("conflicting_outcome", message)


def refused_by_earlier_policy(target: int, timed: bool, error: RejectedError) -> RejectedError:
    message = f"target {spell(target, timed)} was learned under an earlier policy, which refuses the value"
    return RejectedError("conflicting_outcome", f"{message} ({error}): withdraw it instead")


def unknown_class(name: str) -> RejectedError:
    message = f"no forecast names the class {name!r}: check its spelling, or list it with probability 0"
    return RejectedError("invalid_value", message)


def discarding_import(discards: str) -> RejectedError:
    fix = "give the workers the policies that made the export, or run `hedgerow import --accept-policy-change`"
    return RejectedError("invalid_value", f"the import does not fit the workers' policies: {fix}. {discards}")


def _only_kept(plan: Plan, timed: bool) -> str:
    return f"the policy's `keep` lets {plan.keep.in_words(timed)} be corrected or withdrawn"
