"""Steering by hand: overriding a prediction, and taking an expert out of the predictions.

Neither may disturb what is learned. An override only changes what is published, and the rule goes on with its own
prediction. An excluded expert's forecasts are moved to a table of their own, so that to the rule it is asleep.
Neither touches a round that is past its gate or its deadline.
"""

from collections.abc import Callable
from fnmatch import fnmatchcase
from operator import attrgetter

from hedgerow.engine import rejections
from hedgerow.engine.arrival import Arrival
from hedgerow.engine.engine import Lifecycle, check_in_time
from hedgerow.engine.model.exclusions import applied
from hedgerow.engine.model.publication import Override
from hedgerow.engine.model.round import Round, horizon_of
from hedgerow.engine.model.shapes import Value
from hedgerow.engine.model.stream import Stream
from hedgerow.engine.model.streams import Streams
from hedgerow.engine.records import Exclusion
from hedgerow.events import limits
from hedgerow.events.targets import spell
from hedgerow.events.types import RejectedError


def override(
    stream: Stream,
    target: int,
    label: str | int | None,
    given: Value | None,
    reason: str,
    arrival: Arrival,
    life: Lifecycle,
) -> None:
    """Publish this value for an open round, or with None the combined value again. Raises `RejectedError`."""
    reason = reason.encode(errors="replace").decode()  # A lone surrogate could not be stored.
    value = _checked_override(stream, given, reason)
    timestamp = _time_of(stream, arrival)
    round_ = _round_to_override(stream, target, label, is_clearing=value is None)
    if (None if value is None else (value, reason)) == round_.overridden_with():
        return  # A repeat.
    check_in_time(stream.plan, round_.horizon, target, stream.timed, round_.deadline, timestamp)
    round_.set_override(Override(value, reason, timestamp))
    life.publish_again(stream, round_)


def follow_exclusions(stream: Stream, arrival: Arrival, life: Lifecycle) -> bool:
    """Bring the open rounds in line with who is now excluded. Returns whether any round changed."""
    tracks = [track for track in stream.tracks.values() if track.excluded != stream.excluded]
    if not tracks:
        return False
    timestamp = _time_of(stream, arrival)
    rounds: list[Round] = []
    for round_ in sorted([each for track in tracks for each in track.rounds.values()], key=attrgetter("serial")):
        if not _is_frozen(stream, round_, timestamp):
            rounds.append(round_)
        elif round_.is_unpublished:
            life.predict_again(stream, round_)  # It ends as it would have if its timer had fired first.
    for track in tracks:
        track.set_excluded(stream.excluded)
    stream.changed()  # Its head lists them too.

    is_any_changed = False
    for round_ in rounds:
        track = stream.tracks[round_.horizon]
        has_moved = round_.rearrange(stream.excluded, timestamp)
        is_any_changed |= has_moved
        if has_moved or round_.is_unpublished:
            life.predict_again(stream, round_)
            continue
        stream.note_lack(round_, track.missing(round_))
        if round_.restate(track.missing(round_), track.is_complete(round_)) and round_.revisions:
            life.publish_again(stream, round_)
    return is_any_changed


def exclude(
    command: Exclusion, arrival: Arrival, streams: Streams, life: Lifecycle, enough: Callable[[], bool]
) -> bool:
    """Carry out an `exclude` or an `include`. Returns False if `enough` stopped it. It goes on when it is repeated."""
    streams.add_exclusion(command)
    for stream in streams.by_name.values():
        by_hand = applied(command, stream.stream, stream.excluded_by_hand)
        if by_hand != stream.excluded_by_hand:
            life.release_all(stream)  # They came first.
            stream.exclude(by_hand)
            follow_exclusions(stream, arrival, life)
            if enough():
                return False
    return True


def policy_objection(command: Exclusion, streams: Streams) -> str | None:
    """Say so if a policy keeps an expert out of streams, present or to come, in which this command puts it back."""
    plans = [stream.plan for name, stream in streams.by_name.items() if fnmatchcase(name, command.streams)]
    plans += [plan for plan in streams.plans.all if fnmatchcase(plan.policy.streams, command.streams)]
    plans.append(streams.plans.match(command.streams))
    for plan in plans:
        if command.expert in plan.excluded:
            fact = f"the policy for {plan.policy.streams!r} still excludes {command.expert!r}"
            return f"{fact}: remove it from that policy's `exclude`. Any exclusion by hand is lifted"
    return None


def _time_of(stream: Stream, arrival: Arrival) -> int:
    """With no clock, it is at least as late as the stream's last outcome."""
    if not arrival.is_undated:
        return arrival.timestamp
    return max([arrival.timestamp, *[track.scored_at or 0 for track in stream.tracks.values()]])


def _is_frozen(stream: Stream, round_: Round, timestamp: int) -> bool:
    try:
        check_in_time(stream.plan, round_.horizon, round_.target, stream.timed, round_.deadline, timestamp)
    except RejectedError:
        return True
    return False


def _checked_override(stream: Stream, value: Value | None, reason: str) -> float | None:
    policy = stream.plan.policy
    if policy.shape != "number":
        raise RejectedError("invalid_value", f"only numbers can be overridden, and this stream has {policy.shape}")
    if value is None:
        return None
    if isinstance(value, str):
        raise RejectedError("invalid_value", f"the override {value!r} must be a number")
    widest = (0.0, 1.0) if policy.loss == "relative_entropy" else (-limits.LARGEST_NUMBER, limits.LARGEST_NUMBER)
    low, high = policy.range or widest
    if not low <= value <= high:
        raise RejectedError("invalid_value", f"the override {value} must be from {low:g} to {high:g}")
    if not 0 < len(reason.strip()) <= len(reason) <= limits.REASON_LENGTH:
        raise RejectedError("invalid_value", f"an override needs a reason of 1 to {limits.REASON_LENGTH} characters")
    return value


def _round_to_override(stream: Stream, target: int, label: str | int | None, is_clearing: bool) -> Round:
    """With no horizon, take the round that had advice last. A round that `refresh` made is the last resort."""
    rounds = [each for each in stream.rounds_at(target) if each.forecasts.awake or each.publication is not None]
    rounds = [each for each in rounds if not stream.tracks[each.horizon].is_lead]
    if label is not None:
        rounds = [each for each in rounds if each.horizon == horizon_of(label)]
    if not rounds:
        raise rejections.nothing_to_override(spell(target, stream.timed), label)
    if is_clearing:
        rounds = [each for each in rounds if each.overridden_with() is not None] or rounds
    return max(rounds, key=lambda each: (each.refreshed_by is None, each.revisions > 0, each.advised_at, each.turn))
