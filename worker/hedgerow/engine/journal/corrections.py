"""Another outcome for a target that has had one: a repeat, a correction or a withdrawal.

A correction only edits what the stream keeps. The learners catch up later, so a batch of corrections is relearned once.
"""

from typing import Literal

from hedgerow.engine import rejections
from hedgerow.engine.arrival import Arrival
from hedgerow.engine.journal.page import JournalPage
from hedgerow.engine.model.outcome import ReceivedOutcome
from hedgerow.engine.model.round import Round
from hedgerow.engine.model.shapes import Value, shape_of
from hedgerow.engine.model.stream import Stream
from hedgerow.engine.model.targets import Known
from hedgerow.engine.model.track import Track
from hedgerow.events.types import RejectedError

# A withdrawal is a correction too. A *renewal* repeats the value with a later timestamp. An outcome is *superseded*
# if it is an old reading that comes again after its correction. It is *unkept* if it would be a correction, but its
# target is only remembered.
Standing = Literal["first", "repeat", "renewal", "superseded", "correction", "unkept"]


def judge(stream: Stream, outcome: ReceivedOutcome, arrival: Arrival) -> Standing:
    """Say what an outcome is to its target. Raises `RejectedError` if it cannot be used. The stream does not change."""
    known = stream.targets.find(outcome.target)
    standing = _standing_of(stream, outcome, known, arrival)
    if standing == "correction":
        _check_under_earlier_policies(stream, outcome.target, outcome.value)
        # A value with no true timestamp is the newest by decree. A table's value is the one that its next run repeats.
        timestamp = arrival.true_timestamp()
        valued_at = (known.valued_at or 0) + 1 if timestamp is None else timestamp
        earliest = known.fingerprint if known.replaced is None else known.replaced
        outcome.mark_as_correction(valued_at, None if arrival.is_from_table else earliest)
    if isinstance(outcome.value, str) and standing in ("first", "correction"):
        check_class(stream, outcome.target, outcome.value)
    return standing


def check_class(stream: Stream, target: int, name: str) -> None:
    """Raise `RejectedError` if the target has forecasts, and none of them names the class."""
    advised = [each.forecasts for each in _rounds_of(stream, target) if each.forecasts.awake]
    if advised and not any(forecasts.can_score(name) for forecasts in advised):
        raise rejections.unknown_class(name)


def correct(stream: Stream, outcome: ReceivedOutcome) -> list[Track]:
    """Give the target this outcome in place of the one it has. Returns the tracks that must now relearn."""
    target = outcome.target
    waiting = stream.targets.waiting(target)
    if waiting is not None:
        waiting.correct(outcome)
        return []
    stale: list[Track] = []
    for track in stream.tracks.values():
        place = track.journal.find(target)
        if place is not None:
            place.round.take_value(outcome, _as_then(stream, place.page, outcome.value))
            track.correct(place)
            stale.append(track)
    stream.targets.correct(target, outcome.value, has_round=bool(stale))
    return stale + _void_refreshed(stream, target, is_void=outcome.value is None)


def renew(stream: Stream, outcome: ReceivedOutcome) -> None:
    """Give the target's value the timestamp of its repeat."""
    waiting = stream.targets.waiting(outcome.target)
    if waiting is not None:
        waiting.renew(outcome.valued_at)
        return
    for track in stream.tracks.values():
        place = track.journal.find(outcome.target)
        if place is not None:
            track.renew(place, outcome.valued_at)


def _standing_of(stream: Stream, outcome: ReceivedOutcome, known: Known, arrival: Arrival) -> Standing:
    """The value with the later timestamp wins. Between equal timestamps, the later arrival does."""
    target = outcome.target
    timestamp = arrival.true_timestamp()
    if known.fingerprint is None:
        if outcome.value is None:
            raise rejections.nothing_to_withdraw(target, stream.timed, stream.plan)
        return "first"
    if known.has_value(outcome.value):
        is_later = timestamp is not None and known.valued_at is not None and timestamp > known.valued_at
        return "renewal" if is_later and known.is_correctable else "repeat"
    if arrival.is_from_table and known.had_value(outcome.value):
        return "superseded"  # A table that is read again must not undo a correction that was made since.
    if not known.is_correctable:
        return "unkept"
    if timestamp is None or not known.is_newer_than(timestamp):
        return "correction"
    if arrival.is_from_table or known.had_value(outcome.value):
        return "superseded"
    raise rejections.older_value(target, stream.timed, timestamp, known.valued_at or 0)


def _rounds_of(stream: Stream, target: int) -> list[Round]:
    """The target's open rounds, or else its kept ones."""
    rounds = stream.rounds_at(target)
    if rounds:
        return rounds
    places = [track.journal.find(target) for track in stream.tracks.values()]
    return [place.round for place in places if place is not None]


def _check_under_earlier_policies(stream: Stream, target: int, value: Value | None) -> None:
    """A round is relearned under the policy that it was first learned under, so that policy must accept the value."""
    for track in stream.tracks.values():
        for page in track.journal.pages_that_may_have(target):
            try:
                _as_then(stream, page, value)
            except RejectedError as error:
                if any(round_.target == target for round_ in page.read()):
                    raise rejections.refused_by_earlier_policy(target, stream.timed, error) from None


def _as_then(stream: Stream, page: JournalPage, value: Value | None) -> Value | None:
    """The value in the form that the page's policy gives it. Raises `RejectedError`."""
    if value is None or page.settings == stream.plan.method.description:
        return value
    return shape_of(page.method().settings).outcome(value)


def _void_refreshed(stream: Stream, target: int, is_void: bool) -> list[Track]:
    """Without its outcome, a target would have refreshed no round. So a withdrawal voids the rounds that it did.

    A value after the withdrawal brings them back. Returns the tracks whose kept rounds have changed.
    """
    stale: list[Track] = []
    for lead in stream.plan.leads:
        track = stream.tracks.get(lead.horizon)
        if track is None or lead.timed != stream.timed:
            continue
        for later in lead.targets_after(target):
            place = None if later in track.rounds else track.journal.find(later)
            round_ = track.rounds.get(later) if place is None else place.round
            if round_ is None or round_.refreshed_by != target or round_.is_void == is_void:
                continue
            round_.set_void(is_void)
            if place is not None:
                track.correct(place)
                stale.append(track)
    return stale
