"""A second word on a target's outcome: a repeat, a correction or a withdrawal.

A revision only edits what is kept, and marks the journals stale. So a run of them costs each learner one replay.
"""

from collections.abc import Iterator
from typing import Literal, final

from mypy_extensions import i64

from hedgerow.engine import refusals
from hedgerow.engine.changes import Changes
from hedgerow.engine.forecasts import Forecasts
from hedgerow.engine.kept import JournalPage, KeptRound
from hedgerow.engine.settled import fingerprint, is_fingerprint_of
from hedgerow.engine.shapes import Value, shape_of
from hedgerow.engine.state import Horizon, PendingOutcome, Stream
from hedgerow.events.types import RejectedError

# An outcome is *superseded* where its target has another value that is stamped later.
Standing = Literal["first", "repeat", "superseded", "revision"]


@final
class Place:
    """A kept round, with the others of its page."""

    def __init__(self, horizon: Horizon, page: JournalPage, rounds: list[KeptRound], index: i64) -> None:
        self.horizon = horizon
        self.page = page
        self.kept = rounds[index]
        self._rounds = rounds
        self._position = page.start() + index

    def store(self, changes: Changes) -> None:
        """Call it after a change to the round."""
        self.page.rewrite(self._rounds)
        changes.write(self.page)
        self.horizon.journal.mark_stale(self._position)
        changes.write(self.horizon)


def standing_of(stream: Stream, outcome: PendingOutcome, is_open: bool) -> Standing:
    """Raises for a revision of a target that is not kept."""
    target = outcome.target
    value = outcome.value
    pending = stream.pending(target) if stream.held or stream.unmatched else None
    if pending is not None:
        known = fingerprint(pending.value)
        return _compare(stream, outcome, known, pending.valued_at, stream.plan.keep > 0)
    settled = stream.settled
    if value is not None and settled.is_beyond(target):
        return "first"
    ordinal = settled.ordinal_of(target)
    if ordinal >= 0 and is_fingerprint_of(settled.fingerprint_at(ordinal), value):
        return "repeat"
    room = stream.plan.keep - len(stream.held)  # Once those are learned.
    place = None if is_open else next(places_of(stream, target), None)
    if place is not None:
        kept = place.kept
        known = settled.fingerprint_at(ordinal) if ordinal >= 0 else fingerprint(kept.outcome)
        is_kept = kept.ordinal >= max(settled.kept_from, settled.with_rounds - room)
        return _compare(stream, outcome, known, kept.stamp, is_kept)
    if ordinal >= 0 and not is_open:
        is_kept = ordinal >= max(settled.amendable_from, settled.count() - room)
        return _compare(stream, outcome, settled.fingerprint_at(ordinal), outcome.valued_at, is_kept)
    if value is None:
        raise refusals.nothing_to_withdraw(target, stream.timed, stream.plan.keep)
    return "first"


def refuse_what_was_invalid(stream: Stream, target: int, value: Value | None) -> None:
    """A round is learned again under the policy that it was first learned under."""
    for horizon in stream.horizons.values():
        for page in horizon.journal.pages:
            try:
                _as_then(stream, page, value)
            except RejectedError as error:
                if _place_on(horizon, page, target) is not None:
                    raise refusals.refused_then(stream, target, error) from None


def forecasts_at(stream: Stream, target: int) -> list[Forecasts]:
    """Those of the target's open rounds, or else of its kept ones."""
    rounds = stream.rounds_at(target) or [place.kept.round for place in places_of(stream, target)]
    return [round_.forecasts for round_ in rounds]


def revise(stream: Stream, outcome: PendingOutcome, changes: Changes) -> list[Horizon]:
    """Returns the learners that must learn again."""
    target = outcome.target
    value = outcome.value
    pending = stream.pending(target)
    if pending is not None:
        pending.value = value
        pending.valued_at = max(pending.valued_at, outcome.valued_at)
        pending.is_corrected = True
        changes.write(pending)
        return []
    places = list(places_of(stream, target))
    stream.settled.amend(target, fingerprint(value, has_round=bool(places)), changes)
    for place in places:
        kept = place.kept
        kept.outcome = _as_then(stream, place.page, value)
        kept.stamp = max(kept.stamp, outcome.valued_at)
        kept.is_corrected = True
        place.store(changes)
    places += _void_refreshed(stream, target, value is None, changes)
    return [place.horizon for place in places]


def places_of(stream: Stream, target: int) -> Iterator[Place]:
    for horizon in stream.horizons.values():
        place = _place_in(horizon, target)
        if place is not None:
            yield place


def _compare(stream: Stream, outcome: PendingOutcome, known: float, known_at: int, is_kept: bool) -> Standing:
    if is_fingerprint_of(known, outcome.value):
        return "repeat"
    if not is_kept:
        raise refusals.conflict(stream, outcome.target, known)
    # A stamp in the future counts for nothing. So with no clock, outcomes count in the order of their arrival.
    return "superseded" if outcome.valued_at < known_at <= outcome.arrived_at else "revision"


def _place_in(horizon: Horizon, target: int) -> Place | None:
    for page in reversed(horizon.journal.pages):
        place = _place_on(horizon, page, target)
        if place is not None:
            return place
    return None


def _place_on(horizon: Horizon, page: JournalPage, target: int) -> Place | None:
    if page.low <= target <= page.high:
        rounds = page.read()
        for index in range(len(rounds)):
            if rounds[index].round.target == target:
                return Place(horizon, page, rounds, index)
    return None


def _as_then(stream: Stream, page: JournalPage, value: Value | None) -> Value | None:
    """What the page's policy makes of a value."""
    if value is None or page.settings == stream.plan.method.description:
        return value
    return shape_of(page.method().settings).outcome(value)


def _void_refreshed(stream: Stream, target: int, is_void: bool, changes: Changes) -> list[Place]:
    """Without its outcome, a target would have refreshed no round. Returns the kept ones whose lot has changed."""
    changed: list[Place] = []
    for lead in stream.plan.leads:
        horizon = stream.horizons.get(lead.horizon)
        if horizon is None or lead.timed != stream.timed:
            continue
        for later in lead.targets_after(target):
            place = None if later in horizon.rounds else _place_in(horizon, later)
            round_ = horizon.rounds.get(later) if place is None else place.kept.round
            if round_ is None or round_.refreshed_by != target or round_.is_void == is_void:
                continue
            round_.is_void = is_void
            if place is None:
                changes.write(round_)
            else:
                place.store(changes)
                changed.append(place)
    return changed
